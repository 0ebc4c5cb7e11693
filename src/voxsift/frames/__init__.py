"""From samples to spectra and back."""

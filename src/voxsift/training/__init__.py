"""Making the bundled models, or your own, from folders of speech and noise."""

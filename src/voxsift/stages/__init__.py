"""The stages that spectra go through, on either side of a method."""

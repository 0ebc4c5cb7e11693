"""Profiles and weights, as files."""

"""Profiles, as files."""

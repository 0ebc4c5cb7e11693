"""Measuring and showing what cleaning did."""

"""Runs a method over arrays, blocks and live streams."""

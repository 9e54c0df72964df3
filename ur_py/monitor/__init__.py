"""Readings of GPUs over time."""

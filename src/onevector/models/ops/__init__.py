"""Fast functions."""

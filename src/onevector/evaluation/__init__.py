"""Scores by sentence length. No torch."""

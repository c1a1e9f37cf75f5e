"""Beam search, and the translator that runs it on text."""

"""Corpora in, token batches out. No torch."""

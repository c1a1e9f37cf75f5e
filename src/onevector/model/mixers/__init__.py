"""Mixers, the layers of a decoder-only model that pass information along the sentence. A file for each."""

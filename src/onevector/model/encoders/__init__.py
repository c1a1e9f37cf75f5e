"""Encoders: the interface, and the built-ins, a file each."""

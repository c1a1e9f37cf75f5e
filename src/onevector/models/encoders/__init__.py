"""Encoders: the interface, the built-ins (a file each), and how one is found and checked."""

"""The decoder interface and the built-in decoders."""

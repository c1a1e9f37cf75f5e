"""The translation model and its search, in plain torch."""

"""What is applied to a plain model from outside to make it fast."""

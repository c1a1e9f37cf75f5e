"""The stages in order, and the commands that work on stored runs."""

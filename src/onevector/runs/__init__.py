"""A run's folder, what is stale in it, the stages in order, and the commands that work on stored runs."""

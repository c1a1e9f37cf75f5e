"""What works on stored runs and on files, beside the stages of a run."""

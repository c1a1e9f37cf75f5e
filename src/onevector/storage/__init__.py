"""What is on disk: atomic files, text, the model folder and the run folder."""

"""From a corpus, wherever it is, to a stream of sentence pairs."""

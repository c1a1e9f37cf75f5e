"""A model of the transformers library: an encoder-decoder, a chat model or a plain language model."""

"""The model, in plain torch: source ids -> encoder -> memory -> attention -> decoder -> logits. Start at seq2seq.py."""

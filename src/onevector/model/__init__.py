"""The models, in plain torch. Start at seq2seq.py or decoder_only.py; base.py has what they share."""

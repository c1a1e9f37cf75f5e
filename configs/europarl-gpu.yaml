# Europarl, English to French, sized for one GPU. docs/results.md has what this recipe gave on an H100.
extends: europarl
data:
  tokenizer: {size: 16000}
model:
  width: 1024
  embedding: 512
  encoder: {name: lstm, layers: 2}
  dropout: 0.15
train:
  steps: 26000
  batch_tokens: 12000
  learning_rate: 1.5e-3
  warmup_steps: 500
  decay_share: 0.4
  curriculum: {until: 0.5}
  sampled_softmax: null
  validate_every: 2000
  accelerator: cuda  # on a CPU this would take weeks, so it is refused there
evaluate:
  batch_size: 256
  other_tests:
    newstest2014:
      path: wmt/wmt14
      note: >-
        On this test set Bahdanau, Cho and Bengio (2015) report 17.82 BLEU for a single vector and 26.75 for
        attention. That is not like for like. Their models learned from 348M words of WMT14 and were scored on tokenised
        text. These learn only from parliamentary debate, and are scored by sacreBLEU on plain text.
  examples: []  # so that the report holds no corpus text
report:
  title: The bottleneck with a GPU's training
  question: How much do a single vector and attention lose as real sentences grow?

# Europarl, English to French, sized for one GPU. docs/results.md has what this recipe gave on an H100.
data:
  path: Helsinki-NLP/europarl
  source_lang: en
  target_lang: fr
  joins: 0.03
  tokenizer: {size: 16000}
  held_out: {buckets: [10, 20, 30, 40, 50, 60, 70, 80], test: 400, validation: 100}
model:
  width: 1024
  embedding: 512
  encoder: {name: lstm, layers: 2}
  position_prior: true
  dropout: 0.15
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 26000
  batch_tokens: 12000
  learning_rate: 1.5e-3
  warmup_steps: 500
  curriculum: {start: 14, until: 0.5}
  validate_every: 2000
  accelerator: cuda  # on a CPU this would take weeks, so it is refused there
  precision: 16-mixed
  workers: 2  # both models share the card. In exclusive mode it refuses that, so set 1.
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  batch_size: 256
  other_tests:
    newstest2014:
      path: wmt/wmt14
      note: >-
        On this test set Bahdanau, Cho and Bengio (2015) report 17.82 BLEU for a single vector and 26.75 for
        attention. That is not like for like. Their models learned from 348M words of WMT14 and were scored on tokenised
        text. These learn only from parliamentary debate, and are scored by sacreBLEU on plain text.
  examples: []  # so that the report holds no corpus text
studies: [joined, loss, probe, path]
report:
  title: The bottleneck with a GPU's training
  question: How much do a single vector and attention lose as real sentences grow?

# The four models of Bahdanau, Cho and Bengio (2015) at their sizes. The full run has not been made:
# each of theirs took about 110 GPU-hours. docs/results.md lists where this differs from the paper.
data:
  path: wmt/wmt14
  source_lang: en
  target_lang: fr
  tokenizer: {kind: words, size: 30000}
model:
  embedding: 620
  decoder: gru
  decoder_size: 1000
  decoder_init: orthogonal
  maxout: 500
  attention_size: 1000
  input_feeding: true
models:  # no grid, which would put the pairs in another order
  RNNencdec-30:
    <<: &encdec {width: 1000, attention: none, encoder: {name: gru, directions: 1, init: orthogonal}}
    train: {max_length: 30}
  RNNsearch-30:
    <<: &search {width: 2000, attention: additive, encoder: {name: gru, directions: 2, init: orthogonal}}
    train: {max_length: 30}
  RNNencdec-50:
    <<: *encdec
    train: {max_length: 50}
  RNNsearch-50:
    <<: *search
    train: {max_length: 50}
train:
  steps: 500000
  batch_sentences: 80
  curriculum: null
  optimizer: adadelta
  learning_rate: 1
  warmup_steps: 0
  decay_share: 0
  weight_decay: 0
  clip_norm: 1
  validate_every: 5000
evaluate:
  buckets: [10, 20, 30, 40, 50, 60]
  short: [1, 20]
  long: [41, null]
  known_words: true

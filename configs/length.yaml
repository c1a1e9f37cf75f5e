# Is it length itself? Training limits as in Bahdanau et al.'s Figure 2, joined sentences, and loss without search.
extends: demo
data: {joins: 0.2}
models:  # no grid, which would put the pairs in another order
  single-vector: {attention: none}
  attention: {attention: dot}
  single-vector-50: {attention: none, train: {max_length: 50}}
  attention-50: {attention: dot, train: {max_length: 50}}
  single-vector-30: {attention: none, train: {max_length: 30}}
  attention-30: {attention: dot, train: {max_length: 30}}
studies: [joined, loss]
report:
  title: Length itself
  question: What does length cost when the content stays the same?
  lead: joined

data:
  path: data/europarl-en-fr
  files:
  source_lang: en
  target_lang: fr
  hub_config:
  columns:
  max_pairs:
  max_ratio: 2.0
  joins: 0.03
  length_unit:
  tokenizer: {kind: sentencepiece, size: 8000, character_coverage: 0.9999}
  held_out:
    buckets: [10, 20, 30, 40, 50, 60, 70, 80]
    test: 400
    validation: 100
  cache: data/prepared
model:
  width: 320
  embedding: 192
  encoder: {name: lstm}
  memory: {name: full}
  attention: none
  attention_size:
  position_prior: true
  input_feeding: false
  decoder: lstm
  decoder_size:
  decoder_init: uniform
  maxout:
  dropout: 0.0
train:
  steps: 24000
  batch_tokens: 2000
  batch_sentences:
  max_length: 80
  curriculum: {start: 14, until: 0.55, short_bias: 0.5}
  sampled_softmax: {negatives: 512, until: 0.93}
  optimizer: adamw
  learning_rate: 0.0015
  warmup_steps: 150
  decay_share: 0.5
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 1000
  init_from:
  accelerator: auto
  precision: auto
  fast_path: true
  devices: 1
  num_nodes: 1
  workers:
  threads:
  checkpoint_seconds: 60.0
  timeout_seconds: 600.0
models:
  single-vector: {}
  attention: {attention: dot}
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  resamples: 1000
  tokenize:
  split: test
  beam: 5
  length_penalty: 1.25
  batch_size: 64
  approximate: false
  known_words: false
  examples: [The Council has not answered our question about fishing., We cannot ask small farmers to pay for 
      a crisis that they did nothing to cause., I voted for this report because it gives young people in the 
      poorest regions a better chance of finding work close to their homes., 'The Commission promised us last year
      that it would publish the results of its study on road safety, but we are still waiting, and the number of
      accidents in our cities continues to rise.', 'If we want our citizens to trust the European institutions,
      we must explain clearly how their money is spent, who takes the decisions and why some countries receive more
      support than others for their schools, their hospitals and their railways, even in difficult times.', 'When
      I visited the north of my country in March, I met workers who had lost their jobs, teachers who had no books
      and doctors who had no medicines, and all of them asked me the same question, which was why the aid that this
      Parliament approved two years ago had never reached them.', 'Although the agreement with our neighbours contains
      several good proposals on energy, water and the protection of forests, my group cannot support it today, because
      it says nothing about the rights of journalists, because it gives the governments too much time to change
      their laws, and because nobody has told us what will happen if they refuse to keep the promises that they
      have made.', 'I should like to remind the Commissioner that the price of bread has doubled in three years,
      that many families in the south of Europe now spend half of their income on food and heating, and that the
      measures which she presented to our committee on Tuesday, however useful they may be in the long term, will
      not help a single child this winter unless the Member States agree to release the funds before the end of
      October.']
  other_tests:
    newstest2014: {path: data/newstest2014.en, hub_config: null, columns: null, note: 'On this test set Bahdanau,
        Cho and Bengio (2015) report 17.82 BLEU for a single vector and 26.75 for attention, or 13.93 and 21.50
        when trained on up to 30 words. That is not like for like. Their models had 1,000 units, learned from 348M
        words of WMT14 and were scored on tokenised text. These have 320 units, learn only from parliamentary debate,
        and are scored by sacreBLEU on plain text.'}
  systems: {}
studies: [joined, loss, probe, path]
report: {title: The bottleneck on real text, question: How much do a single vector and attention lose as real 
    sentences grow?, lead: null}
seeds: [1, 2]
provenance:
  format: 2
  versions: {python: 3.11.7, onevector: 0.1.0, torch: 2.13.0+cpu, lightning: 2.6.6, sentencepiece: 0.2.3, 
      sacrebleu: 2.6.0, numpy: 2.4.6}
  device: cpu
  precision: 32-true
  data:
    fingerprint: c9bb1b1e487bb0f5
    splits:
      train: {origin: train-00000-of-00006.parquet and 5 more files, pairs: 612679, shortest: 1, median: 23, 
          longest: 469}
      validation: {origin: held out from train, pairs: 800, shortest: 1, median: 40, longest: 80}
      test: {origin: held out from train, pairs: 3200, shortest: 1, median: 40, longest: 80}
    joins: 17877
    dropped: {sides of very unequal length (data.max_ratio): 1178, 'over 10,000 characters or 1,024 tokens': 2,
      a source that is held out: 4018}
    reading: {Read as train: 'train-00000-of-00006.parquet, train-00001-of-00006.parquet, train-00002-of-00006.parquet,
        train-00003-of-00006.parquet, train-00004-of-00006.parquet, train-00005-of-00006.parquet', Columns: 
        column 1 (translation.en) is read as 'en' and column 2 (translation.fr) is read as 'fr'}
    warnings: ['The vocabulary lacks 173 rare characters of the training text, such as ë ü í ó ä [ ] � ° +. They
        become ⁇ in 18,533 places, and in 62 of 3,200 test references. To keep them, set data.tokenizer.character_coverage=1.',
      '1 of 3003 newstest2014 sentences also occur in training (the first is pair 280), which flatters their scores.
        Remove them from the training text.']

# The headline result: europarl with two seeds, wider models, more steps and a gentler curriculum. About ten core-hours.
extends: europarl
model: {width: 320}
train:
  steps: 24000
  learning_rate: 1.5e-3
  curriculum: {until: 0.55, short_bias: 0.5}
  sampled_softmax: {until: 0.93}
  validate_every: 1000
evaluate:
  length_penalty: 1.25
  other_tests:
    newstest2014:
      path: wmt/wmt14
      note: >-
        On this test set Bahdanau, Cho and Bengio (2015) report 17.82 BLEU for a single vector and 26.75 for
        attention, or 13.93 and 21.50 when trained on up to 30 words. That is not like for like. Their models had
        1,000 units, learned from 348M words of WMT14 and were scored on tokenised text. These have 320 units, learn
        only from parliamentary debate, and are scored by sacreBLEU on plain text.
  # Written for this file, one for each bucket, so that the report holds no corpus text.
  examples:
    - The Council has not answered our question about fishing.
    - We cannot ask small farmers to pay for a crisis that they did nothing to cause.
    - >-
      I voted for this report because it gives young people in the poorest regions a better chance of finding
      work close to their homes.
    - >-
      The Commission promised us last year that it would publish the results of its study on road safety, but we
      are still waiting, and the number of accidents in our cities continues to rise.
    - >-
      If we want our citizens to trust the European institutions, we must explain clearly how their money is spent,
      who takes the decisions and why some countries receive more support than others for their schools, their
      hospitals and their railways, even in difficult times.
    - >-
      When I visited the north of my country in March, I met workers who had lost their jobs, teachers who had no
      books and doctors who had no medicines, and all of them asked me the same question, which was why the aid that
      this Parliament approved two years ago had never reached them.
    - >-
      Although the agreement with our neighbours contains several good proposals on energy, water and the protection
      of forests, my group cannot support it today, because it says nothing about the rights of journalists, because
      it gives the governments too much time to change their laws, and because nobody has told us what will happen
      if they refuse to keep the promises that they have made.
    - >-
      I should like to remind the Commissioner that the price of bread has doubled in three years, that many
      families in the south of Europe now spend half of their income on food and heating, and that the measures
      which she presented to our committee on Tuesday, however useful they may be in the long term, will not help a
      single child this winter unless the Member States agree to release the funds before the end of October.
seeds: [1, 2]
report:
  title: The bottleneck on real text
  question: How much do a single vector and attention lose as real sentences grow?

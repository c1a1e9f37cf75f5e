"""The answers to the exercises of tour.ipynb. Each function takes the place of the one with its name there.

To discuss, in part 2: the decoder knows English, so the vector need hold only what English does not predict. Words in
alphabetical order are hard to predict, and fill it sooner.

In part 3: French puts most adjectives after the noun, so the map runs backwards there. An echo's map is a diagonal.

In part 6: your attention does the built-in one's arithmetic, so the two match. Your memory has a fixed size, as the
single vector does. It is larger, so it holds more words before it falls.

In part 8: a matrix of 16 rows holds 16 pairs exactly only if their keys are at right angles. Random keys overlap, and
each write disturbs the others. The delta rule gives up old pairs to keep the newest right.
"""

import torch


def share_kept(sentence, output):
    def pairs(text):
        words = text.split()
        return [words[i : i + 2] for i in range(len(words) - 1)]

    return sum(pair in pairs(output) for pair in pairs(sentence)) / len(pairs(sentence))


def pick(self, states, mask):
    lengths = mask.sum(1, keepdim=True)  # [batch, 1]
    places = torch.arange(self.slots, device=mask.device) * lengths // self.slots  # [batch, slots]
    return places, states.take_along_dim(places[..., None], dim=1)


def read(self, queries, values, in_use, prior):
    scores = queries @ values.mT / values.shape[2] ** 0.5 + prior  # [batch, queries, slots]
    weights = scores.masked_fill(~in_use[:, None], -torch.inf).softmax(2)
    return weights @ values, weights


def write(matrix, key, value):
    error = value - key @ matrix  # [batch, 1, values]
    return matrix + key.mT @ error

"""Parts that each break one rule of their interface, and a few that are odd but sound."""

import random

import torch
from torch import nn

from onevector import Encoded, Encoder, MemoryOutput, Mixer
from onevector.model.attention import DotAttention
from onevector.model.decoders.recurrent import LSTMDecoder
from onevector.model.memory import Full


class Sound(Encoder):
    def __init__(self, input_size, width):
        super().__init__()
        self.project = nn.Linear(input_size, width)

    def states(self, x, mask):
        return self.project(x)

    def forward(self, x, mask):
        states = self.states(x, mask)
        return Encoded(states, (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


class WideSummary(Sound):
    def forward(self, x, mask):
        states, summary = super().forward(x, mask)
        return Encoded(states, torch.cat([summary, summary], -1))


class Noisy(Sound):
    def states(self, x, mask):
        return nn.functional.dropout(self.project(x))


class ReadsPadding(Sound):
    def forward(self, x, mask):
        return Encoded(self.project(x), self.project(x).mean(1))


class ReadsOtherSentences(Sound):
    def states(self, x, mask):
        return self.project(x + x[:, :1].mean(0))


class NeedsTwoTokens(Sound):
    def states(self, x, mask):
        return self.project(x + x[:, [1]] * mask[:, [1], None])


class FixedPositions(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.positions = nn.Embedding(256, width)

    def states(self, x, mask):
        return self.project(x) + 0.1 * self.positions(torch.arange(x.shape[1], device=x.device))


class UnusedLayer(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.spare = nn.Linear(2, 2)


class LayersInAList(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.more = [nn.Linear(width, width)]

    def states(self, x, mask):
        return self.more[0].to(x.device)(self.project(x))


class CannotLearn(Sound):
    def forward(self, x, mask):
        states, summary = super().forward(x, mask)
        return Encoded(states, summary[:, :1].expand_as(summary))


class ArangeOnTheHost(Sound):
    def states(self, x, mask):
        return self.project(x) + torch.arange(x.shape[1])[:, None].sin()


class OwnEmbeddings(Sound):
    def __init__(self, input_size, width):
        super().__init__(input_size, width)
        self.table = nn.Embedding(200, input_size)

    def forward(self, x, mask, ids):
        return super().forward(self.table(ids), mask)


class KeepsPadding(Full):
    def forward(self, states, mask):
        return MemoryOutput(states, mask | True, None)


class NanWhenLong(Full):
    def forward(self, states, mask):
        return super().forward(states * torch.log(25.0 - mask.sum(1))[:, None, None], mask)


class Detached(Full):
    def forward(self, states, mask):
        return super().forward(states.detach(), mask)


class Limited(Full):
    def forward(self, states, mask):
        if mask.shape[1] > 60:
            raise ValueError("too long")
        return super().forward(states, mask)


class NarrowContext(DotAttention):
    def forward(self, queries, memory, steps):
        context, weights = super().forward(queries, memory, steps)
        return context[..., 1:], weights


class AttendsToPadding(DotAttention):
    def prepare(self, memory):
        return super().prepare(memory._replace(mask=memory.mask | True))


class MixesQueries(DotAttention):
    def forward(self, queries, memory, steps):
        return super().forward(queries + queries.mean(1, keepdim=True), memory, steps)


class IgnoresSteps(DotAttention):
    def forward(self, queries, memory, steps):
        places = torch.arange(queries.shape[1], device=queries.device)[:, None]
        return super().forward(queries + places.sin(), memory, steps)


class SeesAhead(LSTMDecoder):
    def forward(self, tokens, source):
        return super().forward(tokens + tokens.roll(-1, 1), source)


class ForgetsItsState(LSTMDecoder):
    forward = LSTMDecoder.forward  # or training would follow this `step` too

    def step(self, tokens, steps, source, state):
        return super().step(tokens, steps, source, state)[0], state


class NeedsAttention(LSTMDecoder):
    def prepare(self, source):
        return super().prepare(source if source.memory else source._replace(summary=0 * source.summary))


class ClaimsFixed(Full):
    most_slots = 4


class PeeksInTraining(LSTMDecoder):
    def forward(self, tokens, source):
        return super().forward(tokens + self.training * tokens.roll(-1, 1), source)


class CountsItsCalls(Sound):
    replayable = True
    calls = 0

    def states(self, x, mask):
        self.calls += 1
        return self.project(x)


class ReadsLengths(Sound):
    replayable = True

    def states(self, x, mask):
        return self.project(x) / mask.sum(1).max().item() * mask.sum(1).max()


class DrawsFromPython(Sound):
    replayable = True

    def states(self, x, mask):
        return self.project(x) * (1 + self.training * random.random())


class RunningSum(Mixer):
    """Sound. Each subclass breaks one rule."""

    def __init__(self, width):
        super().__init__()
        self.project = nn.Linear(width, width)

    def written(self, x, mask):
        return self.project(x) * mask[..., None]

    def forward(self, x, mask, state):
        sums = self.written(x, mask).cumsum(1) + (0 if state is None else state)
        return (0.2 * sums).tanh(), sums[:, -1:]


class MixesInLaterTokens(RunningSum):
    def forward(self, x, mask, state):
        output, new_state = super().forward(x, mask, state)
        return output + 0.1 * new_state.tanh(), new_state


class ReadsTheSourceBothWays(RunningSum):
    def forward(self, x, mask, state):
        output, new_state = super().forward(x, mask, state)
        return output + 0.1 * new_state.tanh() * (state is None), new_state


class MixesInPadding(RunningSum):
    def written(self, x, mask):
        return self.project(x)


class FadesDuringPadding(RunningSum):
    """It masks what it writes, but counts padding as a position."""

    def forward(self, x, mask, state):
        sums, seen = state or (None, x.new_zeros(len(x), 1, 1))
        output, sums = super().forward(x, mask, sums)
        places = seen + torch.arange(1, x.shape[1] + 1, device=x.device)[:, None]
        return output + places.sin(), (sums, places[:, -1:])


class MixesSentences(RunningSum):
    def written(self, x, mask):
        return super().written(x + x.mean(0), mask)


class KeepsStateOnSelf(RunningSum):
    def forward(self, x, mask, state):
        output, self.hidden = super().forward(x, mask, None if state is None else self.hidden)
        return output, x.new_zeros(len(x), 1)


class ForgetsItsConvolution(RunningSum):
    def written(self, x, mask):
        real = x * mask[..., None]
        return super().written(real + nn.functional.pad(real, (0, 0, 1, -1)), mask)


class StateIsNotBatchFirst(RunningSum):
    def forward(self, x, mask, state):
        output, state = super().forward(x, mask, None if state is None else state.transpose(0, 1))
        return output, state.transpose(0, 1)

"""The numbers that each study measures. results.json holds them under `studies`."""

from pydantic import BaseModel


class Join(BaseModel):
    sentences: int  # joined into each input
    n: int  # inputs
    mean_length: float
    alone: float  # BLEU when they are translated one by one, on the same joined references
    together: float
    ci: list[float] | None  # of together minus alone


class Joined(BaseModel):
    longest: int  # of the sentences that were joined
    in_training: bool
    joins: list[Join]


class LossAtLength(BaseModel):
    length: int
    n: int
    tokens: int
    own: float  # summed loss with the true source
    swapped: float  # and with another source of the same length


class Loss(BaseModel):
    lengths: list[LossAtLength]


class Probe(BaseModel):
    """Each grid is [length bin][position bin]. Bin i holds tokens i * bin_size + 1 to (i + 1) * bin_size."""

    bin_size: int
    tokens: list[list[int]]
    correct: list[list[int]]
    correct_shuffled: list[list[int]]


class Gradients(BaseModel):
    norms: list[float | None]  # by recurrent steps: their geometric mean, or None where all are zero
    decay: float | None  # the fitted factor for each step
    check_error: float | None  # the largest relative gap from finite differences


class PathLength(BaseModel):
    n: int
    before: Gradients
    after: Gradients


class CostAtLength(BaseModel):
    tokens: int
    forward_seconds: float
    backward_seconds: float
    peak_bytes: int
    depth: int
    carried: int  # numbers kept between streamed tokens
    step_seconds: float | None = None  # to generate one token after so long a source


class Cost(BaseModel):
    device: str
    streams: bool  # has a `step` method; if not, it must keep its whole input
    lengths: list[CostAtLength]
    stopped: str | None = None  # why longer inputs were not measured
    is_on_cpu: bool = True


class Speed(BaseModel):
    """Each list is for sentences of `lengths` tokens, on both sides."""

    device: str
    tokens_a_second: float  # target tokens, in training
    lengths: list[int]
    depths: list[int]  # the operations of a training step's forward pass that must run one after another
    held: list[int]  # the numbers that search holds for one sentence at its last step

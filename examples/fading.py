"""A complete mixer: linear attention, whose matrix fades by a fixed share at each token."""

from torch import Tensor, nn

from onevector import Mixer


class Fading(Mixer):
    replayable = True  # forward depends only on its tensors and weights

    def __init__(self, width: int, keys: int = 32, decay: float = 0.9):
        super().__init__()
        self.decay = decay
        self.query = nn.Linear(width, keys)
        self.key = nn.Linear(width, keys)
        self.value = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        queries, values = self.query(x), self.value(x)
        keys = self.key(x) * mask[..., None]  # padding writes nothing
        time = mask.cumsum(1)[..., None]  # [batch, time, 1]; and no time passes during padding
        end = time[:, -1:]
        left = self.decay ** (time - time.mT).abs()  # [batch, time, time]: of each token, when another reads it
        output = (queries @ keys.mT * left).tril() @ values  # a token reads itself and the earlier ones
        new_state = (keys * self.decay ** (end - time)).mT @ values  # [batch, keys, width]
        if state is not None:
            output = output + self.decay**time * queries @ state
            new_state = new_state + self.decay**end * state
        return self.norm(output), new_state

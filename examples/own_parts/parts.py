"""An encoder and a penalty of one's own. docs/extending.md runs them."""

import math

from torch import Tensor, nn


class ResidualEncoder(nn.Module):
    """rankwise passes `in_shape` and `out_shape`; `size` comes from the config."""

    def __init__(self, in_shape: tuple[int, ...], out_shape: tuple[int, ...], size: int) -> None:
        super().__init__()
        self.start = nn.Linear(math.prod(in_shape), size)
        self.blocks = nn.ModuleList(nn.Linear(size, size) for _ in range(3))
        self.end = nn.Linear(size, out_shape[0])

    def forward(self, x: Tensor) -> Tensor:
        h = self.start(x.flatten(1))
        for block in self.blocks:
            h = h + block(h.relu())
        return self.end(h)


def cycle(latents: Tensor, generated: Tensor, encoder: nn.Module) -> Tensor:
    """Encoding a generated sample should give its latent back. A penalty names what it needs."""
    return (encoder(generated) - latents).square().sum(1).mean()

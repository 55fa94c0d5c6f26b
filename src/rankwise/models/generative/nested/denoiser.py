"""The network that pulls the nested LWGAN's samples onto the data's manifold."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, silu

BLOCKS, WAVES = 2, 64
LOWEST_WAVE = 0.08
"""The waves' frequencies run from this share of the highest up to it."""


class Denoiser(nn.Module):
    """P(y, σ) ≈ the mean of x, given y = x + σε. Points are in the coordinates of a `Frame`.

    It is the exact answer for Gaussian data, plus a learned correction. Gated layers make products
    of coordinates cheap to learn, and fixed waves of y do the same for tight windings.
    """

    frequencies: Tensor
    phases: Tensor

    def __init__(self, stds: Tensor, width: int, highest_frequency: float) -> None:
        super().__init__()
        size, stretch = len(stds), stds.rsqrt().clamp_max(3)[:, None]  # a thin axis has fine detail
        lengths = highest_frequency * LOWEST_WAVE ** torch.rand(WAVES) * stretch
        self.register_buffer("frequencies", normalize(torch.randn(size, WAVES), dim=0) * lengths)
        self.register_buffer("phases", 2 * math.pi * torch.rand(WAVES))
        self.start = nn.Linear(size + 1, width)
        self.waves = nn.Linear(WAVES, width, bias=False)
        self.gates = nn.ModuleList(nn.Linear(width, 2 * width) for _ in range(BLOCKS))
        self.mixes = nn.ModuleList(nn.Linear(width, width) for _ in range(BLOCKS))
        self.end = nn.Linear(width, size)

    def forward(self, y: Tensor, sigma: Tensor, stds: Tensor) -> Tensor:
        """Denoise (n, size) points `y` at (n, 1) scales `sigma`. `stds` are the data's widths."""
        variances = stds.square() + sigma.square()
        kept = stds.square() / variances
        # Noise of size σ would wash out the waves that are much shorter.
        fading = (-sigma.square() * self.frequencies.square().sum(0) / 4).exp()
        h = self.start(torch.cat([y * variances.rsqrt(), sigma.log() / 1.5 + 1.4], dim=1))
        h = h + self.waves((y @ self.frequencies + self.phases).sin() * fading)
        for gate, mix in zip(self.gates, self.mixes, strict=True):
            values, opening = gate(h).chunk(2, dim=1)
            h = h + mix(values * silu(opening))
        return kept * y + (kept * sigma / 10).sqrt() * self.end(h)

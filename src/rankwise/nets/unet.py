"""A U-Net that is told a noise level, as the networks of diffusion models are."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

FREQUENCIES = 8
GROUPS, HEAD_CHANNELS = 8, 64
ATTENDED_LEVEL = 2
"""Levels from this one down have self-attention. Above it there are too many positions."""


def _zeroed(layer: nn.Conv2d | nn.Linear) -> nn.Module:
    """Set a layer's weights to zero, so that the branch which it ends starts by adding nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _norm(channels: int) -> nn.GroupNorm:
    """Build a group normalisation with at least two channels in each group, if there are two."""
    return nn.GroupNorm(math.gcd(GROUPS, channels // 2) if channels % 2 == 0 else 1, channels)


class _Attention(nn.Module):
    """A residual layer of self-attention between the positions of a feature map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = channels // HEAD_CHANNELS if channels % HEAD_CHANNELS == 0 else 1
        self.norm, self.project = _norm(channels), nn.Linear(channels, 3 * channels)
        self.out = _zeroed(nn.Linear(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        """Add to each position of the (n, channels, rows, columns) map what it attends to."""
        tokens = self.project(self.norm(x).flatten(2).mT)
        query, key, value = tokens.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value)
        return x + self.out(mixed.transpose(1, 2).flatten(2)).mT.unflatten(2, x.shape[2:])


class _Block(nn.Module):
    """Two residual convolutions, with a scale and a shift between them for the noise level."""

    def __init__(self, channels: int, embedded: int, dropout: float, attends: bool) -> None:
        super().__init__()
        self.first = nn.Sequential(
            _norm(channels), nn.SiLU(), nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        )
        self.modulation = _zeroed(nn.Linear(embedded, 2 * channels))
        self.second = nn.Sequential(
            nn.SiLU(), nn.Dropout(dropout), _zeroed(nn.Conv2d(channels, channels, 3, padding=1))
        )
        self.attention = _Attention(channels) if attends else nn.Identity()

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        """Apply the block to a feature map, given the (n, embedded) noise levels."""
        scale, shift = self.modulation(embedding)[:, :, None, None].chunk(2, dim=1)
        return self.attention(x + self.second(torch.addcmul(shift, self.first(x), 1 + scale)))


class UNet(nn.Module):
    """A network from images of any size, and a noise level for each, to images of that size.

    Its first level has one position for each `patch` × `patch` pixels, and each later one halves
    the sides. Level i has `channels[i]` channels, and `blocks` blocks on the way down and as many
    on the way up. Untrained, it returns zeros.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        channels: Sequence[int],
        blocks: int = 1,
        patch: int = 1,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.multiple, embedded = patch * 2 ** (len(channels) - 1), channels[0]
        self.embed = nn.Sequential(nn.Linear(2 * FREQUENCIES, embedded), nn.SiLU())
        self.stem = nn.Conv2d(inputs, channels[0], patch + 2, patch, 1)
        self.down, self.up = (
            nn.ModuleList(
                nn.ModuleList(
                    _Block(width, embedded, dropout, level >= ATTENDED_LEVEL) for _ in range(blocks)
                )
                for level, width in enumerate(channels)
            )
            for _ in range(2)
        )
        self.shrink = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(channels))
        self.grow = nn.ModuleList(
            nn.Sequential(nn.Conv2d(b, a, 1), nn.Upsample(scale_factor=2))
            for a, b in pairwise(channels)
        )
        last = _zeroed(nn.Conv2d(channels[0], outputs * patch**2, 3, padding=1))
        self.head = nn.Sequential(_norm(channels[0]), nn.SiLU(), last, nn.PixelShuffle(patch))

    def forward(self, x: Tensor, log_sigma: Tensor) -> Tensor:
        """Map (n, inputs, rows, columns) and (n,) noise levels to (n, outputs, rows, columns)."""
        rows, columns = x.shape[2:]
        angles = log_sigma[:, None] * torch.arange(1, FREQUENCIES + 1, device=x.device) / 4
        embedding = self.embed(torch.cat([angles.sin(), angles.cos()], dim=1))
        x = functional.pad(x, (0, -columns % self.multiple, 0, -rows % self.multiple))
        x, skipped = self.stem(x.contiguous(memory_format=torch.channels_last)), []
        for level, blocks in enumerate(self.down):
            if level:
                skipped.append(x)
                x = self.shrink[level - 1](x)
            for block in blocks.children():
                x = block(x, embedding)
        for level in reversed(range(len(self.up))):
            for block in self.up[level].children():
                x = block(x, embedding)
            if level:
                x = skipped.pop() + self.grow[level - 1](x)
        return self.head(x)[:, :, :rows, :columns]

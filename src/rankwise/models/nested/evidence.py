"""What a trained nested LWGAN shows on validation data, from which its dimension is read."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

LEAST_GAIN = 0.2
"""Dropping k of n directions can save k/n of the denoising error. This much of that confirms it."""


@dataclass(frozen=True)
class Evidence:
    """Lengths are in units of the first principal axis's standard deviation."""

    scales: list[float]
    local_ranks: list[int]
    gains: list[float]
    """At each scale, the share of the best linear denoiser's error that the network saves."""
    resolved: float
    """About the finest scale that this many samples resolve."""
    stds: list[float]
    denoised: int
    """The number of axes that the denoiser sees, and so the highest local rank."""
    errors: list[float]
    """The reconstruction error at ranks 1, 2, …, as a share of the data's spread."""
    classical: dict[str, float] = field(default_factory=dict)
    samples: int = 0
    blur: float = 0.0
    truncated: bool = False
    """The data has more principal axes than `stds`."""

    @property
    def radius(self) -> float:
        return math.hypot(*self.stds)

    @property
    def by_neighbours(self) -> list[float]:
        return [self.classical[name] for name in ("MLE", "TwoNN") if name in self.classical]

    def axes_wider(self, scale: float) -> int:
        """What the local rank would be if the data were flat."""
        return min(sum(std > scale for std in self.stds), self.denoised)

    @property
    def confirmed_ranks(self) -> set[int]:
        """The local ranks below the flat count that pay off, at some scale, on unseen samples."""
        curve = zip(self.local_ranks, map(self.axes_wider, self.scales), self.gains, strict=True)
        return {
            rank
            for rank, flat, gain in curve
            if rank < flat and gain >= LEAST_GAIN * (1 - rank / flat)
        }

    def checked(self) -> "Evidence":
        """Without the low ranks that a network shows when it has memorised a small sample.

        Such a rank rises to the next confirmed one. If none is confirmed, no curvature was found,
        and the ranks are those of the denoiser's linear part.
        """
        if not (confirmed := self.confirmed_ranks):
            return replace(self, local_ranks=[self.axes_wider(scale) for scale in self.scales])
        ranks = []
        for i, rank in enumerate(self.local_ranks):
            coarser = next((r for r in self.local_ranks[i:] if r in confirmed), 0)
            ranks.append(rank and max(rank, coarser))  # 0 stands for separate clusters
        return replace(self, local_ranks=ranks)

    def rank_at(self, scale: float) -> int:
        rank = np.interp(math.log(scale), np.log(self.scales), self.local_ranks)
        return max(round(float(rank)), 1)

    def as_metrics(self) -> dict[str, Any]:
        return {
            "latent_dim": len(self.errors),
            "scales": self.scales,
            "local_ranks": self.local_ranks,
            "denoising_gains": self.gains,
            "rank_errors": self.errors,
            "classical": self.classical,
            "blur": self.blur,
        }

"""What a sample's size lets us see: the scales at which the denoiser trains.

Lengths are in units of the data's largest standard deviation. Nothing here is the estimate.
"""

import math

import torch
from torch import Tensor

FINEST, COARSEST = 0.005, 1.5
THINNEST_AXIS = 0.002
"""A principal axis thinner than this holds only rounding."""

PROBES, REFERENCES, NEIGHBOURS = 500, 10_000, 10
MAX_FREQUENCY = 16.0


def plan_scales(points: Tensor) -> dict[str, float]:
    """The denoiser's scales, and a rough `guess` of d, from the distances between neighbours.

    A network cannot tell curvature from thickness far below the spacing of its samples, so it
    concentrates on scales from `resolved` up, and does not go below `finest`.
    """
    points = points[:REFERENCES].double()
    nearest = torch.cdist(points[:PROBES], points).topk(
        min(NEIGHBOURS + 1, len(points)), largest=False
    )
    distances = nearest.values[:, 1:].clamp_min(1e-9)
    growth = (distances[:, -1:] / distances[:, :-1]).log().mean().item()
    guess = min(max(1 / max(growth, 1e-9), 1), points.shape[1])
    spacing = distances[:, 0].median().item()
    resolved = min(max(spacing / math.sqrt(guess) / 6, FINEST), COARSEST / 8)
    return {
        "guess": guess,
        "resolved": resolved,
        "finest": max(resolved / 4, FINEST),
        "frequency": min(1.5 / spacing, MAX_FREQUENCY),
    }


def draw_scales(uniform: Tensor, plan: dict[str, float]) -> Tensor:
    """Scales of noise for these `uniform` draws: log-uniform, at most a fifth below `resolved`."""
    finest = plan["finest"]
    middle = max(plan["resolved"] / 1.3, finest)
    below = min(0.2, math.log(middle / finest) / math.log(COARSEST / finest))
    fine = finest * (middle / finest) ** (uniform / max(below, 1e-9)).clamp_max(1)
    coarse = middle * (COARSEST / middle) ** ((uniform - below) / (1 - below))
    return torch.where(uniform < below, fine, coarse)

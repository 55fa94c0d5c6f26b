"""Whether images need blurring before their dimension can be seen.

Shift a detailed picture by two pixels and it is as far away as any other: such a manifold curves
too tightly for any sample. Blurring is linear, so it keeps a low dimension and smooths the curves.
"""

import torch
from torch import Tensor

from rankwise.models.nested.scales import plan_scales

WIDTHS = (1 / 16, 1 / 8, 1 / 4)
"""As shares of the image's side. The middle one is used."""

IMAGES = 2000
STEADY, CLOSE = 1.12, 1.3
SURFACE = 2.5
"""About what neighbours give for a regular grid in a plane."""


def blurred(images: Tensor, width: float) -> Tensor:
    """A Gaussian blur of (..., rows, columns). As a linear map it is its own transpose."""

    def kernel(side: int) -> Tensor:
        offsets = torch.arange(side)[:, None] - torch.arange(side)
        return (-(offsets / (width * side)).square() / 2).exp() / (2.5 * width * side)

    return kernel(images.shape[-2]) @ images @ kernel(images.shape[-1])


def choose_blur(images: Tensor) -> float:
    """0, unless blurring lowers the dimension that neighbours show, and then stops lowering it.

    If blurring keeps lowering it, as for digits or scenes, it is removing real variation.
    """
    images, step = images[:IMAGES], max(min(images.shape[-2:]) // 16, 1)
    light, middle, heavy = (_guess(blurred(images, w)[..., ::step, ::step]) for w in WIDTHS)
    steady = middle <= SURFACE or (light <= CLOSE * middle and middle <= STEADY * heavy)
    return WIDTHS[1] if steady and _guess(images) >= CLOSE * middle else 0.0


def _guess(images: Tensor) -> float:
    return plan_scales(images.flatten(1))["guess"]

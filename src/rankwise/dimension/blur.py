"""Blurring is linear, so it keeps a low dimension, and it smooths the curves of shifted images."""

import torch
from torch import Tensor


def blurred(images: Tensor, width: float) -> Tensor:
    """A Gaussian blur of (..., rows, columns), by that share of a side. It is its own transpose."""

    def kernel(side: int) -> Tensor:
        offsets = torch.arange(side)[:, None] - torch.arange(side)
        return (-(offsets / (width * side)).square() / 2).exp() / (2.5 * width * side)

    return kernel(images.shape[-2]) @ images @ kernel(images.shape[-1])

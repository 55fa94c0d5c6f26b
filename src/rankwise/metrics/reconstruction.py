"""Reconstruction error (Equation 5.19), and PCA's as a baseline."""

import torch
from torch import Tensor

from rankwise.ops.axes import principal_axes


def reconstruction_errors(x: Tensor, reconstructed: Tensor) -> Tensor:
    """Return the distance ‖xᵢ − x̂ᵢ‖₂ between each sample and its reconstruction."""
    return torch.linalg.vector_norm((x - reconstructed).flatten(1), dim=1)


def pca_reconstruction(train: Tensor, x: Tensor, rank: int) -> Tensor:
    """Project `x` on the first `rank` principal axes of `train`."""
    mean, axes, _ = principal_axes(train.flatten(1), rank)
    return ((x.flatten(1) - mean) @ axes @ axes.T + mean).reshape(x.shape)

"""Reconstruction error (Equation 5.19), and PCA's as a baseline."""

import torch
from torch import Tensor

CHUNK = 4096


def reconstruction_errors(x: Tensor, reconstructed: Tensor) -> Tensor:
    """‖xᵢ − x̂ᵢ‖₂ for each sample."""
    return torch.linalg.vector_norm((x - reconstructed).flatten(1), dim=1)


def pca_reconstruction(train: Tensor, x: Tensor, rank: int) -> Tensor:
    """Project `x` on the first `rank` principal axes of `train`."""
    train = train.flatten(1)
    mean = train.mean(0)
    scatter = torch.zeros(len(mean), len(mean), dtype=torch.float64)
    for chunk in train.split(CHUNK):
        centred = (chunk - mean).double()
        scatter += centred.T @ centred
    axes = torch.linalg.eigh(scatter).eigenvectors.flip(1)[:, :rank].to(x.dtype)
    return ((x.flatten(1) - mean) @ axes @ axes.T + mean).reshape(x.shape)

"""CelebA (Liu, Luo, Wang and Tang) from the user's own copy, through a 64 × 64 cache."""

from rankwise.data.faces.dataset import celeba

__all__ = ["celeba"]

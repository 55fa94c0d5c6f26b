"""The toy distributions of §5.1 and §5.4.1. Each function draws n points as an (n, p) array."""

import numpy as np
from numpy.random import Generator

MIXTURE_STD = 0.02


def s_curve(n: int, rng: Generator) -> np.ndarray:
    """Draw `n` points from a sheet that is bent into an S in R³.

    As printed in §5.1 it jumps at t = 0; this one is smooth.
    """
    t = 3 * np.pi * (rng.random(n) - 0.5)
    return np.column_stack([np.sin(t), 2 * rng.random(n), np.sign(t) * (np.cos(t) - 1)])


def swiss_roll(n: int, rng: Generator) -> np.ndarray:
    """Draw `n` points from a spiral curve in R², which is not scikit-learn's rolled sheet."""
    t = 1.5 * np.pi * (1 + 2 * rng.random(n))
    return np.column_stack([t * np.cos(t), t * np.sin(t)])


def hyperplane(n: int, rng: Generator) -> np.ndarray:
    """Draw `n` points in R⁵: four normal coordinates, and x₅ = x₁ + x₂ + x₃ + x₄²."""
    x = rng.standard_normal((n, 4))
    return np.column_stack([x, x[:, :3].sum(axis=1) + x[:, 3] ** 2])


def ring(n: int, rng: Generator) -> np.ndarray:
    """Draw `n` points in R² from eight narrow Gaussians on a circle of radius 2."""
    angle = 2 * np.pi * rng.integers(8, size=n) / 8
    means = 2 * np.column_stack([np.cos(angle), np.sin(angle)])
    return means + MIXTURE_STD * rng.standard_normal((n, 2))


def grid(n: int, rng: Generator) -> np.ndarray:
    """Draw `n` points in R² from 25 narrow Gaussians on a square grid with spacing 2."""
    means = 2 * rng.integers(-2, 3, size=(n, 2))
    return means + MIXTURE_STD * rng.standard_normal((n, 2))

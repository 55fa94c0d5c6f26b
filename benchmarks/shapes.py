"""Data of known dimension unlike scikit-dimension's: other shapes, sizes, tails and units."""

import numpy as np
from scipy.spatial.transform import Rotation
from sklearn.datasets import make_swiss_roll

Shapes = dict[str, tuple[np.ndarray, int]]  # by name, the samples and their true dimension


def other_shapes(seed: int) -> Shapes:
    rng = np.random.default_rng(seed)
    return _closed(rng) | _generated(rng) | _measured(rng) | _small_or_noisy(rng)


def _sphere(rng: np.random.Generator, n: int, dimension: int) -> np.ndarray:
    x = rng.normal(size=(n, dimension + 1))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def _closed(rng: np.random.Generator) -> Shapes:
    u, v, _ = angles = rng.uniform(0, 2 * np.pi, size=(3, 2000))
    tube, t = 2 + np.cos(v), u[:1000]
    klein = [
        tube * np.cos(u),
        tube * np.sin(u),
        np.sin(v) * np.cos(u / 2),
        np.sin(v) * np.sin(u / 2),
    ]
    knot = [np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), np.sin(3 * t)]
    return {
        "torus": (np.stack([tube * np.cos(u), tube * np.sin(u), np.sin(v)], axis=1), 2),
        "klein_bottle": (np.stack(klein, axis=1), 2),
        "trefoil": (np.stack(knot, axis=1), 1),
        "three_circles": (np.concatenate([np.cos(angles), np.sin(angles)]).T, 3),
        "rotations": (Rotation.from_quat(_sphere(rng, 2000, 3)).as_matrix().reshape(-1, 9), 3),
        "sphere_200_rows": (_sphere(rng, 200, 2), 2),
        "sphere_times_cube": (np.hstack([_sphere(rng, 3000, 5), rng.uniform(size=(3000, 3))]), 8),
    }


def _generated(rng: np.random.Generator) -> Shapes:
    def mixed(x: np.ndarray, size: int) -> np.ndarray:
        return x @ rng.normal(size=(x.shape[1], size)) / np.sqrt(x.shape[1])

    def network(n: int, dimension: int, size: int) -> tuple[np.ndarray, int]:
        hidden = np.tanh(mixed(rng.normal(size=(n, dimension)), 64))
        return mixed(np.tanh(1.5 * mixed(hidden, 64)), size), dimension

    flat = mixed(rng.normal(size=(500, 7)) * 0.75 ** np.arange(7), 30)
    patches = [mixed(rng.uniform(-1, 1, (700, 3)), 12) + rng.normal(size=12) for _ in range(3)]
    low_rank = rng.normal(size=(4000, 4, 2)) @ rng.normal(size=(4000, 2, 4))
    return {
        "network_3": network(1000, 3, 20),
        "network_8": network(3000, 8, 40),
        "network_15": network(5000, 15, 60),
        "waves_5": (np.sin(1.5 * mixed(rng.normal(size=(3000, 5)), 30) + np.arange(30)), 5),
        "noisy_flat_500_rows": (flat + 0.01 * flat.std() * rng.normal(size=flat.shape), 7),
        "three_patches": (np.concatenate(patches), 3),
        "rank_2_matrices": (low_rank.reshape(-1, 16), 12),
        "roll_600_rows": (make_swiss_roll(600, noise=0.05, random_state=rng.integers(99))[0], 2),
    }


def _measured(rng: np.random.Generator) -> Shapes:
    a, b, c, d = rng.lognormal(sigma=0.5, size=(4, 2000))
    physical = np.stack([a, 1e3 * b, c / 50, d, a * b, a / c, b * d**2, np.hypot(c, d)], axis=1)
    centre, width, height = rng.uniform([0.3, 0.05, 0.5], [0.7, 0.15, 2], (1500, 3)).T[..., None]
    peaks = height * np.exp(-(((np.linspace(0, 1, 200) - centre) / width) ** 2))
    row, column, size = rng.uniform([8, 8, 2], [16, 16, 5], (1500, 3)).T[..., None, None]
    rows, columns = np.indices((24, 24))
    blobs = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / size**2)
    answers = (
        rng.normal(size=(1500, 3)) @ rng.normal(size=(3, 20)) + rng.normal(size=(1500, 20)) / 2
    )
    return {
        "products_in_mixed_units": (np.char.mod("%.3g", physical).astype(float), 4),
        "shares": (rng.dirichlet(np.ones(6), 1000), 5),
        "heavy_tails": (rng.standard_t(3, size=(2000, 6)), 6),
        "spectra": (peaks + 0.002 * rng.normal(size=peaks.shape), 3),
        "blob_images": (blobs, 3),
        "five_point_answers": (np.clip(np.round(3 + answers / 1.5), 1, 5), 3),
    }


def _small_or_noisy(rng: np.random.Generator) -> Shapes:
    def factors(n: int, dimension: int, size: int) -> np.ndarray:
        return rng.normal(size=(n, dimension)) @ rng.normal(size=(dimension, size)) / dimension**0.5

    noise = rng.uniform(0.1, 0.3, 12) * rng.normal(size=(400, 12))
    return {
        "gaussian_300_rows": (rng.normal(size=(300, 10)), 10),
        "factors_with_uneven_noise": (factors(400, 3, 12) + noise, 3),
        "raw_counts": (rng.poisson(np.exp(2 + factors(2000, 4, 60) / 2)).astype(float), 4),
    }

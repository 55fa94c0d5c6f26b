"""Data drawn from a formula: afresh for each seed, and independently for each split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator

from rankwise.data import manifolds
from rankwise.data.splits import Split, Splits
from rankwise.seeding import numpy_stream


@dataclass(frozen=True)
class Sampled:
    """Turns a function that draws points into a data source."""

    draw: Callable[[int, Generator], np.ndarray]

    def __call__(
        self, seed: int, n_train: int, n_validation: int, n_test: int, root: str | None = None
    ) -> Splits:
        """Draws the three splits. `root` is ignored, so one can serve a sweep over data sets."""

        def split(name: str, n: int) -> Split:
            """Draw the `n` points of the split `name`, from a random stream of its own."""
            points = self.draw(n, numpy_stream(seed, "data", name))
            return Split(torch.as_tensor(points, dtype=torch.float32))

        return Splits(
            split("train", n_train), split("validation", n_validation), split("test", n_test)
        )


s_curve = Sampled(manifolds.s_curve)
swiss_roll = Sampled(manifolds.swiss_roll)
hyperplane = Sampled(manifolds.hyperplane)
ring = Sampled(manifolds.ring)
grid = Sampled(manifolds.grid)


def two_spirals(
    seed: int,
    n_train: int,
    n_validation: int,
    n_test: int,
    angle: float,
    scale: float,
    noise: float,
    root: str | None = None,
) -> Splits:
    """Draw `Splits` of labelled points on two interleaved spirals in the plane, as in §4.4.

    The dissertation gives no formula. Ours is scale·(±(−t cos t, t sin t) + noise·N(0, I)), with t
    = angle·√U and the sign as the class. `angle` is in degrees, and √U spreads the points evenly
    along each arm. `root` is ignored.

    On the usual tightly wound spirals at unit scale, a spectrally normalised network stays at
    chance, because its logits change no faster than its input.
    """

    def draw(n: int, *purpose: str | int) -> Split:
        """Draw `n` labelled points on the spirals, from the random stream for this `purpose`."""
        rng = numpy_stream(seed, "data", *purpose)
        labels = rng.integers(2, size=n)
        t = np.radians(angle) * np.sqrt(rng.random(n))
        arm = (1 - 2 * labels[:, None]) * np.column_stack([-t * np.cos(t), t * np.sin(t)])
        points = scale * (arm + noise * rng.standard_normal((n, 2)))
        return Split(torch.as_tensor(points, dtype=torch.float32), torch.as_tensor(labels))

    return Splits(
        draw(n_train, "train"),
        draw(n_validation, "validation"),
        draw(n_test, "test"),
        classes=2,
        fresh=lru_cache(maxsize=1)(lambda n, draw_seed: draw(n, "fresh", draw_seed)),
    )

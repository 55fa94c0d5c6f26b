"""Seeded random orders that are the same as torch's, without importing it."""

import math

import numpy as np

from rankwise.seeding import derive_seed

FLOAT_BITS = 24


class RandomStream:
    """The draws of `seeding.torch_stream(seed, *purpose)`, as NumPy arrays.

    torch's CPU generator is the Mersenne Twister, started from the low 32 bits of its seed. Stored
    runs took their samples and probes from it, so measuring one again gives its stored estimate.
    """

    def __init__(self, seed: int, *purpose: str | int) -> None:
        self._twister = np.random.RandomState(derive_seed(seed, *purpose) % 2**32)

    def permutation(self, n: int) -> np.ndarray:
        """0 to n − 1 in random order, by Fisher and Yates's shuffle, as `torch.randperm`."""
        order, places = list(range(n)), np.arange(n - 1)
        for i, j in enumerate((places + self._words(len(places)) % (n - places)).tolist()):
            order[i], order[j] = order[j], order[i]
        return np.array(order, dtype=np.int64)

    def uniform(self, shape: tuple[int, ...]) -> np.ndarray:
        """Single-precision numbers in [0, 1), as `torch.rand`."""
        bits = self._words(math.prod(shape)) % 2**FLOAT_BITS
        return bits.reshape(shape).astype(np.float32) / 2**FLOAT_BITS

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        """At least 16 standard normal numbers, by Box and Muller's method, as `torch.randn`."""

        def transformed(uniform: np.ndarray) -> np.ndarray:
            first, second = uniform.reshape(-1, 2, 8).swapaxes(0, 1)
            radius, angle = np.sqrt(-2 * np.log(1 - first)), 2 * np.pi * second
            return np.hstack([radius * np.cos(angle), radius * np.sin(angle)]).ravel()

        values = self.uniform((math.prod(shape),))
        whole = len(values) // 16 * 16
        values[:whole] = transformed(values[:whole])
        if whole < len(values):
            values[-16:] = transformed(self.uniform((16,)))
        return values.reshape(shape)

    def shuffled_columns(self, x: np.ndarray) -> np.ndarray:
        """A copy of (..., rows, columns) in which each column is in a random order of its own."""
        # The row breaks ties as a stable sort would, in a fraction of the time.
        keys = self.uniform(x.shape) + np.arange(x.shape[-2])[:, None] / 4**FLOAT_BITS
        return np.take_along_axis(x, keys.argsort(-2), -2)

    def _words(self, count: int) -> np.ndarray:
        """The generator's next 32-bit outputs."""
        return self._twister.randint(2**32, size=count, dtype=np.uint32)

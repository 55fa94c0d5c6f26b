"""Random streams that follow from a seed and a purpose, and from nothing drawn before.

Step k of a run draws from `torch_stream(seed, "step", k)`, so a resumed run repeats an
uninterrupted one, and no job depends on the jobs that ran before it in the same process.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch


def derive_seed(seed: int, *purpose: str | int) -> int:
    """Hash a run's seed and a purpose into a 63-bit seed for that purpose alone."""
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def numpy_stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """A NumPy generator that depends only on the seed and the purpose."""
    return np.random.default_rng(derive_seed(seed, *purpose))


def torch_stream(seed: int, *purpose: str | int) -> "torch.Generator":
    """A torch generator for the seed and the purpose. It is on the CPU, so all devices agree."""
    import torch

    return torch.Generator().manual_seed(derive_seed(seed, *purpose))


@contextmanager
def global_stream(seed: int, *purpose: str | int) -> Iterator[None]:
    """Seed torch's global CPU generator, which initialises layers, and restore it afterwards."""
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(seed, *purpose))
        yield

"""Data sources. Configs and stored runs name them as `_target_: rankwise.data.NAME`.

A source takes the run's `seed` and its config keys, and returns `Splits`.
"""

from rankwise.data import manifolds
from rankwise.data.cifar import cifar10
from rankwise.data.digits import mnist
from rankwise.data.faces import celeba
from rankwise.data.files import file
from rankwise.data.synthetic import Sampled, two_spirals

s_curve = Sampled(manifolds.s_curve)
swiss_roll = Sampled(manifolds.swiss_roll)
hyperplane = Sampled(manifolds.hyperplane)
ring = Sampled(manifolds.ring)
grid = Sampled(manifolds.grid)

__all__ = [
    "celeba",
    "cifar10",
    "file",
    "grid",
    "hyperplane",
    "mnist",
    "ring",
    "s_curve",
    "swiss_roll",
    "two_spirals",
]

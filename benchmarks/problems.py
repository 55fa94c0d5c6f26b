"""Random data of known dimension: a family of shapes, and one way of recording it.

`CALIBRATION` served to set the reading's constants. `HELD_OUT` shares no shape with it, and no
flaw but the clean recording and the small sample.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from numpy.random import Generator

Shape = Callable[[Generator, int, int], np.ndarray]  # (rng, rows, dimension) → samples
Flaw = Callable[[Generator, np.ndarray], np.ndarray]

DIMENSIONS = (1, 2, 2, 3, 3, 4, 5, 6, 8, 10)


def _mixed(rng: Generator, x: np.ndarray, size: int) -> np.ndarray:
    return x @ rng.normal(size=(x.shape[1], size)) / np.sqrt(x.shape[1])


def _room(rng: Generator, least: int) -> int:
    """A number of columns in which `least` directions all stay wide."""
    return 2 * least + int(rng.integers(2, 25))


def _rotated(rng: Generator, x: np.ndarray) -> np.ndarray:
    return x @ np.linalg.qr(rng.normal(size=(_room(rng, x.shape[1]), x.shape[1]))).Q.T


def _unit(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / np.sqrt(x.var(0).mean())


def network(rng: Generator, n: int, d: int) -> np.ndarray:
    hidden = np.tanh(
        rng.uniform(0.5, 1.5) * _mixed(rng, rng.normal(size=(n, d)), 48) + rng.normal(size=48) / 2
    )
    return _mixed(rng, hidden, _room(rng, d))


def ellipsoid(rng: Generator, n: int, d: int) -> np.ndarray:
    x = rng.normal(size=(n, d + 1))
    return _rotated(rng, x / np.linalg.norm(x, axis=1, keepdims=True) * rng.uniform(0.5, 1, d + 1))


def flat(rng: Generator, n: int, d: int) -> np.ndarray:
    return _rotated(rng, rng.normal(size=(n, d)) * rng.uniform(0.3, 1, d))


def clusters(rng: Generator, n: int, d: int) -> np.ndarray:
    size, count = _room(rng, d), int(rng.integers(2, 6))
    pieces = [_mixed(rng, rng.normal(size=(n // count, d)), size) for _ in range(count)]
    return np.concatenate([piece + 2 * rng.normal(size=size) for piece in pieces])


def waves(rng: Generator, n: int, d: int) -> np.ndarray:
    size = _room(rng, d)
    phases = rng.uniform(1, 2.5) * _mixed(rng, rng.uniform(-1, 1, (n, d)), size)
    return np.sin(phases + rng.uniform(0, 2 * np.pi, size))


def torus(rng: Generator, n: int, d: int) -> np.ndarray:
    circles = np.exp(2j * np.pi * rng.uniform(size=(n, d))) * rng.uniform(0.6, 1, d)
    return _rotated(rng, np.hstack([circles.real, circles.imag]))


def graph(rng: Generator, n: int, d: int) -> np.ndarray:
    """Of a random polynomial of degree three."""
    z, size = rng.uniform(-1, 1, (n, d)), int(rng.integers(1, d + 4))
    a, b, c = (_mixed(rng, z, size) for _ in range(3))
    return _rotated(rng, np.hstack([z, 1.5 * a * b * (1 + c)]))


def bumps(rng: Generator, n: int, d: int) -> np.ndarray:
    """Sensors that each respond near one point."""
    z, centres = rng.uniform(-1, 1, (n, 1, d)), rng.uniform(-1.2, 1.2, (2 * _room(rng, d), d))
    return np.exp(-((z - centres) ** 2).sum(2) / (rng.uniform(0.4, 1) * d))


def chain(rng: Generator, n: int, d: int) -> np.ndarray:
    """The joints of a chain in the plane."""
    angles = rng.normal(scale=rng.uniform(0.4, 1), size=(n, d))
    ends = (np.exp(1j * angles) * rng.uniform(0.7, 1, d)).cumsum(1)
    return np.hstack([ends.real, ends.imag])


def union(rng: Generator, n: int, d: int) -> np.ndarray:
    """Bowls that pass through each other."""
    size, count = _room(rng, d + 1), int(rng.integers(2, 4))
    charts = rng.uniform(-1, 1, (count, n // count, d))
    bowls = [np.hstack([z, (z**2).sum(1, keepdims=True) / np.sqrt(d)]) for z in charts]
    return np.concatenate([_mixed(rng, bowl, size) for bowl in bowls])


def clean(rng: Generator, x: np.ndarray) -> np.ndarray:
    return x


def few(rng: Generator, x: np.ndarray) -> np.ndarray:
    return rng.permutation(x)[: rng.integers(150, 400)]


def noisy(rng: Generator, x: np.ndarray) -> np.ndarray:
    return _unit(x) + 10 ** rng.uniform(-2, -0.7) * rng.normal(size=x.shape)


def poisson(rng: Generator, x: np.ndarray) -> np.ndarray:
    rates = np.exp(rng.uniform(2.5, 4.5) + _mixed(rng, _unit(x), 60) / 2)
    return rng.poisson(rates).astype(float)


def repeated(rng: Generator, x: np.ndarray) -> np.ndarray:
    rows = np.repeat(rng.permutation(_unit(x))[: len(x) // 4], 4, axis=0)
    return rows + 10 ** rng.uniform(-7, -2) * rng.normal(size=rows.shape)


def rounded(rng: Generator, x: np.ndarray) -> np.ndarray:
    """With uneven noise, to one decimal."""
    return (_unit(x) + rng.uniform(0.01, 0.1, x.shape[1]) * rng.normal(size=x.shape)).round(1)


def binomial(rng: Generator, x: np.ndarray) -> np.ndarray:
    chances = 1 / (1 + np.exp(1 - _mixed(rng, _unit(x), 50)))
    return rng.binomial(rng.integers(100, 500), chances).astype(float)


def proportional(rng: Generator, x: np.ndarray) -> np.ndarray:
    """Positive values, with noise that is a share of each."""
    return np.exp(_unit(x) / 2 + rng.uniform(0.005, 0.05) * rng.normal(size=x.shape))


def resampled(rng: Generator, x: np.ndarray) -> np.ndarray:
    """Drawn with replacement, and measured anew."""
    return _unit(x)[rng.integers(len(x) // 3, size=len(x))] + 1e-3 * rng.normal(size=x.shape)


Families = tuple[tuple[Shape, ...], tuple[Flaw, ...]]
CALIBRATION: Families = (
    (network, ellipsoid, flat, clusters, waves),
    (clean, few, noisy, poisson, repeated),
)
HELD_OUT: Families = (
    (torus, graph, bumps, chain, union),
    (clean, few, rounded, binomial, proportional, resampled),
)


def problems(families: Families, seed: int, rounds: int) -> Iterator[tuple[str, np.ndarray, int]]:
    """Each shape with each flaw, `rounds` times: a name, the samples and their dimension."""
    for number, (turn, shape, flaw) in enumerate(product(range(rounds), *families)):
        rng = np.random.default_rng([seed, number])
        d, n = int(rng.choice(DIMENSIONS)), int(rng.integers(800, 2500))
        yield f"{shape.__name__}_{flaw.__name__}_{turn}", flaw(rng, shape(rng, n, d)), d

"""Sources of labelled tables, from which both a user's file and any amount of new data are drawn.

Each takes a generator and a number of rows.
"""

import numpy as np
import pandas as pd


def frame_of(x, y):
    return pd.DataFrame(x).add_prefix("f").assign(label=np.asarray(y, int))


def discrete(rng, n):
    """Twelve yes/no columns, mostly no. The commonest row is the one exception to the rule."""
    x = rng.random((n, 12)) < 0.08
    return frame_of(x.astype(int), x.any(1) ^ (rng.random(n) < 0.05))


def heavy_tailed(rng, n):
    """The labels are noise in the tails."""
    x = rng.standard_t(1.5, (n, 4))
    return frame_of(x, np.where(np.abs(x).max(1) > 8, rng.integers(2, size=n), x[:, 0] > 0))


def imbalanced(rng, n):
    """A class of 1.5% lies far from the rest, and is scattered."""
    x, rare = rng.normal(size=(n, 4)), rng.random(n) < 0.015
    x[:, 0] += 2 * np.sign(x[:, 0])
    return frame_of(x * np.where(rare, 100, 1)[:, None], np.where(rare, 2, x[:, 0] > 0))


def glitches(rng, n):
    """In 1.5% of the rows, the sensor that tells the class reads nonsense."""
    x, y = rng.normal(size=(n, 4)), rng.integers(2, size=n)
    x[:, 0] = np.where(rng.random(n) < 0.015, rng.uniform(500, 999, n), x[:, 0] + 10 * y - 5)
    return frame_of(x, y)


def grouped(rng, n):
    """Patients with 20 to 60 rows each, which are much alike. A third have the other label."""
    centres = rng.normal(size=(n // 40, 8))
    labels = (centres[:, 0] > 0) ^ (rng.random(len(centres)) < 1 / 3)
    who = np.arange(len(centres)).repeat(rng.integers(20, 61, len(centres)))
    x = centres[who] + 0.1 * rng.normal(size=(len(who), 8))
    return frame_of(x, labels[who]).assign(patient_id=who)


def _noisy(rng, n):
    x = rng.normal(size=(n, 10))
    return frame_of(x, (x[:, 0] > 0) ^ (rng.random(n) < 0.25))


def with_copies(rng, n):
    """Each row is saved from one to nine times."""
    frame = _noisy(rng, n // 5)
    return frame.iloc[
        rng.permutation(np.arange(len(frame)).repeat(rng.integers(1, 10, len(frame))))
    ]


def sorted_by_class(rng, n):
    """Of four classes, the first two are easy and the others overlap."""
    y = np.sort(rng.integers(4, size=n))
    return frame_of(rng.normal(size=(n, 2)) + np.array([[-6, 0], [6, 0], [0, 0], [0, 1]])[y], y)


SOURCES = {
    each.__name__: each
    for each in (
        discrete,
        heavy_tailed,
        imbalanced,
        glitches,
        grouped,
        with_copies,
        sorted_by_class,
    )
}


def error_on_new_data(source, run, rng, rows=200_000):
    new = SOURCES[source](rng, rows)
    return float((np.array(run.class_names, int)[run.predict(new)] != new.label).mean())

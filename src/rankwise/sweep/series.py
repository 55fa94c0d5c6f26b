"""Several sweeps that one command runs into one folder, as an experiment does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from rankwise.settings.run import RunSettings


@dataclass
class Series:
    varied: Sequence[str]
    """The keys that differ between its sweeps. Each is in the names of the jobs' folders."""
    unreported: dict[Path, RunSettings] = field(default_factory=dict)
    """Each folder that has runs, with one of its jobs. The command reports on it at the end."""


CURRENT: ContextVar[Series | None] = ContextVar("series", default=None)
"""Hydra stands between the command and its sweeps, and passes on only the config."""


@contextmanager
def in_series(varied: Sequence[str]) -> Iterator[Series]:
    token = CURRENT.set(series := Series(varied))
    try:
        yield series
    finally:
        CURRENT.reset(token)

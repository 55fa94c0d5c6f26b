"""How far the jobs in a folder are, and how long the rest will take."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from rankwise.report.finding import MEASURED, UNDER_WAY, FoundRuns
from rankwise.report.runs import RunRow

STOPPED = ("not started", "interrupted", "killed")
"""The states of a job that its command has left undone."""
ORDER = (*MEASURED, *UNDER_WAY, *STOPPED, "failed", "unreadable")


@dataclass(frozen=True)
class Progress:
    """The states of a folder's jobs, and the work that is left."""

    states: dict[str, int]
    """How many jobs have each status."""
    under_way: bool
    """Whether a job runs or waits, or a command is still at work."""
    training_left: float = 0.0
    """The training of the running and waiting jobs that is still to do, where a job has 1."""
    steps: tuple[int, int] | None = None
    """For a single run, the steps that it has taken and that it plans."""

    @property
    def total(self) -> int:
        """The number of jobs."""
        return sum(self.states.values())

    def count(self, *states: str) -> int:
        """The number of jobs that have any of these states."""
        return sum(self.states.get(state, 0) for state in states)

    @property
    def is_stopped(self) -> bool:
        """Whether jobs were left undone, and nothing is at work on them."""
        return not self.under_way and self.count(*STOPPED) > 0


def progress_of(found: FoundRuns) -> Progress:
    """Count the jobs by state, and add up the training that they have left."""
    counts = found.counts()
    left = sum(1 - _trained(run) for run in found.runs if run.status in UNDER_WAY)
    alone = found.runs[0] if counts.total() == len(found.runs) == 1 else None
    return Progress(
        {state: counts[state] for state in ORDER if counts[state]},
        found.has_live_command or any(counts[state] for state in UNDER_WAY),
        left + sum(count for state, count in found.unplanned.values() if state == "waiting"),
        (max(alone.step, 0), alone.planned_steps) if alone and alone.planned_steps else None,
    )


def _trained(run: RunRow) -> float:
    """The share of its steps that a running or waiting job has taken."""
    share = min(max(run.step, 0) / run.planned_steps, 1) if run.planned_steps else 0.0
    return 0.0 if run.status == "waiting" and share == 1 else share  # it waits to train longer


@dataclass(frozen=True)
class TimeLeft:
    """An estimate of how long the running and waiting jobs still need."""

    seconds: float
    only_training: bool
    """No job has ended yet, so the time that measuring takes is unknown and left out."""


class Forecast:
    """Estimates the time left from how the progress has changed so far.

    A stack trains many jobs at once and then measures them in turn, so neither the steps nor the
    ended jobs alone pass evenly. The time that has passed is therefore fitted, by non-negative
    least squares, as a start-up time, a cost for a job's training and a cost for ending a job.
    """

    def __init__(self) -> None:
        self._seen: deque[tuple[float, float, float]] = deque(maxlen=1000)
        """The time, the training left and the jobs left, whenever either of those changed."""

    def update(self, progress: Progress, now: float) -> TimeLeft | None:
        """Note the `progress` at the time `now`, and return the time left, if it can be told."""
        left = (progress.training_left, progress.count(*UNDER_WAY))
        if self._seen and not 0 < left[1] <= self._seen[-1][2]:  # other work has begun
            self._seen.clear()
        if not self._seen or left != self._seen[-1][1:]:
            self._seen.append((now, *left))
        if len(self._seen) < 3:
            return None
        first, *later = np.array(self._seen)
        seconds, done = np.array(later)[:, 0] - first[0], first[1:] - np.array(later)[:, 1:]
        start_up = np.full(len(done), float(len(done) > done.any(axis=0).sum()))
        costs = nnls(np.column_stack([done, start_up]), seconds)[0][:2]
        remaining = float(costs @ left) - (now - self._seen[-1][0])
        return TimeLeft(remaining, not done[-1, 1]) if remaining > 0 else None

"""Training curves, and the check that every term of the loss is finite."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from rankwise.errors import TrainingFailed
from rankwise.record.folder import Row


class History:
    """A run's training curves. Each row holds the mean of every term since the row before.

    Terms stay on their device until `check`, so that a step does not wait for a GPU.
    """

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._window: dict[str, list[float]] = {}
        self.unchecked: list[tuple[int, str, Tensor]] = []

    def add(self, step: int, terms: dict[str, Tensor]) -> None:
        """Queue the loss's terms of one update, without reading them from their device."""
        self.unchecked += [(step, name, value.detach()) for name, value in terms.items()]

    def extend(self, steps: Sequence[int], names: Sequence[str], values: Sequence[float]) -> None:
        """Add terms to the next row's means, or raise `RunFailed` for the first non-finite one."""
        for step, name, value in zip(steps, names, values, strict=True):
            if not math.isfinite(value):
                when = f"at step {step}" if step > 0 else "before step 1"
                raise TrainingFailed(f"The term `{name}` became {value} {when}.")
            self._window.setdefault(name, []).append(value)

    def note(self, values: Row) -> None:
        """Put the finite `values` into the next row as they are, in place of means."""
        self._window |= {name: [value] for name, value in values.items() if math.isfinite(value)}

    def take_unchecked(self) -> tuple[Sequence[int], Sequence[str], Tensor]:
        """Empty the queue of terms, and return their steps, their names and their values."""
        steps, names, values = zip(*self.unchecked, strict=True) if self.unchecked else ((), (), ())
        self.unchecked = []
        return steps, names, torch.stack(values) if values else torch.empty(0)

    def check(self) -> None:
        """Read the queued terms into the next row's means, and raise if one is not finite."""
        steps, names, values = self.take_unchecked()
        self.extend(steps, names, values.tolist())

    def close_window(self) -> Row:
        """Return each term's mean since the last call, and start new means.

        Raises `RunFailed` if a queued term is not finite.
        """
        self.check()
        means = {name: fmean(values) for name, values in self._window.items()}
        self._window = {}
        return means

    def state_dict(self) -> dict[str, Any]:
        """Check the queued terms, and return the rows and the next row's terms for a checkpoint."""
        self.check()
        return {"rows": self.rows, "window": self._window}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the rows and the pending terms from a checkpoint."""
        self.rows, self._window = state["rows"], state["window"]

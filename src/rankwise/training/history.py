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
    """Each row holds the mean of every term since the row before.

    Terms stay on their device until `check`, so that a step does not wait for a GPU.
    """

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._window: dict[str, list[float]] = {}
        self.unchecked: list[tuple[int, str, Tensor]] = []

    def add(self, step: int, terms: dict[str, Tensor]) -> None:
        self.unchecked += [(step, name, value.detach()) for name, value in terms.items()]

    def extend(self, steps: Sequence[int], names: Sequence[str], values: Sequence[float]) -> None:
        """Raise for the first term that is not finite; later ones only inherit from it."""
        for step, name, value in zip(steps, names, values, strict=True):
            if not math.isfinite(value):
                when = f"at step {step}" if step > 0 else "before step 1"
                raise TrainingFailed(f"The term `{name}` became {value} {when}.")
            self._window.setdefault(name, []).append(value)

    def note(self, values: Row) -> None:
        """The next row takes the latest of these as it is."""
        self._window |= {name: [value] for name, value in values.items() if math.isfinite(value)}

    def take_unchecked(self) -> tuple[Sequence[int], Sequence[str], Tensor]:
        """The terms added since the last call, with their values stacked."""
        steps, names, values = zip(*self.unchecked, strict=True) if self.unchecked else ((), (), ())
        self.unchecked = []
        return steps, names, torch.stack(values) if values else torch.empty(0)

    def check(self) -> None:
        steps, names, values = self.take_unchecked()
        self.extend(steps, names, values.tolist())

    def close_window(self) -> Row:
        """The means since the last call."""
        self.check()
        means = {name: fmean(values) for name, values in self._window.items()}
        self._window = {}
        return means

    def state_dict(self) -> dict[str, Any]:
        self.check()
        return {"rows": self.rows, "window": self._window}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._window = state["rows"], state["window"]

"""A progress bar in the algorithm's own steps; plain lines where the output is a log file."""

import sys
from typing import Any

import pytorch_lightning as pl
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from rankwise.training.algorithm import Algorithm

PLAIN_LINES, SWEEP_LINES = 10, 4


class StepProgress(pl.Callback):
    """Shows the step and the latest losses on standard error, as a bar or as plain lines."""

    def __init__(self, algorithm: Algorithm, label: str | None = None) -> None:
        """Use lines if there is a `label`: the jobs of a sweep may share the terminal."""
        self.algorithm, self.prefix = algorithm, f"{label}: " if label else ""
        self.lines = SWEEP_LINES if label else PLAIN_LINES
        self.printed = self._lines_due()
        console = Console(stderr=True)
        self.live = console.is_terminal and not label
        self.bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[latest]}"),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not self.live,
        )
        self.task = self.bar.add_task("starting", total=None, latest="")

    def _lines_due(self) -> int:
        """How many plain lines of progress should have been printed by the current step."""
        algorithm = self.algorithm
        done, total = (
            algorithm.lead_in + n * (algorithm.step_cost if n > 0 else 1)
            for n in (algorithm.step, algorithm.steps)
        )
        return done * self.lines // total

    def on_train_start(self, *_: Any) -> None:
        """Start drawing the bar."""
        self.bar.start()

    def show(self) -> None:
        """Update the bar to the current step, or print a plain line if one is due."""
        algorithm, step = self.algorithm, self.algorithm.step
        if step <= 0 < algorithm.lead_in:
            phase, done, total = "warming up", step + algorithm.lead_in, algorithm.lead_in
        else:
            phase, done, total = "training", step, algorithm.steps
        if not self.live:
            if self._lines_due() <= self.printed:
                return
            self.printed = self._lines_due()
        row = algorithm.history.rows[-1] if algorithm.history.rows else {}
        latest = "  ".join(f"{name} {row[name]:.3g}" for name in algorithm.shown if name in row)
        if self.live:
            self.bar.update(
                self.task, description=phase, completed=done, total=total, latest=latest
            )
        else:
            where = f"{'step' if step > 0 else phase} {done}/{total}"
            print(f"{self.prefix}{where}  {latest}".rstrip(), file=sys.stderr, flush=True)

    def on_train_end(self, *_: Any) -> None:
        """Show the last step, and remove the bar."""
        self.show()
        self.on_exception()

    def on_exception(self, *_: Any) -> None:
        """Remove the bar from the terminal."""
        if self.live:
            self.bar.stop()

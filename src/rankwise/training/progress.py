"""A progress bar in the algorithm's own steps; plain lines where the output is a log file."""

import sys
from typing import Any

import pytorch_lightning as pl
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from rankwise.training.stepped import SteppedModule

PLAIN_LINES, SWEEP_LINES = 10, 4


class StepProgress(pl.Callback):
    def __init__(self, module: SteppedModule, label: str | None = None) -> None:
        """A job of a sweep has a `label`, and prints lines: several may share the terminal."""
        self.module, self.prefix = module, f"{label}: " if label else ""
        self.lines = SWEEP_LINES if label else PLAIN_LINES
        self.printed = max(module.step, 0) * self.lines // module.steps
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

    def on_train_start(self, *_: Any) -> None:
        self.bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        module, step = self.module, self.module.step
        if step < 0:
            phase, done, total = "warming up", step + module.lead_in, module.lead_in
        else:
            phase, done, total = "training", step, module.steps
        if not self.live:
            if step * self.lines // module.steps <= self.printed:
                return
            self.printed = step * self.lines // module.steps
        row = module.history.rows[-1] if module.history.rows else {}
        latest = "  ".join(f"{name} {row[name]:.3g}" for name in module.shown if name in row)
        if self.live:
            self.bar.update(
                self.task, description=phase, completed=done, total=total, latest=latest
            )
        else:
            print(
                f"{self.prefix}step {done}/{total}  {latest}".rstrip(), file=sys.stderr, flush=True
            )

    def on_train_end(self, *_: Any) -> None:
        if self.live:
            self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()

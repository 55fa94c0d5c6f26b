"""A measurement that is done in pieces, so that it shows its progress and survives a kill."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from rankwise.attacks.modules import batch_size
from rankwise.data.splits import Split
from rankwise.record.journal import Journal, Piece
from rankwise.settings.run import RunSettings

LINE_SECONDS, LINES = 15, 10
"""In place of a bar, a line is printed at most this often, and at most so many times."""


@dataclass(frozen=True)
class LongWork:
    """Where a measurement keeps its finished pieces, and how it shows its progress."""

    journal: Journal = field(default_factory=Journal)
    shown: bool = False
    label: str = ""
    """The name of a sweep's job. Jobs share the terminal, so they print lines and draw no bar."""

    @classmethod
    def of(cls, run: RunSettings, journal: Journal) -> "LongWork":
        """Create a run's `LongWork`, with this `journal` and the progress that it asks for."""
        label = f"{Path(run.out).name}: " if run.sweep else ""
        return cls(journal, run.trainer.enable_progress_bar is not False, label)

    @contextmanager
    def progress(self, task: str, total: int) -> Iterator[Callable[[int], None]]:
        """Show the progress of a `task` of `total` samples, and yield the call that advances it.

        It draws a bar on a terminal, and otherwise prints a few lines, on standard error. Unless
        `shown`, it shows nothing.
        """
        if self.shown and not self.label and (console := Console(stderr=True)).is_terminal:
            columns = TextColumn(task), BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn()
            with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
                number = bar.add_task(task, total=total)
                yield lambda count: bar.advance(number, count)
            return
        done, printed, printed_at = 0, 0, time.monotonic()

        def advance(count: int) -> None:
            """Count `count` more samples, and print a line if one is due."""
            nonlocal done, printed, printed_at
            done += count
            due = time.monotonic() - printed_at >= LINE_SECONDS and done * LINES // total > printed
            if self.shown and due:
                print(f"{self.label}{task} {done}/{total}", file=sys.stderr, flush=True)
                printed, printed_at = done * LINES // total, time.monotonic()

        yield advance

    def in_batches(
        self,
        task: str,
        data: Split,
        stream: torch.Generator,
        compute: Callable[[Split, slice], Piece],
        keep: Callable[[Piece], None],
    ) -> None:
        """Call `compute` on each batch of `data` and its rows, and pass each result to `keep`.

        It shows its progress, and saves each result in the journal. A batch that the journal holds
        is not computed again, and `stream` is left as if it were.
        """
        size = batch_size(data.x)
        with self.progress(task, len(data)) as advance:
            for start in range(0, len(data), size):
                name, rows = f"{task} {start}", slice(start, min(start + size, len(data)))
                if piece := self.journal.take(name):
                    stream.set_state(torch.tensor(piece["stream"]))
                else:
                    piece = compute(data[rows].in_memory(), rows)
                    self.journal.add(name, piece | {"stream": stream.get_state().numpy()})
                keep(piece)
                advance(rows.stop - start)

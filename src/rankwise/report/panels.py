"""What a view of runs is made of. The page and W&B both draw these, and know no model family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rankwise.estimates import Estimate
from rankwise.report.runs import RunRow

Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    caption: str = ""
    """It goes into the LaTeX export too, so it has to stand on its own."""


@dataclass(frozen=True)
class Plot:
    title: str
    figure: dict[str, Any]
    """Plotly's `data` and `layout` as plain containers, which are far quicker than its classes."""
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    title: str
    png: str
    """In base 64."""
    caption: str = ""


Panel = Table | Plot | Picture


@dataclass(frozen=True)
class Answer:
    lines: list[str] = field(default_factory=list)
    """Headlines. An indented line is evidence for the one above it."""
    table: Table | None = None
    runs: list[RunRow] | None = None
    """The runs that the answer rests on, if not all."""


@dataclass(frozen=True, eq=False)
class View:
    """How one family of models is shown. `keys` are the settings that differ between `runs`."""

    shown: Mapping[str, str]
    """The metrics that tables show, and their headings."""
    curve: str
    """The column of `metrics.csv` that is drawn first."""
    answer: Callable[[Sequence[RunRow], Sequence[str]], Answer]
    panels: Callable[[Sequence[RunRow], Sequence[str]], list[Panel]]
    run_panels: Callable[[RunRow, Mapping[str, Any]], list[Panel]]
    """For one run, from its `preview.json`."""
    caption: Callable[[Sequence[RunRow]], str]
    """What a reader of a table of these runs must know, such as the threat model."""
    extra_table: Callable[[Sequence[RunRow], Sequence[str]], Table | None] = lambda *_: None
    """One that a sweep prints after its own."""
    summarised: bool = True
    """Whether the review adds a table of `shown` over seeds."""

"""What a view of runs is made of. The page and W&B both draw these, and know no model family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from rankwise.estimates import Estimate

if TYPE_CHECKING:
    from rankwise.report.runs import RunRow
    from rankwise.report.survey import Survey

Runs = Sequence["RunRow"]
Keys = Sequence[str]
"""The settings that differ between some runs."""


@dataclass(frozen=True)
class Spelled:
    """A number that is shown as `text`, and is sorted and exported by its value."""

    value: float
    text: str


Cell = str | int | float | Estimate | Spelled | None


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
    runs: list["RunRow"] | None = None
    """The runs that the answer rests on, if not all."""


@dataclass(frozen=True, eq=False)
class View:
    """How one family of models is shown. The defaults are for a family that is not known."""

    kind: str = ""
    """Runs of one kind are reviewed together, by the first one's view."""
    shown: Mapping[str, str] = field(default_factory=dict)
    """The metrics that tables show, and their headings."""
    curve: str = ""
    """The column of `metrics.csv` that is drawn first."""
    lines: Callable[[Mapping[str, Any]], list[str]] = lambda _: []
    """What ends a run, from its metrics. The first line is the answer, and the rest is evidence."""
    answer: Callable[[Runs, Keys], Answer] = lambda *_: Answer()
    panels: Callable[[Runs, Keys], list[Panel]] = lambda *_: []
    run_panels: Callable[["RunRow", Mapping[str, Any]], list[Panel]] = lambda *_: []
    """For one run, from its `RunRow.preview`."""
    caption: Callable[[Runs], str] = lambda _: ""
    """What a reader of a table of these runs must know, such as the threat model."""
    finding: Callable[[Runs, Keys], Answer] = lambda *_: Answer()
    evidence: Callable[[Runs, Keys], list[Panel]] = lambda *_: []
    """These two are the family's own part of an `answer` and `panels` that it shares."""
    conclude: Callable[[Runs, Keys, "Survey"], list[str]] = lambda *_: []
    """What a sweep prints after its table. It may also write into the sweep's folder."""
    judged: Callable[[Runs, Keys], Runs] = lambda runs, _: runs
    """Those of an experiment's runs by which its claims are judged."""
    legend: str = ""
    """What the page adds to `lines`, for a reader who has not seen the manual."""
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The values that metrics can take, by a pattern for their names. Intervals are cut there."""
    outwards: Mapping[str, Callable[[float], float]] = field(default_factory=dict)
    """How to round each metric that is a proved limit, so that the shown figure holds too."""
    optional: tuple[str, ...] = ()
    """The metrics whose null means that there is none. Any other null is an infinite value."""
    summarised: bool = True
    """Whether the review adds a table of `shown` over seeds."""

    def summary(self, metrics: Mapping[str, Any], warnings: Sequence[str]) -> list[str]:
        return self.lines(metrics) + [f"Warning: {text}" for text in warnings]


Views = Mapping[str, View]
"""By `model.family`."""

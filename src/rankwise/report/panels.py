"""Tables, plots and pictures. The page, the files and W&B draw these, and know no model."""

from collections.abc import Sequence
from dataclasses import dataclass

from rankwise.estimates import Estimate
from rankwise.report.plots import Axis, Mark


@dataclass(frozen=True)
class Spelled:
    """A number that is shown as `text`, and is sorted and exported by its value."""

    value: float
    text: str


@dataclass(frozen=True)
class Bracketed(Estimate):
    """An error rate whose interval is a pair of proved limits, which are shown rounded outwards."""


Cell = str | int | float | Estimate | Spelled | None


@dataclass(frozen=True)
class Table:
    """A table of results in a report."""

    title: str
    columns: list[str]
    rows: list[list[Cell]]
    caption: str = ""
    """It goes into the LaTeX export too, so it has to stand on its own."""
    holds_records: bool = False
    """It shows real rows, so it gets no file in `tables/`, which would outlast `show_data`."""
    row_captions: Sequence[str] = ()
    """The caption of each row on its own, from which that of a filtered table is made."""


@dataclass(frozen=True)
class Plot:
    """A plot as plain data: its marks, in the order in which they are drawn, and its axes."""

    title: str
    marks: Sequence[Mark]
    x: Axis
    y: Axis
    caption: str = ""
    z: Axis | None = None
    """The third axis of a cloud in space."""
    same_scale: bool = False
    """Whether a unit is as long on both axes, which must then have limits."""


@dataclass(frozen=True)
class Picture:
    """A PNG image in a report."""

    title: str
    png: str
    """In base 64."""
    caption: str = ""


Panel = Table | Plot | Picture
Sheet = Sequence[Sequence[Plot | Picture]]
"""The rows of plots or pictures that make one file in a run's `figures/`."""

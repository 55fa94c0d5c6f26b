"""Tables, plots and pictures. The page and W&B both draw these, and know no model family."""

from dataclasses import dataclass
from typing import Any

from rankwise.estimates import Estimate


@dataclass(frozen=True)
class Spelled:
    """A number that is shown as `text`, and is sorted and exported by its value."""

    value: float
    text: str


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


@dataclass(frozen=True)
class Plot:
    """An interactive plot in a report."""

    title: str
    figure: dict[str, Any]
    """Plotly's `data` and `layout` as plain containers, which are far quicker than its classes."""
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    """A PNG image in a report."""

    title: str
    png: str
    """In base 64."""
    caption: str = ""


Panel = Table | Plot | Picture

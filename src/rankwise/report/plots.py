"""What a plot is made of, as plain data: its axes, and the marks that are drawn on them.

`report.interactive` draws them for the page and W&B, and `report.figures` for PDF and PNG files.
Every name and title is plain text, which neither of them reads as markup.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rankwise.estimates import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes repeat
# the distinction for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MORE_COLOURS = ("#332288", "#999933", "#882255", "#44AA99", "#AA4499", "#117733", "#CC6677")
"""Paul Tol's, for the next series. Shaded areas have no markers or dashes to tell them apart."""
DASHES = ("solid", "dash", "dot", "dashdot")
GREY = "#777777"
INTERVAL = "95% interval"
"""The legend's entry for error bars."""
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    """One axis of a plot. Its limits and ticks follow from the marks, unless they are given."""

    title: str
    limits: Sequence[float] | None = None
    ticks: Mapping[float, str] | None = None
    """The text of each tick, by its position."""
    log: bool = False
    percent: bool = False
    from_zero: bool = False


@dataclass(frozen=True)
class Series:
    """Values `y` against `x`. An `Estimate` gets an error bar, and None leaves a gap."""

    name: str
    """Its entry in the legend, if it is not empty."""
    number: int
    """It chooses the colour, marker and dashes."""
    x: Sequence[float]
    y: Sequence[Estimate | float | None]
    style: Literal["curve", "line", "steps", "points", "cloud", "bars", "level"] = "curve"
    """A curve is a line with points, a cloud has small points, and a level is a grey guide."""
    z: Sequence[float] | None = None
    """A cloud's third coordinate."""
    notes: Sequence[str] | None = None
    """A text for each point, which the page shows under the pointer."""

    @property
    def values(self) -> list[float | None]:
        """The values of `y`, without their intervals."""
        return [each.value if isinstance(each, Estimate) else each for each in self.y]

    @property
    def error_bars(self) -> list[list[float]] | None:
        """How far each interval reaches below its value, and above it. None if there are none."""
        reaches = [
            [abs(end - each.value) for end in each.interval]
            if isinstance(each, Estimate) and each.interval
            else [0.0, 0.0]
            for each in self.y
        ]
        drawn = self.style != "level" and any(map(any, reaches))
        return [list(side) for side in zip(*reaches, strict=True)] if drawn else None


@dataclass(frozen=True)
class Band:
    """The shaded range from `low` to `high`, in the colour of the series with its `number`."""

    name: str
    """What the range means. Bands of one name share an entry in the legend."""
    number: int
    x: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]


@dataclass(frozen=True)
class Cells:
    """Counts on an even grid with the edges `x` and `y`. Darker is more, and 0 is blank."""

    name: str
    number: int
    x: Sequence[float]
    y: Sequence[float]
    counts: Sequence[Sequence[int]]
    """A list for each step along `y`."""
    most: int
    opacity: tuple[float, float]
    """That of a count of 0, and of `most`."""


@dataclass(frozen=True)
class Region:
    """The shaded part of the plane where `values`, on an even square grid, exceed 0."""

    number: int
    limits: Sequence[Sequence[float]]
    """The grid's ends along x, and along y."""
    values: Sequence[Sequence[float]]


Mark = Series | Band | Cells | Region


def colour(number: int) -> str:
    """The colour of the `number`-th series."""
    colours = COLOURS + MORE_COLOURS
    return colours[number % len(colours)]


def dashes(number: int) -> int:
    """Which of `DASHES` the `number`-th series has. They change when `COLOURS` run out."""
    return number // len(COLOURS) % len(DASHES)


def band_colours(marks: Iterable[Mark]) -> dict[str, str]:
    """The colour of each band's entry in the legend, by name: grey if it stands for several."""
    found: dict[str, str] = {}
    for band in (mark for mark in marks if isinstance(mark, Band)):
        own = colour(band.number)
        found[band.name] = own if found.get(band.name, own) == own else GREY
    return found


def side_by_side(marks: Sequence[Mark], x: Axis) -> list[Series]:
    """The series that are shifted apart along `x`, so that their bars do not hide each other.

    None are shifted beside a band, which stays at its own x, or on a logarithmic axis.
    """
    if x.log or any(isinstance(mark, Band) for mark in marks):
        return []
    return [m for m in marks if isinstance(m, Series) and (m.style == "bars" or m.error_bars)]


def cloud(
    name: str, number: int, points: Iterable[Sequence[float]], notes: Sequence[str] | None = None
) -> Series:
    """A scatter of points with two or three coordinates."""
    x, y, *z = [list(each) for each in zip(*points, strict=True)] or [[], []]
    return Series(name, number, x, y, "cloud", z[0] if z else None, notes)


def named_axis(title: str, names: Sequence[str]) -> Axis:
    """An axis with these names at 0, 1, 2 and so on."""
    return Axis(title, (-0.6, len(names) - 0.4), dict(enumerate(names)))


def count_axis(title: str, most: int) -> Axis:
    """An axis with a few ticks at whole numbers from 1 to `most`."""
    return Axis(title, ticks={k: str(k) for k in range(1, most + 1, most // 9 + 1)})


def log_axis(title: str, values: Iterable[float]) -> Axis:
    """A logarithmic axis with a few round ticks among these `values`."""
    shown = [value for value in values if 0 < value < math.inf] or [1.0]
    low, high = min(shown), max(shown)
    first, last = math.floor(math.log10(low)), math.floor(math.log10(high))
    is_wide = high > 300 * low
    powers = range(last, first - 1, -((last - first) // 6 + 1))
    choices = (
        sorted(v for k in powers for f in factors if low <= (v := float(f"{f}e{k}")) <= high)
        for factors in ([(1,)] if is_wide else [(1, 2, 5), (1, 1.5, 2, 3, 4, 6, 8)])
    )
    ticks = next((each for each in choices if len(each) > 1), [low, high])
    return Axis(title, ticks={tick: tick_text(tick, is_wide) for tick in ticks}, log=True)


def tick_text(value: float, as_power: bool = False) -> str:
    """A positive number as a tick's short text, such as "0.05", "2×10⁴" or "10⁻⁶"."""
    factor, power = f"{value:.2e}".split("e")
    if value == 1 or (-3 <= int(power) < 4 and not as_power):
        return f"{float(f'{value:.3g}') if value < 1000 else round(value):g}"
    return f"{float(factor):g}×10{str(int(power)).translate(RAISED)}".removeprefix("1×")

"""Plots and pictures as PDF and PNG files, drawn by Matplotlib without pyplot or a display."""

import base64
import io
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from matplotlib import style, ticker
from matplotlib.artist import Artist
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image

from rankwise.report import plots
from rankwise.report.lettering import FONT, drawable, fitted, text_width
from rankwise.report.panels import Picture, Plot, Sheet
from rankwise.report.plots import Axis, Band, Cells, Mark, Region, Series

COLUMN = 234
"""The width of a column in a two-column paper, in points: 3.25 inches."""
WIDEST = 720
AXIS_ROOM = 45
"""About what an axis's ticks and title take, in points."""
TITLE, SMALL = 8, 7
"""The font sizes of titles, and of ticks and legends."""
CREATOR = "rankwise"
MARKERS = "osD^XPv*"
LINES = ("solid", "dashed", "dotted", "dashdot")
STYLE = {
    "font.family": [FONT],
    "font.size": TITLE,
    "axes.titlesize": TITLE,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "text.parse_math": False,  # a user's dollar signs stay what they are
    "pdf.fonttype": 42,  # TrueType, since publishers refuse the default, Type 3
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "grid.color": "0.9",
    "lines.linewidth": 1,
}


def write_pdf(file: BinaryIO, panel: Plot | Picture) -> None:
    """Write a plot or picture as a PDF of a column's width. Its title is left to the caption."""
    with style.context(["default", STYLE]):  # whatever the user's matplotlibrc says
        metadata = {"Title": panel.title, "Creator": CREATOR, "CreationDate": None}
        draw([[panel]], titled=False).savefig(file, format="pdf", metadata=metadata)


def is_pdf_export(path: Path) -> bool:
    """Whether a file is a PDF that rankwise wrote, and so may be replaced."""
    return f"/Creator ({CREATOR})".encode() in path.read_bytes()


def write_png(file: BinaryIO, sheet: Sheet) -> None:
    """Write rows of plots or pictures as one PNG, each under its title."""
    with style.context(["default", STYLE]):
        draw(sheet).savefig(file, format="png", dpi=180)


def draw(sheet: Sheet, titled: bool = True) -> Figure:
    """Draw rows of plots or pictures over one legend. The figure grows until that is whole."""
    columns = max(map(len, sheet))
    width = min(COLUMN, WIDEST / columns)
    figure = Figure(layout="constrained")
    grid = figure.add_gridspec(len(sheet), columns)
    legend: dict[str, Artist] = {}
    heights = []
    for i, row in enumerate(sheet):
        for j, panel in enumerate(row):
            solid = isinstance(panel, Plot) and panel.z
            axes = figure.add_subplot(grid[i, j], projection="3d" if solid else None)
            title = fitted(panel.title * titled, width - AXIS_ROOM, TITLE)
            if isinstance(panel, Picture):
                height = _picture(axes, panel, width)
            else:
                legend |= _marks(axes, panel)
                height = _frame(axes, panel, width)
            axes.set_title(title)
            heights.append(height + TITLE * (1.2 * len(title.splitlines()) + bool(title)))
    height = max(heights) * len(sheet) + _legend(figure, legend, width * columns)
    figure.set_size_inches(width * columns / 72, height / 72)
    return figure


def _picture(axes: Any, picture: Picture, width: float) -> float:
    """Draw a picture with its own pixels, and return the height in points that it needs."""
    image = Image.open(io.BytesIO(base64.b64decode(picture.png))).convert("RGB")
    axes.imshow(image, interpolation="none")
    axes.set_axis_off()
    return width * image.height / image.width


def _marks(axes: Any, plot: Plot) -> dict[str, Artist]:
    """Draw a plot's marks, and return the legend's entries by name."""
    shifted = plots.side_by_side(plot.marks, plot.x)
    places = sorted({x for series in shifted for x in series.x})
    gap = min((b - a for a, b in pairwise(places)), default=0)
    legend: dict[str, Artist] = {}
    for mark in plot.marks:
        if not isinstance(mark, Series):
            _area(axes, mark)
            if isinstance(mark, Cells):
                legend[mark.name] = Patch(color=plots.colour(mark.number), alpha=0.7, linewidth=0)
            continue
        step = (0.8 if mark.style == "bars" else 0.4 * gap) / max(len(shifted), 1)
        shift = step * (shifted.index(mark) - (len(shifted) - 1) / 2) if mark in shifted else 0
        legend[mark.name] = _series(axes, mark, shift, step, len(plot.marks) == 1)
    for name, colour in plots.band_colours(plot.marks).items():
        legend[name] = Patch(facecolor=(colour, 0.2), edgecolor=(colour, 0.4), linewidth=0.5)
    if any(isinstance(mark, Series) and mark.error_bars for mark in plot.marks):
        legend[plots.INTERVAL] = Line2D([], [], color=plots.GREY, marker="|", ms=8, linestyle="")
    return {name: entry for name, entry in legend.items() if name}


def _series(axes: Any, series: Series, shift: float, step: float, is_alone: bool) -> Artist:
    """Draw a series, moved along x by `shift`, and return its entry. A bar is `step` wide."""
    x, y = np.array(series.x, float) + shift, np.array(series.values, float)
    colour, kind = plots.colour(series.number), series.style
    if kind == "bars":
        axes.bar(x, y, step, color=colour)
        return Patch(color=colour, linewidth=0)
    if kind == "level":
        return axes.plot(x, y, color=plots.GREY, linestyle="dotted")[0]
    if bars := series.error_bars:
        axes.errorbar(x, y, bars, fmt="none", color=colour, elinewidth=0.6)
    marker = MARKERS[0 if is_alone else series.number % len(MARKERS)]
    looks = {
        "color": colour,
        "marker": "" if kind in ("line", "steps") else marker,
        "linestyle": "" if kind in ("points", "cloud") else LINES[plots.dashes(series.number)],
        "markeredgewidth": 0,
    }
    axes.plot(
        *(x, y, *([np.array(series.z, float)] if series.z else [])),
        drawstyle="steps-mid" if kind == "steps" else "default",
        **({"markersize": 2.2, "alpha": 0.8} if kind == "cloud" else {"markersize": 4}) | looks,
    )
    return Line2D([], [], markersize=4, **looks)  # type: ignore[arg-type]


def _area(axes: Any, mark: Mark) -> None:
    """Draw a band, a grid of counts or a region."""
    colour = plots.colour(mark.number)
    if isinstance(mark, Band):
        looks = {"facecolor": (colour, 0.14), "edgecolor": (colour, 0.35), "linewidth": 0.5}
        axes.fill_between(mark.x, mark.low, mark.high, **looks)
    elif isinstance(mark, Cells):
        counts = np.array(mark.counts)
        pixels = np.full((*counts.shape, 4), to_rgba(colour))
        pixels[..., 3] = np.interp(counts, (0, mark.most), mark.opacity) * (counts > 0)
        extent = mark.x[0], mark.x[-1], mark.y[0], mark.y[-1]
        axes.imshow(pixels, extent=extent, origin="lower", aspect="auto", interpolation="none")
    elif isinstance(mark, Region) and (values := np.array(mark.values)).max() > 0:
        x, y = (np.linspace(low, high, len(values)) for low, high in mark.limits)
        axes.contourf(x, y, values, [0, values.max() + 1], colors=[colour], alpha=0.16)
        if values.min() < 0:
            axes.contour(x, y, values, [0], colors=[plots.GREY], linewidths=0.5)


def _frame(axes: Any, plot: Plot, width: float) -> float:
    """Set up a plot's axes for a figure of this `width`, and return its height, in points."""
    inner = width - AXIS_ROOM
    height = 0.68 * inner
    if plot.same_scale and plot.x.limits and plot.y.limits:
        axes.set_aspect("equal")
        height = inner * min(np.ptp(plot.y.limits) / np.ptp(plot.x.limits), 1.2)
    if plot.z:
        axes.view_init(elev=12, azim=-70)
        axes.set_box_aspect(None, zoom=0.95)
        axes.tick_params(pad=-2)
        height = 0.85 * inner
    else:
        axes.grid(not plot.x.limits or bool(plot.x.ticks), axis="y")
        axes.set_axisbelow(True)
    for letter, axis, room in (("x", plot.x, inner), ("y", plot.y, height), ("z", plot.z, height)):
        if axis:
            _axis(axes, letter, axis, max(room, inner / 2), 3 if plot.z else 6)
    title = 1.2 * TITLE * len(axes.get_xlabel().splitlines())
    return max(height, inner / 2) + title + _uncrowd(axes, plot.x, inner) + 16


def _axis(axes: Any, letter: str, axis: Axis, room: float, steps: int) -> None:
    """Set up the x, y or z axis, which is `room` points long, with about so many tick `steps`."""
    drawn = getattr(axes, f"{letter}axis")
    if axis.log:
        axes.set(**{f"{letter}scale": "log"})
        drawn.set_minor_locator(ticker.NullLocator())
    drawn.set_label_text(fitted(axis.title, room, TITLE))
    drawn.labelpad = -4 if axes.name == "3d" else 3
    if axis.ticks:
        drawn.set_major_locator(ticker.FixedLocator(list(axis.ticks)))
        drawn.set_major_formatter(ticker.FixedFormatter(list(map(drawable, axis.ticks.values()))))
    else:
        drawn.set_major_locator(ticker.MaxNLocator(steps, steps=[1, 2, 5, 10]))
    if axis.percent:
        drawn.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%".replace("-", "−"))
    if axis.limits:
        axes.set(**{f"{letter}lim": axis.limits})
    elif axis.from_zero:
        low, high = drawn.get_data_interval()
        axes.set(**{f"{letter}lim": (min(1.05 * low, 0), 1.05 * high if high > 0 else 1)})


def _uncrowd(axes: Any, x: Axis, room: float) -> float:
    """Keep the texts of the x axis's ticks apart, and return the height in points that they need.

    Evenly spaced ones are turned upright. Of others, those that would overlap are left out.
    """
    if not x.ticks:
        return SMALL
    texts = {place: drawable(text) for place, text in sorted(x.ticks.items())}
    scaled = axes.xaxis.get_transform().transform
    places = np.interp(scaled(np.array(list(texts))), scaled(np.array(axes.get_xlim())), (0, room))
    widths = [text_width(text, SMALL) for text in texts.values()]
    kept, reached = [], -math.inf
    for text, place, width in zip(texts.values(), places, widths, strict=True):
        fits = place - width / 2 > reached + 2
        kept.append(text if fits else "")
        reached = place + width / 2 if fits else reached
    if not all(kept) and np.ptp(np.diff(places)) < 0.01:
        axes.tick_params("x", labelrotation=90, labelsize=min(SMALL, 0.85 * np.diff(places)[0]))
        return max(widths)
    axes.xaxis.set_major_locator(ticker.FixedLocator(list(texts)))
    axes.xaxis.set_major_formatter(ticker.FixedFormatter(kept))
    return SMALL


def _legend(figure: Figure, entries: dict[str, Artist], width: float) -> float:
    """Put all `entries` under a figure of this `width`, and return their height, in points."""
    if not entries:
        return 0
    size = SMALL if len(entries) <= 16 else SMALL - 1
    key = 3.6 * size  # what an entry takes besides its name
    names: Sequence[str] = [fitted(name, width - key - 8, size) for name in entries]
    fitting = max(int((width - 8) / (max(text_width(name, size) for name in names) + key)), 1)
    rows = math.ceil(len(names) / fitting)
    legend = figure.legend(
        list(entries.values()),
        [" "] * len(names),  # Matplotlib would drop a name that begins with an underscore
        loc="outside lower center",
        ncols=math.ceil(len(names) / rows),  # it is read down the columns, so they must be full
        fontsize=size,
        frameon=False,
        handletextpad=0.6,
        columnspacing=1,
        labelspacing=0.3,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)
    return legend.get_window_extent().height * 72 / figure.dpi + 6

"""Plotly figures as plain containers, in one style."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

from rankwise.estimates import Estimate

Trace = dict[str, Any]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers and dashes repeat
# the distinction for print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "triangle-down", "star")
DASHES = ("solid", "dash", "dot", "dashdot")
GREY = "#777777"


def plain(text: str) -> str:
    """Text escaped for a Plotly label, in which tags would otherwise be read."""
    return html.escape(text, quote=False)


def series(
    name: str,
    number: int,
    x: Sequence[Any],
    y: Sequence[Estimate | float | None],
    mode: str = "lines+markers",
) -> Trace:
    """Return a Plotly trace of `y` against `x`, with error bars where `y` has intervals.

    `number` chooses its colour and marker, and `mode` whether it has lines, markers or both.
    """
    colour = COLOURS[number % len(COLOURS)]
    points = [
        each if isinstance(each, Estimate) or each is None else Estimate(each, None) for each in y
    ]
    trace: Trace = {
        "type": "scatter",
        "mode": mode,
        "name": plain(name),
        "x": [plain(value) if isinstance(value, str) else value for value in x],
        "y": [each and each.value for each in points],
        "line": {"color": colour, "dash": DASHES[number // len(COLOURS) % len(DASHES)]},
        "marker": {"color": colour, "symbol": SYMBOLS[number % len(SYMBOLS)], "size": 7},
    }
    if any(each and each.interval for each in points):
        below, above = (
            [
                abs(each.interval[end] - each.value) if each and each.interval else 0
                for each in points
            ]
            for end in (0, 1)
        )
        bars = {"array": above, "arrayminus": below, "symmetric": False}
        trace["error_y"] = {**bars, "color": colour, "thickness": 1.2, "width": 3}
    return trace


def level(name: str, x: Sequence[Any], y: Sequence[Estimate | float | None]) -> Trace:
    """Return a Plotly trace of a dotted grey reference line, such as a cutoff or a floor."""
    trace = series(name, 0, x, y, mode="lines")
    trace.pop("error_y", None)
    return {**trace, "line": {"color": GREY, "dash": "dot"}}


def shade(number: int, opacity: float) -> str:
    """Return the colour of the `number`-th series at this `opacity`, as `rgba(...)` text."""
    red, green, blue = bytes.fromhex(COLOURS[number % len(COLOURS)][1:])
    return f"rgba({red},{green},{blue},{opacity})"


def band(
    name: str, number: int, x: Sequence[float], low: Sequence[float], high: Sequence[float]
) -> Trace:
    """Return a Plotly trace that shades from `low` to `high`, in the `number`-th series' colour.

    It has an outline, so that it shows at a lone x too.
    """
    return {
        "type": "scatter",
        "mode": "lines",
        "name": plain(name),
        "x": [*x, *reversed(x)],
        "y": [*low, *reversed(high)],
        "fill": "toself",
        "fillcolor": shade(number, 0.14),
        "line": {"color": shade(number, 0.35), "width": 1},
        "hoveron": "points",
        "showlegend": False,
    }


def axis(title: str, kind: str = "linear", **options: Any) -> dict[str, Any]:
    """The settings of a Plotly axis with this title, of a `kind` such as "linear" or "log"."""
    powers = {"exponentformat": "power", "minorloglabels": "none"} if kind == "log" else {}
    return {"title": {"text": plain(title)}, "type": kind, **powers, **options}


def figure(
    traces: Sequence[Trace], x: Mapping[str, Any], y: Mapping[str, Any], **layout: Any
) -> dict[str, Any]:
    """A Plotly figure of these traces on the axes `x` and `y`, with a legend if it needs one."""
    if sum("error_y" in trace for trace in traces) > 1:  # side by side, so bars do not hide bars
        layout = {"scattermode": "group", "scattergap": 0.7} | layout
    legend = sum(trace.get("showlegend", True) for trace in traces) > 1
    return {
        "data": list(traces),
        "layout": {"xaxis": x, "yaxis": y, "showlegend": legend, **layout},
    }


def cloud(
    points: Sequence[Sequence[float]],
    number: int,
    names: Sequence[str],
    limits: Sequence[Sequence[float]],
) -> dict[str, Any]:
    """A Plotly scatter plot of points in two or three coordinates. Three can be rotated.

    `number` chooses the colour, and `names` and `limits` are the axes' titles and ranges.
    """
    solid = len(names) == 3
    trace = {
        "type": "scatter3d" if solid else "scatter",
        "mode": "markers",
        "marker": {"color": COLOURS[number], "size": 2 if solid else 4, "opacity": 0.8},
        **{letter: [point[i] for point in points] for i, letter in enumerate("xyz"[: len(names)])},
    }
    axes = [axis(name, range=list(ends)) for name, ends in zip(names, limits, strict=True)]
    if not solid:
        return figure([trace], axes[0], axes[1])
    scene = {
        f"{letter}axis": {**each, "nticks": 4, "tickangle": 0}
        for letter, each in zip("xyz", axes, strict=True)
    }
    camera = {"eye": {"x": 0.9, "y": -2.1, "z": 0.6}, "center": {"x": 0, "y": 0, "z": -0.15}}
    return {
        "data": [trace],
        "layout": {
            "scene": {**scene, "camera": camera, "aspectmode": "cube"},
            "margin": dict.fromkeys("lrtb", 0),
            "showlegend": False,
        },
    }

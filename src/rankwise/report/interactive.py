"""A plot as a Plotly figure, for the page and W&B.

The figure is made of plain containers, which are far quicker than Plotly's classes.
"""

import html
from typing import Any

from rankwise.report import plots
from rankwise.report.panels import Plot
from rankwise.report.plots import Axis, Band, Cells, Mark, Region, Series

SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "cross", "triangle-down", "star")
MODES = {"curve": "lines+markers", "points": "markers", "cloud": "markers"}
CAMERA = {"eye": {"x": 0.9, "y": -2.1, "z": 0.6}, "center": {"x": 0, "y": 0, "z": -0.15}}


def plotly_figure(plot: Plot) -> dict[str, Any]:
    """Return a plot as Plotly's `data` and `layout`, with a trace for each mark in turn.

    Traces without points follow them, which only explain bands and error bars in the legend.
    """
    traces = [_trace(mark, plot) for mark in plot.marks]
    traces += [
        _legend_entry(name, mode="lines", line={"color": _shade(colour, 0.25), "width": 12})
        for name, colour in plots.band_colours(plot.marks).items()
    ]
    if any("error_y" in trace for trace in traces):
        bar = {"symbol": "line-ns-open", "color": plots.GREY, "size": 10}
        traces.append(_legend_entry(plots.INTERVAL, mode="markers", marker=bar))
    layout: dict[str, Any] = {"showlegend": any(trace["showlegend"] for trace in traces)}
    if plot.z:
        axes = {"xaxis": plot.x, "yaxis": plot.y, "zaxis": plot.z}
        scene = {key: _axis(axis) | {"nticks": 4, "tickangle": 0} for key, axis in axes.items()}
        layout["scene"] = {**scene, "camera": CAMERA, "aspectmode": "cube"}
        return {"data": traces, "layout": layout | {"margin": dict.fromkeys("lrtb", 0)}}
    layout |= {"xaxis": _axis(plot.x), "yaxis": _axis(plot.y)}
    if plot.same_scale:
        layout["xaxis"] |= {"constrain": "domain"}
        layout["yaxis"] |= {"constrain": "domain", "scaleanchor": "x"}
        layout["height"] = 420
    if len(shifted := plots.side_by_side(plot.marks, plot.x)) > 1:
        layout |= {"scattermode": "group", "scattergap": 0.7}
        for trace, mark in zip(traces, plot.marks, strict=False):
            trace["offsetgroup"] = str(mark.number if mark in shifted else shifted[0].number)
        traces[-1].setdefault("offsetgroup", str(shifted[0].number))
    return {"data": traces, "layout": layout}


def _escaped(text: str) -> str:
    """Text escaped for a Plotly label, in which tags would otherwise be read."""
    return html.escape(text, quote=False)


def _shade(colour: str, opacity: float) -> str:
    """A colour such as "#0072B2" at this `opacity`, as `rgba(...)` text."""
    return "rgba({},{},{},{})".format(*bytes.fromhex(colour[1:]), opacity)


def _legend_entry(name: str, **looks: Any) -> dict[str, Any]:
    """A trace without points, which is only an entry in the legend."""
    nowhere = {"type": "scatter", "x": [None], "y": [None]}
    return {**nowhere, "name": _escaped(name), "showlegend": True, **looks}


def _axis(axis: Axis) -> dict[str, Any]:
    """An axis as Plotly's settings."""
    found: dict[str, Any] = {"title": {"text": _escaped(axis.title)}}
    found["type"] = "log" if axis.log else "linear"
    found["rangemode"] = "tozero" if axis.from_zero else "normal"
    if axis.limits:
        found["range"] = list(axis.limits)
    if axis.ticks:
        texts = list(map(_escaped, axis.ticks.values()))
        found |= {"tickvals": list(axis.ticks), "ticktext": texts, "zeroline": False}
    return found | ({"tickformat": ".2~%"} if axis.percent else {})


def _trace(mark: Mark, plot: Plot) -> dict[str, Any]:
    """One of a plot's marks as a Plotly trace."""
    colour = plots.colour(mark.number)
    if isinstance(mark, Region):
        ((x0, x1), (y0, y1)), steps = mark.limits, len(mark.values) - 1
        return {
            "type": "contour",
            "z": mark.values,
            **{"x0": x0, "dx": (x1 - x0) / steps, "y0": y0, "dy": (y1 - y0) / steps},
            "contours": {"type": "constraint", "operation": "<", "value": 0},
            "fillcolor": _shade(colour, 0.16),
            "line": {"color": plots.GREY, "width": 1},
            "hoverinfo": "skip",
            "showlegend": False,
        }
    trace: dict[str, Any] = {
        "type": "scatter",
        "name": _escaped(mark.name),
        "showlegend": bool(mark.name),
    }
    if isinstance(mark, Band):
        return trace | {
            "x": [*mark.x, *reversed(mark.x)],
            "y": [*mark.low, *reversed(mark.high)],
            "mode": "lines",
            "fill": "toself",
            "fillcolor": _shade(colour, 0.14),
            "line": {"color": _shade(colour, 0.35), "width": 1},  # so it shows at a lone x too
            "hoveron": "points",
            "showlegend": False,
            "legendgroup": str(mark.number),  # one click hides it with its series
        }
    if isinstance(mark, Cells):
        return trace | {
            "type": "heatmap",
            "x": mark.x,
            "y": mark.y,
            "z": [[count or None for count in row] for row in mark.counts],
            "zmin": 0,
            "zmax": mark.most,
            "colorscale": [[end, _shade(colour, mark.opacity[end])] for end in (0, 1)],
            "showscale": False,
            "hoverongaps": False,
            "hovertemplate": "%{z} rows",
        }
    if mark.notes:
        trace["hovertext"] = list(map(_escaped, mark.notes))
    return trace | {"x": list(mark.x), "y": mark.values} | _looks(mark, len(plot.marks) == 1)


def _looks(series: Series, is_alone: bool) -> dict[str, Any]:
    """The settings of a Plotly trace that give a series its style."""
    colour, style = plots.colour(series.number), series.style
    if style == "level":
        return {"mode": "lines", "line": {"color": plots.GREY, "dash": "dot"}}
    if style == "bars":
        return {"type": "bar", "marker": {"color": colour}}
    if series.z:
        marker = {"color": colour, "size": 2, "opacity": 0.8}
        return {"type": "scatter3d", "mode": "markers", "z": series.z, "marker": marker}
    symbol = SYMBOLS[0 if is_alone else series.number % len(SYMBOLS)]
    line = {"color": colour, "dash": plots.DASHES[plots.dashes(series.number)]}
    looks = {
        "mode": MODES.get(style, "lines"),
        "line": line | {"shape": "hvh" if style == "steps" else "linear"},
        "marker": {"color": colour, "symbol": symbol, "size": 4.5 if style == "cloud" else 7},
        "legendgroup": str(series.number),
    }
    if bars := series.error_bars:
        reach = {"arrayminus": bars[0], "array": bars[1], "symmetric": False}
        looks["error_y"] = {**reach, "color": colour, "thickness": 1.2, "width": 3}
    return looks

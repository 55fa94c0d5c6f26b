"""The plot of a classifier's decision boundary in the plane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankwise.report import densities, plots
from rankwise.report.panels import Panel, Plot


def boundary_panels(preview: Mapping[str, Any]) -> list[Panel]:
    """The plot of a two-feature classifier's decision boundary, if its preview has one.

    Over it lie the held-out points, or else each class's density.
    """
    if stored := preview.get("boundary"):
        points, labels = np.array(stored["points"]), np.array(stored["labels"])
        traces = []
        for number in range(len(stored["margins"])):
            x, y = points[labels == number].T.tolist()
            traces.append(plots.series(f"class {number}", number, x, y, "markers"))
            traces[-1]["marker"]["size"] = 5
        text = "Held-out points over the predicted class."
        return [_plot(stored["margins"], stored["limits"], traces, text)]
    if shared := preview.get("class_densities"):
        found = shared["density"]
        text = f"Each class's rows over the predicted class. {densities.caption(found)}"
        return [_plot(shared["margins"], densities.limits(found), densities.traces(found), text)]
    return []


def _plot(
    margins: Sequence[Any], limits: Sequence[Sequence[float]], data: list[plots.Trace], text: str
) -> Plot:
    """Shade each class's region of the plane, under the traces `data`.

    `margins` holds, for each class, its logit's lead over the others on a grid.
    """
    (x0, x1), (y0, y1) = limits
    steps = len(margins[0]) - 1
    regions = [
        {
            "type": "contour",
            "z": lead,
            **{"x0": x0, "dx": (x1 - x0) / steps, "y0": y0, "dy": (y1 - y0) / steps},
            "contours": {"type": "constraint", "operation": "<", "value": 0},
            "fillcolor": plots.shade(number, 0.16),
            "line": {"color": plots.GREY, "width": 1},
            "hoverinfo": "skip",
            "showlegend": False,
        }
        for number, lead in enumerate(margins)
    ]
    x_axis = plots.axis("x₁", range=[x0, x1], constrain="domain")
    y_axis = plots.axis("x₂", range=[y0, y1], constrain="domain")
    if 1 / 5 < (x1 - x0) / (y1 - y0) < 5:  # columns in unlike units would leave only a line
        y_axis["scaleanchor"] = "x"
    figure = plots.figure([*regions, *data], x_axis, y_axis, height=420)
    return Plot("Decision boundary", figure, text)

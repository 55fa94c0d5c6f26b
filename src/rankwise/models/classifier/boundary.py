"""The plot of a classifier's decision boundary in the plane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankwise.report import densities
from rankwise.report.panels import Plot
from rankwise.report.plots import Axis, Mark, Region, cloud

TITLE = "Decision boundary"


def boundary_panels(preview: Mapping[str, Any]) -> list[Plot]:
    """The plots of a two-feature classifier's decision boundary, if its preview has one.

    Over it lie the held-out points, and in a second plot any attacked ones; or else each class's
    density.
    """
    if shared := preview.get("class_densities"):
        found = shared["density"]
        text = f"Each class's rows over the predicted class. {densities.caption(found)}"
        limits = densities.limits(found)
        return [_plot(TITLE, shared["margins"], limits, densities.cells(found), text)]
    if not (stored := preview.get("boundary")):
        return []
    margins, labels, plots = stored["margins"], np.array(stored["labels"]), []
    for key, title, text in (
        ("points", TITLE, "Held-out points over the predicted class."),
        ("attacked", f"{TITLE} under attack", f"The same points under {preview.get('attack')}."),
    ):
        if key in stored:
            points, classes = np.array(stored[key]), range(len(margins))
            clouds = [cloud(f"class {k}", k, points[labels == k].tolist()) for k in classes]
            plots.append(_plot(title, margins, stored["limits"], clouds, text))
    return plots


def _plot(
    title: str,
    margins: Sequence[Any],
    limits: Sequence[Sequence[float]],
    marks: Sequence[Mark],
    text: str,
) -> Plot:
    """Shade each class's region of the plane, under these `marks`.

    `margins` holds, for each class, its logit's lead over the others on a grid.
    """
    regions = [Region(number, limits, lead) for number, lead in enumerate(margins)]
    (x0, x1), (y0, y1) = limits
    alike = 1 / 5 < (x1 - x0) / (y1 - y0) < 5  # columns in unlike units would leave only a line
    x, y = map(Axis, ("x₁", "x₂"), limits)
    return Plot(title, [*regions, *marks], x, y, text, same_scale=alike)

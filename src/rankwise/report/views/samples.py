"""Real, generated and reconstructed data, for any generative model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankwise.report import plots
from rankwise.report.panels import Panel, Picture, Plot
from rankwise.report.runs import RunRow
from rankwise.report.seeds import spans


def sample_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    panels: list[Panel] = [Picture(title, png) for title, png in preview.get("images", {}).items()]
    if clouds := preview.get("points"):
        together = np.concatenate(list(clouds.values()), dtype=float)
        low, high = np.nanmin(together, 0), np.nanmax(together, 0)
        margin = 0.05 * (high - low) + 1e-9
        limits = np.column_stack([low - margin, high + margin]).tolist()
        hint = "Drag to rotate." if len(limits) == 3 else ""
        panels += [
            Plot(title, plots.cloud(points, number, preview["axes"], limits), hint)
            for number, (title, points) in enumerate(clouds.items())
        ]
    return panels


def caption(runs: Sequence[RunRow]) -> str:
    return (
        "Measured on held-out data. W₁ is exact, between samples of "
        f"{spans(run.metrics['w1_samples'] for run in runs)} points, and its floor is the same "
        "distance between two real samples."
    )

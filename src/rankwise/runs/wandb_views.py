"""A sweep's review in W&B's own types."""

import re
from typing import Any

import wandb
from plotly.graph_objects import Figure

from rankwise.record.files import finite
from rankwise.report.exports import spread_out
from rankwise.report.panels import Plot
from rankwise.report.review import Review


def as_wandb(review: Review) -> dict[str, Any]:
    items: dict[str, Any] = {}
    if lines := [*review.answer.lines, *review.warnings]:
        items["Answer"] = wandb.Table(["answer"], [[line.strip()] for line in lines])
    for table in review.tables():
        head, *rows = spread_out(table)
        items[table.title] = wandb.Table(head, finite(rows), allow_mixed_types=True)
    for panel in review.panels:
        if isinstance(panel, Plot):
            figure = Figure(finite(panel.figure)).update_layout(template="simple_white")
            items[panel.title] = wandb.Plotly(figure)
    section = _key(review.title) or "sweep"
    return {f"{section}/{_key(title)}": item for title, item in items.items()}


def keep_tables_inside(run: Any, items: dict[str, Any]) -> None:
    """Make each table a file of the run. W&B would also make it an artifact, which waits outside
    the run's folder under an absolute path, and so cannot be uploaded from a copy.
    """
    for key, item in items.items():
        if isinstance(item, wandb.Table):
            item.bind_to_run(run, key, run.step)


def _key(title: str) -> str:
    """Keys become the names of files and artifacts."""
    spelled = title.replace("λ₃", "lambda3").replace("ε", "epsilon").replace("₁", "1")
    return re.sub(r"[^a-z0-9]+", "_", spelled.lower()).strip("_")[:60]

"""A run's figures and a sweep's review, in W&B's own types."""

import base64
import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import wandb
from PIL import Image

from rankwise.record.files import nonfinite_to_none
from rankwise.report.exports import distinct_names, spread_out
from rankwise.report.interactive import plotly_figure
from rankwise.report.panels import Picture, Plot
from rankwise.report.review import Review
from rankwise.report.runs import RunRow
from rankwise.sharing.paths import without_paths


def run_figures(run: RunRow) -> dict[str, Any]:
    """A run's figures as W&B media, by key. The report's plots replace any that are withheld."""
    items: dict[str, Any] = {name: wandb.Image(str(path)) for name, path in run.figures().items()}
    if run.withholds_records and run.config.get("figures"):
        panels = run.view.run_panels(run, run.preview())
        for key, panel in zip(distinct_names(each.title for each in panels), panels, strict=True):
            if isinstance(panel, Plot):
                items[key] = _plot(panel, run.config)
            elif isinstance(panel, Picture):
                picture = Image.open(io.BytesIO(base64.b64decode(panel.png)))
                items[key] = wandb.Image(picture.convert("RGB"))
    return {f"figures/{name}": item for name, item in items.items()}


def as_wandb(reviews: Sequence[Review]) -> dict[str, Any]:
    """The answers, tables and plots of reviews as W&B media, by key, with no local path in them."""
    settings = [[run.config, run.settings] for review in reviews for run in review.runs]
    shared = partial(without_paths, settings=settings)
    found: dict[str, Any] = {}
    sections = distinct_names(shared([review.title or "sweep" for review in reviews]))
    for section, review in zip(sections, reviews, strict=True):
        items: list[tuple[str, Any]] = []
        named = [f"Data: {review.data_set}"] * bool(review.data_set)
        if lines := shared(
            [*named, *review.answer.lines, *review.answer.footnotes, *review.warnings]
        ):
            items.append(("Answer", wandb.Table(["answer"], [[line.strip()] for line in lines])))
        for table in review.tables():
            head, *rows = nonfinite_to_none(shared(spread_out(table)))
            items.append((table.title, wandb.Table(head, rows, allow_mixed_types=True)))
        items += [(p.title, _plot(p, settings)) for p in review.panels if isinstance(p, Plot)]
        keys = distinct_names(shared([title for title, _ in items]))
        found |= {f"{section}/{key}": item for key, (_, item) in zip(keys, items, strict=True)}
    return found


def _plot(plot: Plot, settings: Any) -> wandb.Plotly:
    """A plot as W&B media, without the folders of the paths among `settings`."""
    from plotly.graph_objects import Figure  # slow, and most runs have only PNG files

    figure = nonfinite_to_none(without_paths(plotly_figure(plot), settings))
    return wandb.Plotly(Figure(figure).update_layout(template="simple_white"))


def keep_tables_inside(run: Any, items: dict[str, Any]) -> None:
    """Bind each W&B table among `items` to `run`, so that it is stored in the run's own folder.

    W&B would otherwise make it an artifact, which waits outside that folder under an absolute path,
    and so cannot be uploaded from a copy.
    """
    for key, item in items.items():
        if isinstance(item, wandb.Table):
            item.bind_to_run(run, key, run.step)

"""The figures of a classifier run, after Figure 4.1."""

from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from torch import nn

from rankwise.attacks.modules import logits_of, run_attack
from rankwise.attacks.threat import Threat
from rankwise.data.splits import Splits, is_image
from rankwise.models.classifier.attack import build_attack
from rankwise.record.units import unit_metrics, unit_suffix
from rankwise.report.figures import BLUE, GREEN, GREY, ORANGE, image_panels, new_figure, save
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

CLASS_STYLES = [(BLUE, "o"), (ORANGE, "^")]
CURVES = {"fgsm": "FGSM", "broken": "broken", "unproved": "not proved safe"}
CURVE_STYLES = [(BLUE, "o-"), (ORANGE, "s--"), (GREEN, "^:")]
POINTS = 1000
IMAGES = 64
GRID_SIZE = 300
TITLE_WIDTH = 48


def draw_figures(
    model: nn.Module, data: Splits, run: RunSettings, curve: Mapping[str, Any], folder: Path
) -> None:
    """Write a classifier's figures: error against ε, and attacked images or its boundary."""
    test = getattr(data, run.evaluation.split)[:POINTS].in_memory()
    attack, stream = build_attack(run.attack, data, run), torch_stream(run.seed, "figures")
    # A naturally trained model is shown under an attack of a tenth of the data's spread.
    epsilon = float(attack.threat.epsilon) or float(f"{test.x.std().item() / 10:.1g}")
    unit = unit_suffix(unit_metrics(data.layout))
    save(_error_against_epsilon(curve, attack.threat, unit), folder / "error_against_epsilon.png")

    attacked = run_attack(attack.resized(epsilon), model, test.x, test.labels, stream)
    name = run.attack["name"].replace("none", "fgsm").upper()
    title = fill(f"{name}, ε = {epsilon:.3g}{unit}", TITLE_WIDTH)
    panels = {"Clean": test.x.numpy(), title: attacked.numpy()}
    if is_image(data.shape):
        first = {title: x[:IMAGES] for title, x in panels.items()}
        save(image_panels(first), folder / "attacked.png")
    elif data.shape == (2,):
        reach = torch.cat([test.x, attacked])
        margin = 0.05 * (reach.amax(0) - reach.amin(0))
        low, high = reach.amin(0) - margin, reach.amax(0) + margin
        xs, ys = (torch.linspace(low[i], high[i], GRID_SIZE) for i in (0, 1))
        classes = logits_of(model, torch.cartesian_prod(xs, ys)).argmax(1).reshape(GRID_SIZE, -1).T
        figure = _decision_boundary(
            xs.numpy(), ys.numpy(), classes.numpy(), panels, test.labels.numpy()
        )
        save(figure, folder / "decision_boundary.png")


def _error_against_epsilon(curve: Mapping[str, Any], trained: Threat, unit: str) -> Figure:
    """Draw the errors of `error_curve` against ε, with the true error's bracket as a band."""
    figure, sizes = new_figure(5.5, 3.8), curve["sizes"]
    axes, title = figure.add_subplot(), f"{curve['samples']:,} samples"
    for (key, name), (colour, style) in zip(CURVES.items(), CURVE_STYLES, strict=True):
        if key in curve:
            axes.plot(sizes, curve[key], style, color=colour, markersize=4, label=name)
    if "risk_upper" in curve:
        low, high = curve["risk_lower"], curve["risk_upper"]
        axes.fill_between(sizes, low, high, color=GREY, alpha=0.25, linewidth=0, label="true error")
        title += "; at each ε the band has 95% confidence"
    if trained.epsilon > 0:
        axes.axvline(float(trained.epsilon), color=GREY, linewidth=1, label="training ε")
    ball = r"$\ell_\infty$" if trained.norm == "inf" else r"$\ell_2$"
    axes.set(xlabel=fill(f"ε ({ball}{unit})", 70), ylabel="held-out error", ylim=(0, None))
    axes.set_title(title, size=10)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def _decision_boundary(
    xs: np.ndarray,
    ys: np.ndarray,
    classes: np.ndarray,
    panels: Mapping[str, np.ndarray],
    labels: np.ndarray,
) -> Figure:
    """Draw each panel's (n, 2) points over the class predicted on the grid `xs` × `ys`."""
    figure = new_figure(4.5 * len(panels), 4.6)
    row = figure.subplots(1, len(panels), sharex=True, sharey=True)
    for axes, (title, points) in zip(row, panels.items(), strict=True):
        for label in np.union1d(labels, classes):
            colour, marker = (
                CLASS_STYLES[label] if label < len(CLASS_STYLES) else (f"C{label}", "s")
            )
            axes.contourf(xs, ys, classes == label, levels=[0.5, 1.5], colors=[colour], alpha=0.15)
            own = points[labels == label]
            axes.plot(*own.T, marker, markersize=2.5, color=colour, label=f"class {label}")
        axes.set(title=title, xlabel="$x_1$", aspect="equal")
    row[0].set_ylabel("$x_2$")
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, markerscale=2
    )
    return figure

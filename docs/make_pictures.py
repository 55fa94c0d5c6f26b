"""Draws the pictures of the README, the tutorial, and the pages on the methods.

    python docs/make_pictures.py FOLDER

It trains the runs that it draws into FOLDER, or reuses those that are there. It needs MNIST,
CIFAR-10, and `chromium` on the path.
"""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.ticker import MaxNLocator
from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.datasets import make_s_curve

import rankwise

DOCS = Path(__file__).parent
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"
COMMANDS = {
    "arm": "dimension arm.csv",
    "band": "dimension band.npy model.generate=false",
    "s_curve": "train data=s_curve model=lwgan",
    "spirals": "train data=two_spirals model=nn_5_10_2 attack=fgsm attack.epsilon=0.5",
    "cnn": "train data=mnist model=all_conv model.width=8 epochs=1",
    "table_4_1": "reproduce table_4_1 seed=range(5)",
    "cifar": "train data=cifar10 model=lwgan seed=7 model.refine_updates=6",
}
EPSILON = 0.5


def noisy_curve() -> np.ndarray:
    rng = np.random.default_rng(0)
    t = rng.uniform(-3, 3, 4000)
    return np.c_[t, 1.5 * np.sin(t)] + rng.normal(0, 0.04, (len(t), 2))


def spiral_points(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """New points and classes by the formula of `data=two_spirals`, which data.md gives."""
    rng = np.random.default_rng(0)
    t, y = 2 * np.pi * np.sqrt(rng.random(count)), rng.integers(2, size=count)
    arms = np.c_[-t * np.cos(t), t * np.sin(t)] * (1 - 2 * y)[:, None]
    return torch.tensor(3 * (arms + rng.normal(0, 0.3, arms.shape))).float(), torch.tensor(y)


def train_runs(folder: Path) -> None:
    """Train each of `COMMANDS` that has not finished into `folder`/runs."""
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        [sys.executable, DOCS.parent / "examples/arm.py", folder / "arm.csv"], check=True
    )
    np.save(folder / "band.npy", noisy_curve())
    for name, command in COMMANDS.items():
        arguments = [*command.split(), "logger=none", f"out=runs/{name}"]
        subprocess.run([sys.executable, "-m", "rankwise", *arguments], cwd=folder, check=True)


def metrics(run: Path) -> dict[str, Any]:
    return json.loads((run / "result.json").read_text())["metrics"]


def save_small(picture: Image.Image, name: str) -> None:
    """Write a PNG with a palette, which keeps the file small."""
    picture.convert("RGB").quantize(256).save(DOCS / f"{name}.png", optimize=True)


def save(figure: Figure, name: str) -> None:
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=100)
    save_small(Image.open(buffer), name)


def panels(*projections: str | None, width: float = 9) -> tuple[Figure, list[Axes]]:
    figure = plt.figure(figsize=(width, 3.2), layout="constrained")
    count = len(projections)
    return figure, [
        figure.add_subplot(1, count, i + 1, projection=each) for i, each in enumerate(projections)
    ]


def draw_sheet(axes: Any, points: np.ndarray, colour: str, title: str) -> None:
    axes.scatter(*points.T, s=3, color=colour)
    axes.view_init(8, -80)
    axes.set_box_aspect(None, zoom=1.15)
    axes.set(title=title, xticks=[], yticks=[], zticks=[])


def draw_verdicts(axes: Axes, run: Path, boxes: bool) -> None:
    """Mark each new point of the spirals as proved safe, broken or neither."""
    network, (x, y) = rankwise.load(run).network, spiral_points(300)
    broken = network(rankwise.attacks.pgd(network, x, y, EPSILON, restarts=3)).argmax(1) != y
    pairs = zip(x.split(1), y.split(1), strict=True)
    safe = torch.tensor([not rankwise.bounds.certified_error(network, *p, EPSILON) for p in pairs])
    side = torch.linspace(-22, 22, 400)
    lead = network(torch.cartesian_prod(side, side)).detach().diff().view(400, 400).T
    axes.contourf(side, side, lead, [-1e9, 0, 1e9], colors=["#dcebf5", "#fbeadc"])
    colours = np.array([BLUE, ORANGE])[y]
    verdicts = {
        "proved safe": (safe, "o", 7),
        "broken": (broken, "x", 30),
        "undecided": (~safe & ~broken, "s", 30),
    }
    for label, (chosen, marker, size) in verdicts.items():
        if chosen.any():
            axes.scatter(*x[chosen].T, s=size, c=colours[chosen.numpy()], marker=marker)
            axes.scatter([], [], s=size, c="black", marker=marker, label=label)
    if boxes:
        for corner, colour in zip((x - EPSILON).tolist(), colours, strict=True):
            axes.add_patch(Rectangle(corner, 2 * EPSILON, 2 * EPSILON, fill=False, color=colour))
    axes.set(xticks=[], yticks=[], aspect="equal")


def draw_distances(axes: Axes, run: Path) -> None:
    distances = metrics(run)["distance_by_layer"]
    layers = range(1, len(distances) + 1)
    axes.bar(layers, distances, color=BLUE)
    axes.set(xlabel="layer", xticks=layers, ylabel="distance from initialisation")


def overview(runs: Path) -> None:
    figure, (sheet, spirals, cnn) = panels("3d", None, None, width=10)
    run = rankwise.load(runs / "s_curve")
    title = f"1. Three columns, dimension {run.intrinsic_dimension}"
    draw_sheet(sheet, run.sample(1500), BLUE, title)
    draw_verdicts(spirals, runs / "spirals", boxes=False)
    spirals.set_title("2. Errors under any attack")
    spirals.legend(loc="lower left", ncols=2, fontsize=8)
    draw_distances(cnn, runs / "cnn")
    cnn.set_title("3. How far a CNN moved")
    save(figure, "overview")


def dimension(runs: Path) -> None:
    figure, (curve, close, counts) = panels(None, None, None, width=10)
    points, found = noisy_curve(), metrics(runs / "band")
    for axes, size in ((curve, 1), (close, 8)):
        axes.scatter(*points.T, s=size, color=GREY, linewidths=0)
        axes.add_patch(Circle((0, 0), 0.07, fill=False, color=ORANGE, linewidth=2))
        axes.add_patch(Circle((0, 0), 0.7, fill=False, color=BLUE, linewidth=2))
        axes.set(xticks=[], yticks=[], aspect="equal")
    curve.set(title="A noisy curve, and two patches", ylim=(-3, 3))
    close.set(title="The small patch is wide both ways", xlim=(-0.25, 0.25), ylim=(-0.25, 0.25))
    scales, ranks, clear = (np.array(found[key]) for key in ("scales", "local_ranks", "clear_gaps"))
    counts.semilogx(scales[clear], ranks[clear], "o", color=BLUE, label="clear gap")
    counts.semilogx(scales[~clear], ranks[~clear], "o", color=GREY, mfc="none", label="no gap")
    counts.set(title=f"The estimate is {found['intrinsic_dimension']}", ylim=(0.5, 2.5))
    counts.set(xlabel="size of the patch", ylabel="local rank", yticks=[1, 2])
    counts.legend(loc="center left")
    save(figure, "dimension")


def lwgan(runs: Path) -> None:
    figure, (real, generated, choice) = panels("3d", "3d", None, width=10)
    run = rankwise.load(runs / "s_curve")
    draw_sheet(real, make_s_curve(1500, random_state=0)[0], BLUE, "Real")
    draw_sheet(generated, run.sample(1500), ORANGE, "Generated")
    errors = np.array(run.metrics["warm_up_errors"])
    ranks = np.arange(1, len(errors) + 1)
    choice.plot(ranks, errors, "o-", color=GREY, label="reconstruction error")
    priced = errors + run.config["model"]["lambda3"] * ranks
    choice.plot(ranks, priced, "o-", color=BLUE, label="plus λ₃ × rank")
    choice.set(title=f"The warm-up chooses rank {priced.argmin() + 1}", xlabel="rank")
    choice.xaxis.set_major_locator(MaxNLocator(integer=True))
    choice.legend()
    save(figure, "lwgan")


def photographs(runs: Path) -> None:
    """Draw 80 samples as they come, in full colour and at twice their size."""
    grid = rankwise.load(runs / "cifar").sample(80).reshape(5, 16, 3, 32, 32)
    pixels = (255 * grid.transpose(0, 3, 1, 4, 2).reshape(160, 512, 3)).round().astype(np.uint8)
    Image.fromarray(pixels.repeat(2, 0).repeat(2, 1)).save(DOCS / "photographs.png", optimize=True)


def certificates(runs: Path) -> None:
    figure, (whole, close) = panels(None, None, width=7)
    draw_verdicts(whole, runs / "spirals", boxes=False)
    whole.add_patch(Rectangle((-6, -6), 12, 12, fill=False))
    whole.set_title("Two classes, and new points")
    draw_verdicts(close, runs / "spirals", boxes=True)
    close.set(title=f"The centre, with boxes of ε = {EPSILON}", xlim=(-6, 6), ylim=(-6, 6))
    whole.legend(loc="lower left", ncols=2, fontsize=8)
    save(figure, "certificates")


def tutorial(runs: Path) -> None:
    figure, both = panels(None, None, width=7)
    real = pd.read_csv(runs.parent / "arm.csv").iloc[:25, 1:].to_numpy()
    poses = {"Real poses": real, "Generated poses": rankwise.load(runs / "arm").sample(25)}
    for axes, (title, rows), colour in zip(both, poses.items(), (BLUE, ORANGE), strict=True):
        joints = np.pad(rows, ((0, 0), (2, 0)))  # the shoulder is at the origin
        axes.plot(joints[:, ::2].T, joints[:, 1::2].T, "o-", color=colour, ms=3, lw=1, alpha=0.7)
        axes.set(title=title, xlim=(-45, 85), ylim=(-80, 80), aspect="equal", xlabel="cm")
    save(figure, "tutorial_arm")

    figure, (axes,) = panels(None, width=5)
    draw_distances(axes, runs / "cnn")
    save(figure, "tutorial_cnn")

    with Image.open(runs / "spirals/figures/decision_boundary.png") as boundary:
        boundary.thumbnail((700, 700))
        save_small(boundary, "tutorial_spirals")


def report(runs: Path) -> None:
    """Take the page of Table 4.1, from its top to the end of its first row of plots."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1600}, offline=True)
        page.goto((runs / "table_4_1/report.html").resolve().as_uri())
        page.wait_for_selector("#evidence figure:nth-child(3) .legend")
        bottom = page.locator("#evidence figure").first.evaluate(
            "figure => figure.getBoundingClientRect().bottom"
        )
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": 1280, "height": bottom + 8})
    save_small(Image.open(io.BytesIO(shot)), "report")


if __name__ == "__main__":
    train_runs(Path(sys.argv[1]))
    for draw in (overview, dimension, lwgan, photographs, certificates, tutorial, report):
        draw(Path(sys.argv[1]) / "runs")

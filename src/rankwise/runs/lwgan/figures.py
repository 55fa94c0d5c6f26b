"""Choosing what an LWGAN run's figures show."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rankwise.data.splits import is_image
from rankwise.dimension.rank import CUTOFF
from rankwise.nets.autoencoder import Autoencoder
from rankwise.report import generative_figures as figures
from rankwise.report.style import save
from rankwise.runs import previews

POINTS = 1500
IMAGES = 64
INTERPOLATIONS = 8
FRAMES = 10


def preview(model: Autoencoder, x: Tensor, stream: torch.Generator) -> dict[str, Any]:
    pictured = is_image(model.shape)
    real = x[
        torch.randperm(len(x), generator=stream)[: previews.IMAGES if pictured else previews.POINTS]
    ]
    samples = {
        "Real": real,
        "Generated": model.decode(model.draw(len(real), stream)),
        "Reconstructed": model.decode(model.encode(real)),
    }
    return previews.image_previews(samples) if pictured else previews.point_previews(samples)


def draw_figures(model: Autoencoder, x: Tensor, stream: torch.Generator, folder: Path) -> None:
    real = x[torch.randperm(len(x), generator=stream)[:POINTS]]
    coordinates, drawn = model.encode(real), model.draw(len(real), stream)
    save(figures.spectrum(model.eigenvalues, model.rank, CUTOFF), folder / "eigenvalues.png")
    codes, prior = model.latents(coordinates).numpy(), model.latents(drawn).numpy()
    save(figures.latent_pairs(codes, prior), folder / "latent_pairs.png")

    shown = IMAGES if is_image(model.shape) else POINTS
    panels = {
        "Real": real[:shown].numpy(),
        "Generated": model.decode(drawn[:shown]).numpy(),
        "Reconstructed": model.decode(coordinates[:shown]).numpy(),
    }
    if not is_image(model.shape):
        save(figures.point_panels(panels), folder / "samples.png")
        return
    save(figures.image_panels(panels), folder / "samples.png")

    pairs = min(INTERPOLATIONS, len(real) // 2)
    start, end = coordinates[:pairs, None], coordinates[pairs : 2 * pairs, None]
    path = torch.lerp(start, end, torch.linspace(0, 1, FRAMES)[:, None])
    frames = model.decode(path.flatten(0, 1)).unflatten(0, (pairs, FRAMES))
    strips = torch.cat([real[:pairs, None], frames, real[pairs : 2 * pairs, None]], dim=1)
    save(figures.interpolations(strips.numpy()), folder / "interpolations.png")

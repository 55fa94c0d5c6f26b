"""Choosing what a generative run's figures show."""

from pathlib import Path

import torch

from rankwise.data.splits import Splits, is_image
from rankwise.dimension.rank import CUTOFF
from rankwise.record.result import Result
from rankwise.report import generative_figures as figures
from rankwise.report.style import save
from rankwise.runs.generative.preview import interpolations
from rankwise.runs.generative.samples import Model, held_out

POINTS = 1500
IMAGES = 64
INTERPOLATIONS = 8
FRAMES = 10


def draw_figures(
    model: Model, data: Splits, result: Result, stream: torch.Generator, folder: Path
) -> None:
    x, pictured = held_out(data, result.config), is_image(model.shape)
    real = x[torch.randperm(len(x), generator=stream)[:POINTS]]
    drawn, shown = model.draw(len(real), stream), IMAGES if pictured else POINTS
    panels = {"Real": real[:shown].numpy(), "Generated": model.decode(drawn[:shown]).numpy()}
    if eigenvalues := result.metrics.get("eigenvalues"):
        save(figures.spectrum(eigenvalues, model.rank, CUTOFF), folder / "eigenvalues.png")
    if model.has_encoder:
        coordinates = model.encode(real)
        panels["Reconstructed"] = model.decode(coordinates[:shown]).numpy()
        codes, prior = model.latents(coordinates).numpy(), model.latents(drawn).numpy()
        save(figures.latent_pairs(codes, prior), folder / "latent_pairs.png")
    save(
        (figures.image_panels if pictured else figures.point_panels)(panels), folder / "samples.png"
    )
    if pictured and model.has_encoder:
        strips = interpolations(model, real, INTERPOLATIONS, FRAMES)
        save(figures.interpolations(strips.numpy()), folder / "interpolations.png")

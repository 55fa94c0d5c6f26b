"""What a report shows of one generative model."""

from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from rankwise.data.splits import Splits, is_image
from rankwise.metrics.latent import LatentModel
from rankwise.models import previews
from rankwise.models.generative.measure import held_out
from rankwise.models.generative.screening import near_copy_mask
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.sharing import is_own_data

STRIPS, FRAMES = 6, 6
COMPARED_ROWS, COMPARED_COLUMNS, CORRELATED_COLUMNS = 2000, 200, 30
HISTOGRAMS, BINS = 6, 24
PAIRED_COORDINATES = 5


def preview(
    model: LatentModel, data: Splits, run: RunSettings, stream: torch.Generator
) -> dict[str, Any]:
    """A generative run's `preview.json`: real, generated and reconstructed samples, and codes.

    For the user's own data it adds what a shared report shows instead: rows for densities, and
    generated samples that were screened for copies.
    """
    x, pictured = held_out(data, run), is_image(model.shape)
    count = previews.IMAGES if pictured else previews.point_count(run)
    real = x[torch.randperm(len(x), generator=stream)[:count]]
    samples = {"Real": real, "Generated": model.sample(len(real), stream)}
    if model.has_encoder:
        samples["Reconstructed"] = model.decode(model.encode(real))
    own, pairs = is_own_data(run.data._target_, data.stand_in), {}
    if run.figures and model.has_encoder:
        pairs = {"latent_pairs": _latent_pairs(model, x, torch_stream(run.seed, "figures"))}
    if pictured:
        content = previews.image_previews(samples, exact=not run.sweep) | pairs
        if model.has_encoder:
            strips = interpolations(model, real, STRIPS, FRAMES, stream).flatten(0, 1)
            more = previews.image_previews({"Interpolated": strips}, FRAMES + 2, not run.sweep)
            content["images"] |= more["images"]
        return content | ({"screened_images": _screened_images(model, data, stream)} if own else {})
    if own:
        samples["population"] = previews.population(data).x
        samples["screened"] = model.sample(previews.POINTS, stream)
    if data.layout is None:
        content = previews.point_previews(samples)
    else:
        content = _table_preview(model, data, x, samples, stream)
    if own:  # they were given the same axes as the other clouds
        content["population"] = content["points"].pop("population")
        content["screened_points"] = {
            "points": content["points"].pop("screened"),
            "copies": near_copy_mask(samples["screened"], data).tolist(),
        }
    if model.has_encoder and model.rank > 1:
        content["codes"] = previews.rounded(model.encode(real)[:, :3])
    return content | pairs


def _latent_pairs(model: LatentModel, x: Tensor, stream: torch.Generator) -> dict[str, Any]:
    """Codes of `x` and draws from the prior, in the latent coordinates of largest variance."""
    real = x[torch.randperm(len(x), generator=stream)[: previews.POINTS]]
    codes, prior = model.latents(model.encode(real)), model.latents(model.draw(len(real), stream))
    shown = np.sort(np.argsort(-prior.numpy().var(0), kind="stable")[:PAIRED_COORDINATES]).tolist()
    clouds = {"prior": prior[:, shown], "codes": codes[:, shown]}
    return {"coordinates": shown, **{name: previews.rounded(z) for name, z in clouds.items()}}


def _screened_images(model: LatentModel, data: Splits, stream: torch.Generator) -> dict[str, str]:
    """A grid of generated images that copy no real one, if there are any."""
    drawn = model.sample(2 * previews.IMAGES, stream)
    kept = drawn[~near_copy_mask(drawn, data)][: previews.IMAGES]
    return previews.image_previews({"Generated": kept})["images"] if len(kept) else {}


def interpolations(
    model: LatentModel, real: Tensor, count: int, frames: int, stream: torch.Generator
) -> Tensor:
    """Decode straight lines between the codes of pairs of real images.

    The result is (pairs, frames + 2, ...), with the two real images at the ends of each row. A
    refiner gives a row's frames the same noise, so that only the code changes along it.
    """
    pairs = min(count, len(real) // 2)
    ends = real[: 2 * pairs].unflatten(0, (2, pairs, 1))
    start, end = model.encode(real[: 2 * pairs]).unflatten(0, (2, pairs, 1))
    path = torch.lerp(start, end, torch.linspace(0, 1, frames)[:, None])
    between = model.decode(path.flatten(0, 1)).unflatten(0, (pairs, frames))
    for row in between:
        row.copy_(model.refined(row, stream, same_noise=True))
    return torch.cat([ends[0], between, ends[1]], dim=1)


def _table_preview(
    model: LatentModel, data: Splits, x: Tensor, samples: dict[str, Tensor], stream: torch.Generator
) -> dict[str, Any]:
    """Return a table's part of `preview.json`: point clouds, and real against generated columns."""
    from rankwise.data.files import Layout

    layout = Layout.from_plain(data.layout or {})
    if len(layout.names) <= 3:
        restored = {title: torch.tensor(layout.restore(rows)) for title, rows in samples.items()}
        content = previews.point_previews(restored, layout.names)
    else:
        content = previews.point_previews(samples, project=True)
    real = layout.restore(x[:COMPARED_ROWS]).astype(float)
    generated = layout.restore(model.sample(COMPARED_ROWS, stream)).astype(float)
    widest = np.sort(np.argsort(-real.std(0), kind="stable")[:COMPARED_COLUMNS])
    return content | _compared(
        [layout.names[j] for j in widest], real[:, widest], generated[:, widest]
    )


def _compared(names: list[str], real: np.ndarray, generated: np.ndarray) -> dict[str, Any]:
    """Compare real with generated columns: moments, KS distances, histograms and correlations."""
    distances = stats.ks_2samp(real, generated, method="asymp").statistic
    moments = [f(side, axis=0) for f in (np.mean, np.std) for side in (real, generated)]
    histograms = {}
    for j in np.argsort(-distances, kind="stable")[:HISTOGRAMS]:
        both = np.concatenate([real[:, j], generated[:, j]])
        edges = np.histogram_bin_edges(both, BINS, range=tuple(np.quantile(both, [0.002, 0.998])))
        shares = [np.histogram(side[:, j], edges)[0] / len(side) for side in (real, generated)]
        histograms[names[j]] = [
            ((edges[1:] + edges[:-1]) / 2).tolist(),
            *np.round(shares, 4).tolist(),
        ]
    pairs = np.triu_indices(min(len(names), CORRELATED_COLUMNS), 1)
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant column has no correlations
        correlations = [np.atleast_2d(np.corrcoef(side.T))[pairs] for side in (real, generated)]
    return {
        "compared_rows": [len(real), len(generated)],
        "marginals": [
            [name, *map(float, row)] for name, *row in zip(names, *moments, distances, strict=True)
        ],
        "histograms": histograms,
        "correlations": np.round(correlations, 3).tolist(),
    }

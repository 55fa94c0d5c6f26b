"""Fitting what a `Sampler` needs, on the training data."""

import math
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from rankwise.data.classes import training_classes
from rankwise.data.files.facts import Records
from rankwise.data.splits import Splits, as_floats, is_image
from rankwise.metrics.reconstruction import reconstruction_errors
from rankwise.models.generative.sampling import Sampler, numpy_rng
from rankwise.models.generative.sampling.columns import fit_columns
from rankwise.models.generative.sampling.tones import fit_tones
from rankwise.ops.mixture import Mixture, fit_mixture
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

COMPONENTS = (1, 2, 4, 8, 16, 64, 256)
CODES_PER_COMPONENT = 20
MIXTURE_WORK = 4e9
"""Codes × components × rank², at most."""
FITTED_CODES, VALIDATION_CODES, ENCODED_AT_ONCE = 30_000, 5000, 1000
TONE_PIXELS, TRIAL_ROWS = 2_000_000, 4000
CODE_NOISES = (0.4, 0.2, 0.1, 0.05)


def fit_sampler(sampler: Sampler, data: Splits, run: RunSettings) -> dict[str, Any]:
    """Fit the priors, and a table's forms or images' tones, for a `sampler` that has none yet."""
    model, seed, records = run.model, run.seed, data.records
    fitted: dict[str, Any] = {}
    whole = bool(records and records.splits and len(records.splits[0]) > records.limits.shape[1])
    if records and records.label and records.splits[0][records.label].dtype == object:
        fitted["label"] = records.label
    if sampler.has_encoder:
        fitted |= _fit_priors(sampler, data, model.prior == "fitted", seed, "label" in fitted)
    sampler, stream = Sampler(sampler.model, fitted, sampler.layout), torch_stream(seed, "forms")
    if records and (model.keep_forms or whole):
        return fitted | _fit_table_forms(sampler, data, records, stream)
    if model.keep_forms and is_image(data.shape):
        real = as_floats(data.train.x[: max(TONE_PIXELS // math.prod(data.shape), 2)])
        return fitted | {"tones": fit_tones(sampler.sample(len(real), stream), real)}
    return fitted


def _fit_priors(
    sampler: Sampler, data: Splits, for_all: bool, seed: int, generates_label: bool
) -> dict[str, Any]:
    """Fit a Gaussian mixture to all training codes, and one to each class's codes.

    The first sees no label, and is kept only if `for_all`.
    """
    labels = training_classes(data)
    if not for_all and labels is None:
        return {}
    # A generated label must be among the rows that its column is fitted on.
    n = len(next(iter(data.records.splits[0].values()))) if data.records and generates_label else 0
    codes = _encoded(sampler, data.train.x, n or FITTED_CODES)
    held_out = _encoded(sampler, data.validation.x, VALIDATION_CODES)
    prior = best_mixture(codes, held_out, torch_stream(seed, "prior"))
    classes, stream = {}, torch_stream(seed, "class priors")
    scatter = torch.atleast_2d(codes.T.cov()).double()
    for name in [] if labels is None else np.unique(labels[: len(codes)]).tolist():
        own = codes[torch.from_numpy(labels[: len(codes)] == name)]  # type: ignore[index]
        k = math.ceil(len(prior.weights) * len(own) / len(codes))
        classes[name] = {"count": len(own), "prior": list(fit_mixture(own, k, stream, scatter))}
    return {"rank": sampler.rank, "prior": list(prior) if for_all else None, "classes": classes}


def best_mixture(codes: Tensor, held_out: Tensor, stream: torch.Generator) -> Mixture:
    """Fit mixtures of 1 to 256 Gaussians to `codes`, and pick the likeliest for `held_out`."""
    n, rank = codes.shape
    most = max(min(n / CODES_PER_COMPONENT, MIXTURE_WORK / (n * rank**2)), 1)
    tried = (fit_mixture(codes, k, stream) for k in COMPONENTS if k <= most)
    return max(tried, key=lambda mixture: mixture.log_density(held_out).mean().item())


def _encoded(sampler: Sampler, x: Any, most: int) -> Tensor:
    """The coordinates of the first `most` samples of `x`, encoded a batch at a time."""
    n = min(most, len(x))
    starts = range(0, n, ENCODED_AT_ONCE)
    return torch.cat([sampler.encode(x[at : min(at + ENCODED_AT_ONCE, n)]) for at in starts])


def _noisy_reconstructions(
    sampler: Sampler, x: Tensor, held_out: Tensor, stream: torch.Generator
) -> Tensor:
    """Reconstruct the training rows `x` from noisy codes, to imitate those of new rows.

    Networks learn a small table by heart. The noise is the most that leaves the error no higher
    than that of the `held_out` rows.
    """

    def error(rows: Tensor, reconstructed: Tensor) -> float:
        return reconstruction_errors(rows, reconstructed).median().item()

    codes, held_out = sampler.encode(x), held_out[: len(x)]
    usual = error(held_out, sampler.decode(sampler.encode(held_out)))
    noise = torch.randn(codes.shape, generator=stream)
    tried = (sampler.decode(codes + scale * noise) for scale in CODE_NOISES)
    return next((each for each in tried if error(x, each) <= usual), sampler.decode(codes))


def _fit_table_forms(
    sampler: Sampler, data: Splits, records: Records, stream: torch.Generator
) -> dict[str, Any]:
    """Fit how a table's columns are drawn. A very wide table gets only their limits."""
    limits = {"limits": torch.from_numpy(records.limits)}
    if not records.splits:
        return limits
    assert sampler.layout is not None
    real = records.splits[0]
    reconstructed = np.column_stack([real[name] for name in sampler.layout.names])
    if sampler.has_encoder:  # else G's rows are taken as they come
        x = _noisy_reconstructions(
            sampler, data.train.x[: len(reconstructed)], data.validation.x, stream
        )
        reconstructed = sampler.layout.restore(x).astype(np.float64)
    guides, labels = sampler.guides(TRIAL_ROWS, stream)
    label = sampler.fitted.get("label")
    with threadpool_limits(1):
        columns = fit_columns(real, reconstructed, guides, labels, label, numpy_rng(stream))
    return limits | {"columns": columns}

"""Fitting what a `Sampler` needs, on the training data."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankwise.data.classes import training_classes
from rankwise.data.splits import Splits, as_floats, first_samples, is_image
from rankwise.models.generative.sampling import Sampler
from rankwise.models.generative.sampling.corrected_pca import replacement_for
from rankwise.models.generative.sampling.table_fitting import fit_table_forms, without_gaps
from rankwise.models.generative.sampling.tones import fit_tones
from rankwise.models.generative.tables.draft import class_name
from rankwise.ops.mixture import Mixture, fit_mixture
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

COMPONENTS = (1, 2, 4, 8, 16, 64, 256)
CODES_PER_COMPONENT = 20
MIXTURE_WORK = 4e9
"""Codes × components × rank², at most."""
FITTED_CODES, VALIDATION_CODES, ENCODED_AT_ONCE = 30_000, 5000, 1000
TONE_PIXELS = 2_000_000


def fit_sampler(sampler: Sampler, data: Splits, run: RunSettings) -> dict[str, Any]:
    """Fit and return all that a `Sampler` needs beside the trained networks, as a dict.

    That is the mixture priors and, under `model.keep_forms`, a table's column forms or images' tone
    curves. A table with categories always gets its forms. Under `model.validate`, a corrected PCA
    may replace a table's networks.
    """
    model, seed, records = run.model, run.seed, data.records
    fitted: dict[str, Any] = {}
    whole = bool(records and records.splits and len(records.splits[0]) > records.limits.shape[1])
    if records and records.label and records.splits[0][records.label].dtype == object:
        fitted["label"] = records.label
    if sampler.has_encoder and records and model.validate:
        rows = first_samples(data.train.x), first_samples(data.validation.x)
        if replacement := replacement_for(sampler, *rows, run.steps, seed):
            fitted["corrected_pca"] = replacement.to_plain()
    tables = records.splits[:2] if records else []
    filled = [without_gaps(rows, sampler.layout) for rows in tables] if sampler.layout else []
    if sampler.has_encoder:
        sampler = Sampler(sampler.model, fitted, sampler.layout)
        fitted |= _fit_priors(sampler, data, filled, model.prior == "fitted", seed)
    sampler, stream = Sampler(sampler.model, fitted, sampler.layout), torch_stream(seed, "forms")
    if records and (model.keep_forms or whole):
        return fitted | fit_table_forms(sampler, records, filled, stream)
    if model.keep_forms and is_image(data.shape):
        real = as_floats(data.train.x[: max(TONE_PIXELS // math.prod(data.shape), 2)])
        generated = sampler.without_refiner().sample(len(real), stream)
        return fitted | {"tones": fit_tones(generated, real)}
    return fitted


def _fit_priors(
    sampler: Sampler, data: Splits, filled: list[Tensor], for_all: bool, seed: int
) -> dict[str, Any]:
    """Fit a Gaussian mixture to all training codes, and one to each class's codes.

    The first sees no label, and is kept only if `for_all`. A table's codes are those of `filled`:
    its training and validation rows, also those that the networks did not train on. A class of one
    row gets no mixture.
    """
    labels, records = training_classes(data), data.records
    if not for_all and labels is None:
        return {}
    codes = labelled = _encoded(sampler, data.train.x, FITTED_CODES)
    if records and filled:
        codes, held_out = map(sampler.encode, filled)
        if labels is not None and (column := sampler.fitted.get("label")):
            labelled = codes
            labels = np.array([class_name(level) for level in records.splits[0][column]], object)
    else:
        held_out = _encoded(sampler, data.validation.x, VALIDATION_CODES)
    prior = best_mixture(codes, held_out, torch_stream(seed, "prior"))
    classes, stream = {}, torch_stream(seed, "class priors")
    scatter = torch.atleast_2d(codes.T.cov()).double()
    for name in [] if labels is None else np.unique(labels[: len(labelled)]).tolist():
        own = labelled[torch.from_numpy(labels[: len(labelled)] == name)]  # type: ignore[index]
        if len(own) > 1:
            k = math.ceil(len(prior.weights) * len(own) / len(labelled))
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

"""The final metrics of a generative model, on held-out data and in the data's own units."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from rankwise.estimates import mean_estimate
from rankwise.metrics.distances import mmd_median, wasserstein_1
from rankwise.metrics.latent import LatentModel
from rankwise.metrics.membership import membership_auc
from rankwise.metrics.reconstruction import pca_reconstruction, reconstruction_errors
from rankwise.ops.penalties import mmd

MEMBERS = 2000


def reconstruction_metrics(model: LatentModel, train: Tensor, x: Tensor) -> dict[str, Any]:
    """Measure the reconstruction error of x at the model's rank (Equation 5.19), with baselines.

    Those are the errors with one coordinate fewer, of PCA at the same rank, and of the mean.
    `membership_auc` says how well the error tells the rows of `train` from those of x.
    """

    def mean_error(reconstructed: Tensor) -> float:
        """Return the mean distance from the samples x to these reconstructions."""
        return reconstruction_errors(x, reconstructed).mean().item()

    coordinates = model.encode(x)
    errors = reconstruction_errors(x, model.decode(coordinates))
    trained_on = train[:MEMBERS]
    own_errors = reconstruction_errors(trained_on, model.decode(model.encode(trained_on)))
    without_last = coordinates.clone()
    without_last[:, -1:] = 0
    return {
        **mean_estimate(errors.numpy()).as_metrics("reconstruction_error"),
        "reconstruction_error_rank_below": mean_error(model.decode(without_last)),
        "reconstruction_error_pca": mean_error(pca_reconstruction(train, x, model.rank)),
        **membership_auc(own_errors, errors).as_metrics("membership_auc"),
        "spread": mean_error(train.mean(0)),
    }


def scaled_mmd(coordinates: Tensor, drawn: Tensor) -> float:
    """Estimate the MMD between codes and draws from the N(0, I) prior, at a bandwidth of √rank.

    Equation 5.20 shrinks with A's scale, and its bandwidth of 1 sees nothing in many dimensions.
    """
    return mmd(coordinates.double(), drawn.double(), drawn.shape[1] ** 0.5).item()


def selection_scores(
    model: LatentModel, x: Tensor, samples: int, stream: torch.Generator
) -> dict[str, float]:
    """Measure §5.4.1's three criteria for choosing λ₃, in forms that compare between models.

    They are `relative_error`, the reconstruction error of x over that of its mean; `mmd_data`,
    between x and generated samples; and `mmd_latent`, between the codes of x and the prior.
    """
    coordinates, n = model.encode(x), min(samples, len(x))
    error = reconstruction_errors(x, model.decode(coordinates)).mean()
    drawn = model.draw(n, stream)
    return {
        "relative_error": (error / reconstruction_errors(x, x.mean(0)).mean()).item(),
        "mmd_data": mmd_median(x[:n], model.decode(drawn)),
        "mmd_latent": scaled_mmd(coordinates[:n], drawn),
    }


def distribution_metrics(
    model: LatentModel,
    x: Tensor,
    samples: int,
    repeats: int,
    stream: torch.Generator,
    others: Tensor | None = None,
) -> dict[str, Any]:
    """Measure how far the model's samples are from x, by W₁ and MMD, and its codes from the prior.

    These are §5.4.1's metrics. Each is a mean, with its interval, over up to `repeats` disjoint
    blocks of up to `samples` rows of x. A model without an encoder gets none for its codes.

    W₁ between finite samples is far from zero even for a perfect model, so each repeat also
    measures it between two real blocks of the same size: `w1_floor`. If the samples `x` depend
    on each other, the second block must come from `others`, which are independent of them.
    """
    samples = min(samples, len(x) // 2)
    repeats = min(repeats, len(x) // (2 * samples))
    order = torch.randperm(len(x), generator=stream)[: repeats * 2 * samples]
    observed = defaultdict(list)
    for rows, other_rows in order.reshape(repeats, 2, samples):
        real, drawn = x[rows], model.draw(samples, torch.Generator().set_state(stream.get_state()))
        generated = model.sample(samples, stream)
        observed["w1"].append(wasserstein_1(real, generated))
        second = x[other_rows] if others is None else others[other_rows % len(others)]
        observed["w1_floor"].append(wasserstein_1(real, second))
        observed["mmd_data"].append(mmd_median(real, generated))
        if model.has_encoder:
            coordinates = model.encode(real)
            codes, latents = model.latents(coordinates), model.latents(drawn)
            observed["mmd_latent"].append(mmd(codes.double(), latents.double()).item())
            observed["mmd_codes"].append(scaled_mmd(coordinates, drawn))
    metrics: dict[str, Any] = {}
    for name, values in observed.items():
        metrics |= mean_estimate(values).as_metrics(name)
    return {**metrics, "w1_samples": samples, "w1_repeats": repeats}

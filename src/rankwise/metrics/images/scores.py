"""The scores of one generated sample, under names that say which network they come from."""

from dataclasses import asdict

import torch
from torch import Tensor

from rankwise.errors import InputError
from rankwise.metrics.images.features import Features
from rankwise.metrics.images.statistics import (
    frechet_distance,
    inception_scores,
    kernel_distances,
    share_covered,
)

NEIGHBOURS = 3
NEIGHBOUR_SAMPLES = 10_000
KID_SUBSETS = 100
KID_SUBSET_SIZE = 1000
IS_SPLITS = 10
CONFIDENT = 0.9

Scores = dict[str, float | int | str | bool]


def image_scores(real: Features, generated: Features, stream: torch.Generator) -> Scores:
    """Score generated images against real ones, from their features.

    - The Fréchet distance comes out too high, the more so the smaller the sample.
    - KID is the unbiased squared MMD under the kernel (x·y / d + 1)³, for d features. It is
      averaged over 100 subsets of 1,000 images, or of half the smaller sample if that is less. It
      is not multiplied by 100 or 1,000, and can be negative. The subsets overlap, so its `_std` is
      their spread and not a standard error.
    - Precision is the share of generated images that are no farther from some real image than that
      image's third nearest real neighbour is. Recall exchanges the two sets. Both use equally many
      real and generated images, at most 10,000 of each.
    - The Inception Score and its `_std` are the mean and the standard deviation over 10 parts of
      the generated sample.

    Args:
        real: The features of real images.
        generated: Those of generated images, from the same network.
        stream: The generator that draws the subsets.

    Returns:
        The scores. Two compare only if the weights, the resizing and the counts are the same, so
        these are recorded too, under keys that start with the network's name: `network`, `weights`
        (an address, repository or path), `weights_sha256`, `standard_weights`, `resizing`,
        `n_real`, `n_generated`, `kid_subsets`, `kid_subset_size`, `neighbours`, `neighbour_samples`
        and, for the Inception Score, `score_splits`.
    """
    if real.provenance != generated.provenance:
        raise ValueError(
            f"Features of {real.provenance} and {generated.provenance} do not compare."
        )
    n = min(len(real), len(generated))
    if n <= NEIGHBOURS:
        raise InputError(
            f"Image scores need at least {NEIGHBOURS + 1} real and as many generated images, and "
            f"there are {len(real):,} and {len(generated):,}. Raise the number of samples."
        )
    record = asdict(real.provenance)
    name = record.pop("name")
    frechet, kernel = ("fid", "kid") if name == "inception" else (f"fd_{name}", f"kid_{name}")
    # Subsets that were the whole sample would all be equal, and show no spread.
    subset_size = min(KID_SUBSET_SIZE, n // 2)
    # The balls shrink as a sample grows, so precision and recall take samples of one size.
    neighbour_samples = min(NEIGHBOUR_SAMPLES, n)
    some_real, some_generated = (
        features.vectors[torch.randperm(len(features), generator=stream)[:neighbour_samples]]
        for features in (real, generated)
    )
    distances = kernel_distances(real.vectors, generated.vectors, KID_SUBSETS, subset_size, stream)
    scores: Scores = {
        frechet: frechet_distance(real.vectors, generated.vectors),
        **_mean_and_spread(kernel, distances),
        f"precision_{name}": share_covered(some_generated, some_real, NEIGHBOURS),
        f"recall_{name}": share_covered(some_real, some_generated, NEIGHBOURS),
    }
    record |= {
        "n_real": len(real),
        "n_generated": len(generated),
        "kid_subsets": KID_SUBSETS,
        "kid_subset_size": subset_size,
        "neighbours": NEIGHBOURS,
        "neighbour_samples": neighbour_samples,
    }
    if name == "classifier" and generated.logits is not None:
        sure = generated.logits.softmax(1).amax(1) >= CONFIDENT
        scores["confident_share"] = sure.double().mean().item()
    elif generated.logits is not None:
        splits = min(IS_SPLITS, len(generated) // 2)
        parts = inception_scores(generated.logits, splits, stream)
        scores |= _mean_and_spread("inception_score", parts)
        record["score_splits"] = splits
    return scores | {f"{name}_{key}": value for key, value in record.items()}


def _mean_and_spread(key: str, values: Tensor) -> Scores:
    """Return the mean of `values` under `key`, and their standard deviation under `key_std`."""
    return {key: values.mean().item(), f"{key}_std": values.std(correction=0).item()}

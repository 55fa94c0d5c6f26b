"""A run's rank, and the reasons not to take it as the dimension of its data."""

from collections.abc import Mapping
from typing import Any

from rankwise.models.generative.measure import MAX_W1_RATIO
from rankwise.models.generative.rank import read_rank

MAX_UNEXPLAINED = 0.25
"""The reconstruction error may be this share of the mean distance to the data's centre."""


def doubts(metrics: Mapping[str, Any], features: int) -> list[str]:
    """One warning for each check that a run's final metrics fail."""
    eigenvalues = metrics["eigenvalues"]
    reading = read_rank(eigenvalues)
    warnings = []
    if not reading.clear:
        warnings.append(
            f"The spectrum has no clear gap: any rank from {reading.low} to {reading.high} fits "
            "it. Train longer, or compare values of model.lambda3."
        )
    if reading.rank == len(eigenvalues):
        larger_latent = " or model.latent_dim" if reading.rank < features else ""
        warnings.append(
            f"The rank equals model.latent_dim ({reading.rank}): no direction was dropped. "
            f"Train longer, or raise model.lambda3{larger_latent}."
        )
    if reading.rank > features:
        warnings.append(f"The rank is too high: the data has only {features} features.")
    if metrics["w1"] > MAX_W1_RATIO * metrics["w1_floor"]:
        warnings.append(
            f"The fit is too poor to trust the rank: w1 is {metrics['w1']:.3g}, and two real "
            f"samples give {metrics['w1_floor']:.3g}. Train longer, or lower model.lambda3."
        )
    if metrics["reconstruction_error"] > MAX_UNEXPLAINED * metrics["spread"]:
        warnings.append(
            "The fit is too poor to trust the rank: the reconstruction error is "
            f"{metrics['reconstruction_error']:.3g} against a spread of {metrics['spread']:.3g}. "
            "With this much left out the rank depends on model.lambda3, so compare several values."
        )
    return warnings


def rank_metrics(eigenvalues: list[float]) -> dict[str, Any]:
    reading = read_rank(eigenvalues)
    return {
        "intrinsic_dimension": reading.rank,
        "dimension_range": [reading.low, reading.high],
        "latent_rank": reading.rank,
        "eigenvalues": eigenvalues,
    }

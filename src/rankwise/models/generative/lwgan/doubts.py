"""A run's rank, and the reasons not to take it as the dimension of its data."""

from collections.abc import Mapping
from typing import Any

from rankwise.models.generative.measure import MAX_W1_RATIO
from rankwise.models.generative.rank import cheapest_rank, read_rank

MAX_UNEXPLAINED = 0.25
"""The reconstruction error may be this share of the mean distance to the data's centre."""

LEEWAY = 2
"""A firm rank is the cheapest at so many times λ₃, and at that fraction of it."""


def rank_warnings(metrics: Mapping[str, Any], features: int) -> list[str]:
    """Return a warning for each reason not to take LWGAN's rank as the data's dimension.

    The reasons: the spectrum has no clear gap, the rank changes with λ₃, it equals `latent_dim` or
    exceeds the data's `features`, W₁ is over twice `w1_floor`, or the reconstruction error is over
    a quarter of `spread`.
    """
    eigenvalues = metrics["eigenvalues"]
    reading = read_rank(eigenvalues)
    warnings = []
    if not reading.clear:
        warnings.append(
            f"The spectrum has no clear gap: any rank from {reading.low} to {reading.high} fits "
            "it. Train longer, or compare values of model.lambda3."
        )
    elif len(ends := set(metrics["dimension_range"])) > 1:
        warnings.append(
            f"The rank depends on model.lambda3: within a factor of {LEEWAY} it runs from "
            f"{min(ends)} to {max(ends)}. Compare several values."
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


def rank_metrics(eigenvalues: list[float], errors: list[float], lambda3: float) -> dict[str, Any]:
    """The metrics of LWGAN's rank: its value, its plausible range, and the eigenvalues.

    `errors` are the warm-up's at each rank, or zeros if it did not compare them.
    """
    reading = read_rank(eigenvalues)
    ranks = [reading.low, reading.high]
    if any(errors):
        ranks += [cheapest_rank(errors, lambda3 * factor) for factor in (LEEWAY, 1 / LEEWAY)]
    return {
        "intrinsic_dimension": reading.rank,
        "dimension_range": [min(ranks), max(ranks)],
        **({"warm_up_errors": errors} if any(errors) else {}),
        "latent_rank": reading.rank,
        "eigenvalues": eigenvalues,
    }

"""The plain lines that end a run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

Metrics = Mapping[str, Any]


def with_interval(metrics: Metrics, name: str) -> str:
    interval = metrics.get(f"{name}_interval")
    margin = f" ± {(interval[1] - interval[0]) / 2:.2g}" if interval else ""
    return f"{metrics[name]:.3g}{margin}"


def _generative_lines(metrics: Metrics) -> list[str]:
    rank, eigenvalues = metrics["latent_rank"], metrics["eigenvalues"]
    low, high = metrics["dimension_range"]
    kept = _abridged(eigenvalues[:rank])
    dropped = f"dropped {_abridged(eigenvalues[rank:])}" if eigenvalues[rank:] else "none dropped"
    return [
        f"Intrinsic dimension: {metrics['intrinsic_dimension']}"
        + (f" (between {low} and {high})" if low != high else ""),
        f"  Eigenvalues of AAᵀ: kept {kept}; {dropped}",
        f"  Reconstruction error: {with_interval(metrics, 'reconstruction_error')} at rank {rank} "
        f"({metrics['reconstruction_error_rank_below']:.3g} at rank {rank - 1}; "
        f"PCA at rank {rank}: {metrics['reconstruction_error_pca']:.3g})",
        f"  W1 from generated to real data: {with_interval(metrics, 'w1')} "
        f"(between two real samples: {with_interval(metrics, 'w1_floor')})",
    ]


def _abridged(values: Sequence[float]) -> str:
    shown = [f"{value:.2g}" for value in values]
    return " ".join(shown if len(shown) <= 6 else [*shown[:3], "…", *shown[-2:]])


LINES: dict[str, Callable[[Metrics], list[str]]] = {"lwgan": _generative_lines}
"""By `model.family`. The first line is the answer, and the rest is the evidence."""


def summary_lines(
    config: Mapping[str, Any], metrics: Metrics, warnings: Sequence[str]
) -> list[str]:
    return LINES[config["model"]["family"]](metrics) + [f"Warning: {text}" for text in warnings]

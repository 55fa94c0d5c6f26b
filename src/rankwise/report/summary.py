"""The plain lines that end a run."""

import math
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


def _percent(metrics: Metrics, name: str, sign: str = "") -> str:
    interval = metrics.get(f"{name}_interval")
    ends = f" [{interval[0]:{sign}.2%}, {interval[1]:{sign}.2%}]" if interval else ""
    return f"{metrics[name]:{sign}.2%}{ends}"


def _classifier_lines(metrics: Metrics) -> list[str]:
    attacked, split = metrics["eval_epsilon"] > 0, metrics["split"]
    under = (
        f" under {metrics['eval_attack'].upper()} at ε = {metrics['eval_epsilon']:.4g} "
        f"(ℓ{metrics['eval_norm'].replace('inf', '∞')})"
    )
    lines = [
        f"{split.capitalize()} error{under * attacked}: {_percent(metrics, 'adv_test_error')}; "
        f"train {_percent(metrics, 'adv_train_error')}",
        f"  Gap: {_percent(metrics, 'adv_gap', '+')} in error, "
        f"{with_interval(metrics, 'adv_loss_gap')} in loss",
    ]
    if "fresh_samples" in metrics:
        lines.append(
            f"  Gap on {metrics['fresh_samples']:,} fresh samples: "
            f"{_percent(metrics, 'adv_fresh_gap', '+')} in error, "
            f"{with_interval(metrics, 'adv_fresh_loss_gap')} in loss"
        )
    if attacked:
        errors = {
            "clean": "test_error",
            "PGD": "pgd_test_error",
            "certified": "certified_test_error",
        }
        shown = [
            f"{label} {metrics[name]:.2%}" for label, name in errors.items() if name in metrics
        ]
        lines.append(f"  {split.capitalize()} error: {', '.join(shown)}")
    trained = f"{metrics['train_attack'].upper()} at ε = {metrics['train_epsilon']:.4g}"
    lines.append(f"  Trained with {'no attack' if metrics['train_attack'] == 'none' else trained}")
    return lines + (_bound_lines(metrics) if "bounds" in metrics else [])


def _bound_lines(metrics: Metrics) -> list[str]:
    bounds = metrics["bounds"]

    def shown(name: str) -> str:
        bound = bounds[name]
        value, log10 = bound["value"], bound["log10"]  # result.json has null for an infinity
        if value is not None and value < math.inf:
            size = f"{value:.3g}"
        else:
            size = f"10^{log10:.0f}" if log10 is not None and log10 < math.inf else "infinite"
        return f"{size} ({bound['name']}{f', layer {layer}' if (layer := bound['layer']) else ''})"

    lines = [
        "Bounds, with unknown constants taken as 1; they compare models and certify nothing",
        f"  Rademacher complexity: {shown('theorem_4_2_1')}, {shown('theorem_4_2_2')}",
        f"  The same without an attack: {shown('corollary_4_3_1')}, {shown('corollary_4_3_2')}",
    ]
    if "rademacher_estimate" in metrics:
        lines.append(
            f"  Reached by fitting random signs on {metrics['rademacher_samples']:,} samples: "
            + with_interval(metrics, "rademacher_estimate")
        )
    risk = bounds["theorem_3_2_2"]
    lines.append(f"  Risk: {shown('theorem_3_2_2')}. {risk['note']}".rstrip())
    if risk["broken"]:
        lines.append(f"  Assumptions not met: {'; '.join(risk['broken'])}")
    return lines


LINES: dict[str, Callable[[Metrics], list[str]]] = {
    "lwgan": _generative_lines,
    "classifier": _classifier_lines,
}
"""By `model.family`. The first line is the answer, and the rest is the evidence."""


def summary_lines(
    config: Mapping[str, Any], metrics: Metrics, warnings: Sequence[str]
) -> list[str]:
    return LINES[config["model"]["family"]](metrics) + [f"Warning: {text}" for text in warnings]

"""Generative models: the dimension if they find one, and how they compare."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rankwise.report.panels import Answer, Cell, Panel, Table, View
from rankwise.report.runs import MALFORMED, RunRow, grouped, label
from rankwise.report.seeds import estimate, interval_method, listed, seed_table, spans
from rankwise.report.views import lwgan, nested
from rankwise.report.views.samples import code_panels, sample_panels, table_panels

SHOWN = lwgan.SHOWN | {"fid": "FID", "fd_dinov2": "FD (DINOv2)"}

COMPARED = {
    "latent_rank": "Latent rank",
    "inception_score": "IS",
    "fid": "FID",
    "kid": "KID",
    "precision_inception": "Precision",
    "recall_inception": "Recall",
    "fd_dinov2": "FD (DINOv2)",
    "kid_dinov2": "KID (DINOv2)",
    "precision_dinov2": "Precision (DINOv2)",
    "recall_dinov2": "Recall (DINOv2)",
    "w1": "W₁",
    "reconstruction_error": "RE",
    "mmd_latent": "MMD",
}
GAPS = {"w1_bar_train": "W̄₁, training", "w1_bar_test": "W̄₁, held out", "generalization_gap": "Gap"}
TERMS = {
    "rademacher_encoded": "R(F∘G∘Q)",
    "rademacher_prior": "R(F∘G∘A)",
    "lipschitz_generator": "L_G",
    "lipschitz_encoder": "L_Q",
    "lipschitz_critic": "L_f",
    "epsilon": "ε",
}
MAX_SIDE_BY_SIDE = 12


def _compares(runs: Sequence[RunRow]) -> bool:
    return len({run.settings["model"] for run in runs}) > 1 or any(
        "intrinsic_dimension" not in run.metrics for run in runs
    )


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    found = lwgan.answer([run for run in runs if "intrinsic_dimension" in run.metrics], keys)
    if len(runs) > 1 and _compares(runs):
        return Answer(found.lines, _comparison(runs, keys))
    return found


def _comparison(runs: Sequence[RunRow], keys: Sequence[str]) -> Table:
    """Table 5.1. Its first row scores training against held-out data."""
    metrics = [metric for metric in COMPARED if any(metric in run.metrics for run in runs)]
    groups = grouped(runs, keys)

    def real(seeds: Sequence[RunRow], metric: str) -> Cell:
        return estimate(seeds, "w1_floor" if metric == "w1" else f"{metric}_real")

    by_data = [
        grouped(alike, keys)[0]
        for alike in grouped(runs, [k for k in keys if k.startswith("data")])
    ]
    rows: list[list[Cell]] = [
        [
            ", ".join(
                filter(
                    None, ["Real data", label(seeds[0], [k for k in keys if k.startswith("data")])]
                )
            ),
            *(real(seeds, metric) for metric in metrics),
        ]
        for seeds in by_data
    ]
    rows += [
        [
            label(seeds[0], keys) or seeds[0].settings["model"],
            *(listed(seeds, metric) or estimate(seeds, metric) for metric in metrics),
        ]
        for seeds in groups
    ]
    text = (
        f"{caption(runs)} RE is the reconstruction error. MMD is between codes and prior, and "
        f"depends on the prior's size and scale. {interval_method(groups)}"
    )
    return Table("Comparison", ["Model", *(COMPARED[metric] for metric in metrics)], rows, text)


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    found: list[Panel] = []
    if own := [run for run in runs if "eigenvalues" in run.metrics]:
        found += lwgan.panels(own, keys)
    if own := [run for run in runs if "local_ranks" in run.metrics]:
        found += nested.panels(own, keys)
    if len(runs) > 1 and _compares(runs):
        found += _side_by_side(runs, keys)
    if own := [run for run in runs if "theorem_5_3_2" in run.metrics]:
        found.append(_generalization(own, keys))
    return found


def _side_by_side(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """Figures 5.1, 5.10 and 5.11, from each setting's first seed."""
    kinds: dict[str, list[Panel]] = {}
    for seeds in grouped(runs, keys)[:MAX_SIDE_BY_SIDE]:
        with suppress(OSError, *MALFORMED):  # the run's own row says so
            preview = seeds[0].folder.read_preview()
            pictured = "images" in preview
            for panel in (*sample_panels(preview, flat=True), *code_panels(preview)):
                if panel.title == "Real":
                    kinds.setdefault("Real", [panel])
                elif pictured or panel.title != "Reconstructed":
                    title = f"{panel.title}: {label(seeds[0], keys)}"
                    kinds.setdefault(panel.title, []).append(replace(panel, title=title))
    return [panel for kind in kinds.values() for panel in kind]


def _generalization(runs: Sequence[RunRow], keys: Sequence[str]) -> Table:
    flat = [replace(run, metrics=run.metrics | run.metrics["theorem_5_3_2"]) for run in runs]
    points = spans(run.metrics["rademacher_samples"] for run in flat)
    text = (
        "W̄₁ is taken at the trained encoder and critic (Definition 5.3.1). Theorem 5.3.2 bounds "
        "the gap by twice the two Rademacher terms plus ε. Those terms are exact over 1-Lipschitz "
        f"critics at the trained Q and A, on {points} points. Lipschitz constants are the largest "
        "slopes found, and ε takes the constant and the logarithms of Equation 5.16 as 1, so this "
        "certifies nothing."
    )
    return seed_table("Generalization gap and Theorem 5.3.2", flat, keys, GAPS | TERMS, text)


def run_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    return [*sample_panels(preview), *table_panels(run, preview)]


def caption(runs: Sequence[RunRow]) -> str:
    text = (
        "Measured on held-out data. W₁ is exact, between samples of "
        f"{spans(run.metrics['w1_samples'] for run in runs)} points, and its floor is the same "
        "distance between two real samples."
    )
    scored = {_features(run.metrics, name) for run in runs for name in ("inception", "dinov2")}
    return text + "".join(sorted(scored))


def _features(metrics: Mapping[str, Any], name: str) -> str:
    if f"{name}_network" not in metrics:
        return ""
    weights = "the standard" if metrics[f"{name}_standard_weights"] else "non-standard"
    return (
        f" Image scores use {metrics[f'{name}_n_generated']:,} images a side, and {weights} "
        f"weights of {metrics[f'{name}_network']} ({metrics[f'{name}_resizing']})."
    )


VIEW = View(SHOWN, "reconstruction", answer, panels, run_panels, caption)

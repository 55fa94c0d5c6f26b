"""Generative models: the dimension if they find one, and how they compare."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rankwise.models.generative.sample_panels import (
    code_panels,
    figures,
    sample_panels,
    table_panels,
)
from rankwise.report.numbers import Metrics, with_interval
from rankwise.report.panels import Cell, Panel, Table
from rankwise.report.runs import MALFORMED, Answer, RunRow, View, by_view, grouped, label
from rankwise.report.seeds import estimate, interval_method, metric_cell, seed_table, spans

SHOWN = {
    "intrinsic_dimension": "Dimension",
    "reconstruction_error": "Reconstruction error",
    "w1": "W₁",
    "w1_floor": "W₁ floor",
    "fid": "FID",
    "fd_dinov2": "FD (DINOv2)",
    "fd_classifier": "FD (classifier)",
    "detection_auc": "Detection AUC",
}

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
    "fd_classifier": "FD (classifier)",
    "precision_classifier": "Precision (classifier)",
    "recall_classifier": "Recall (classifier)",
    "confident_share": "Read with confidence",
    "detection_auc": "Detection AUC",
    "prediction_score": "Prediction score",
    "w1": "W₁",
    "reconstruction_error": "RE",
    "mmd_codes": "MMD",
    "mmd_latent": "MMD (Equation 5.20)",
}
GAPS = {
    "w1_bar_train": "W̄₁, training",
    "w1_bar_test": "W̄₁, held out",
    "generalization_gap": "Gap",
    "gap_bound": "Bound on the gap",
    "w1_bound": "Bound on W₁",
}
TERMS = {
    "rademacher_encoded": "R(F∘G∘Q)",
    "rademacher_prior": "R(F∘G∘A)",
    "lipschitz_generator": "L_G",
    "lipschitz_encoder": "L_Q",
    "lipschitz_critic": "L_f",
    "epsilon": "ε",
}
MAX_SIDE_BY_SIDE = 12
SHOWN_RULES, RULE_WIDTH = 6, 80
NETWORKS = ("inception", "dinov2", "classifier")


def lines(metrics: Metrics) -> list[str]:
    """The closing lines of a model with a fixed latent size: that size, and its fit."""
    return [
        f"Latent size {metrics['latent_rank']}, which this model does not learn",
        *fit_lines(metrics),
    ]


def fit_lines(metrics: Metrics) -> list[str]:
    """The closing lines on how well a model fits: reconstruction, W₁, scores and any gap."""
    lines, rank = [], metrics["latent_rank"]
    if "reconstruction_error" in metrics:
        lines.append(
            f"  Reconstruction error: {with_interval(metrics, 'reconstruction_error')} at rank "
            f"{rank} ({metrics['reconstruction_error_rank_below']:.3g} without the last "
            f"coordinate; PCA at rank {rank}: {metrics['reconstruction_error_pca']:.3g})"
        )
    lines.append(
        f"  W1 from generated to real data: {with_interval(metrics, 'w1')} "
        f"(between two real samples: {with_interval(metrics, 'w1_floor')})"
    )
    for network, score, name in (
        ("inception", "fid", "FID"),
        ("dinov2", "fd_dinov2", "FD (DINOv2)"),
        ("classifier", "fd_classifier", "FD (classifier)"),
    ):
        if score in metrics:
            lines.append(
                f"  {name} on {metrics[f'{network}_n_generated']:,} images: {metrics[score]:.4g} "
                f"(between two real samples: {metrics[f'{score}_real']:.4g})"
            )
    if "confident_share" in metrics:
        lines.append(
            f"  Read with a confidence of 0.9: {metrics['confident_share']:.1%} "
            f"(training images: {metrics['confident_share_real']:.1%})"
        )
    lines += _table_lines(metrics)
    if "generalization_gap" in metrics:
        lines.append(f"  Generalization gap in W̄1: {with_interval(metrics, 'generalization_gap')}")
    return lines


def _table_lines(metrics: Metrics) -> list[str]:
    """The closing lines on a generated table: its rules, detection, prediction and privacy."""
    lines = []
    if "autoencoder" in metrics:
        lines.append(
            "  On validation rows, the networks gave training rows away or did not beat PCA. So "
            "these figures are of PCA with a learned correction, which replaces them "
            "(model.validate=false does not)."
        )
    if rules := metrics.get("table_rules"):
        more = f"; and {len(rules) - SHOWN_RULES:,} more in result.json" * (
            len(rules) > SHOWN_RULES
        )
        shown = (
            textwrap.shorten(rule, RULE_WIDTH, placeholder=" …") for rule in rules[:SHOWN_RULES]
        )
        lines.append(f"  Rules that all samples obey: {'; '.join(shown)}{more}")
    if "detection_auc" in metrics:
        real = metrics.get("detection_auc_real")
        yardstick = "" if real is None else f"; real training rows: {real:.3g}"
        lines.append(
            f"  AUC of telling generated from {metrics['detection_rows']:,} held-out rows: "
            f"{with_interval(metrics, 'detection_auc')} (0.5 is perfect{yardstick}; "
            f"a Gaussian copula: {metrics['detection_auc_copula']:.3g})"
        )
    if "prediction_score" in metrics:
        lines.append(
            f"  Score of a model trained on generated rows: {metrics['prediction_score']:.3g} (on "
            f"real ones: {metrics['prediction_score_real']:.3g}; a copula's: "
            f"{metrics['prediction_score_copula']:.3g})"
        )
    if {"near_copies_copula", "membership_auc"} <= metrics.keys():
        lines.append(
            "  AUC of telling training from held-out rows by their reconstruction: "
            f"{with_interval(metrics, 'membership_auc')} (0.5 tells nothing)"
        )
    if "near_copies_copula" in metrics:
        lines.append(
            f"  Near-copies of a training row: {metrics['near_copies']:.1%} (held-out rows: "
            f"{metrics['near_copies_held_out']:.1%}; a copula: {metrics['near_copies_copula']:.1%})"
            ". This is no guarantee of privacy."
        )
    return lines


def _compares(runs: Sequence[RunRow]) -> bool:
    """Whether the runs are shown as a comparison: their models differ, or one has no dimension."""
    return len({run.settings["model"] for run in runs}) > 1 or any(
        "intrinsic_dimension" not in run.metrics for run in runs
    )


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's headlines for generative runs, with the table that compares any models."""
    found = [view.finding(own, keys) for view, own in by_view(runs).items()]
    headlines = [line for each in found for line in each.lines]
    if len(runs) > 1 and _compares(runs):
        return Answer(headlines, _comparison(runs, keys))
    return Answer(headlines, runs=[run for each in found for run in each.runs or ()])


def dimension_line(seeds: Sequence[RunRow], keys: Sequence[str], ranged: bool = False) -> str:
    """The headline that gives the commonest dimension among seeds, and how many found it.

    Its range covers every seed's. One of a single number is given only if `ranged`.
    """
    found = Counter(sorted(run.metrics["intrinsic_dimension"] for run in seeds))
    ((dimension, agreeing),) = found.most_common(1)
    ends = [end for run in seeds for end in run.metrics["dimension_range"]]
    span = f" (range {min(ends)} to {max(ends)})" if ranged or len(set(ends)) > 1 else ""
    where = f" for {label(seeds[0], keys)}" if keys else ""
    share = f", in {agreeing} of {len(seeds)} seeds" if len(seeds) > 1 else ""
    return f"Dimension {dimension}{span}{where}{share}"


def _comparison(runs: Sequence[RunRow], keys: Sequence[str]) -> Table:
    """The table that compares models, as Table 5.1 does. Its first rows score real data."""
    metrics = [metric for metric in COMPARED if any(metric in run.metrics for run in runs)]
    if all("mmd_codes" in run.metrics for run in runs if "mmd_latent" in run.metrics):
        metrics = [metric for metric in metrics if metric != "mmd_latent"]  # the blind one
    groups = grouped(runs, keys)

    def real(seeds: Sequence[RunRow], metric: str) -> Cell:
        """Return a metric's estimate for real against real data, which is the best to expect."""
        return estimate(seeds, "w1_floor" if metric == "w1" else f"{metric}_real")

    data_keys = [key for key in keys if key.startswith("data")]
    rows: list[list[Cell]] = []
    for alike in grouped(runs, data_keys):
        seeds = grouped(alike, keys)[0]
        name = ", ".join(filter(None, ["Real data", label(seeds[0], data_keys)]))
        rows.append([name, *(real(seeds, metric) for metric in metrics)])
    rows += [
        [
            label(seeds[0], keys) or seeds[0].settings["model"],
            *(metric_cell(seeds, metric) for metric in metrics),
        ]
        for seeds in groups
    ]
    text = (
        f"{caption(runs)} RE is the reconstruction error. MMD is between the codes and the "
        "normal prior, with a bandwidth that grows with the rank; its unbiased estimate can be "
        f"negative. {interval_method(groups)}"
    )
    return Table("Comparison", ["Model", *(COMPARED[metric] for metric in metrics)], rows, text)


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The report's plots for generative runs: each model's evidence, samples and gaps."""
    found = [panel for view, own in by_view(runs).items() for panel in view.evidence(own, keys)]
    if len(runs) > 1 and _compares(runs):
        found += _side_by_side(runs, keys)
    if own := [run for run in runs if "theorem_5_3_2" in run.metrics]:
        found += _generalization(own, keys)
    return found


def _side_by_side(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The samples and codes of each setting's first seed, as in Figures 5.1, 5.10 and 5.11."""
    kinds: dict[str, list[Panel]] = {}
    for seeds in grouped(runs, keys)[:MAX_SIDE_BY_SIDE]:
        with suppress(OSError, *MALFORMED):  # the run's own row says so
            preview = seeds[0].preview()
            pictured = "images" in preview
            for panel in (*sample_panels(preview, flat=True), *code_panels(preview)):
                if panel.title == "Real":
                    kinds.setdefault("Real", [panel])
                elif pictured or panel.title != "Reconstructed":
                    title = f"{panel.title}: {label(seeds[0], keys)}"
                    kinds.setdefault(panel.title, []).append(replace(panel, title=title))
    return [panel for kind in kinds.values() for panel in kind]


def _generalization(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Table]:
    """The table of the generalization gap beside Theorem 5.3.2's bounds, and that of its terms."""
    flat = [replace(run, metrics=run.metrics | run.metrics["theorem_5_3_2"]) for run in runs]
    points = spans(run.metrics["rademacher_samples"] for run in flat)
    gaps = (
        "W̄₁ is taken at the trained encoder and critic (Definition 5.3.1). Theorem 5.3.2 bounds "
        "the gap by twice the two Rademacher terms plus ε (Equation 5.15), and W₁ by the training "
        "W̄₁ plus that. Its terms are estimates, so this certifies nothing."
    )
    terms = (
        "The Rademacher terms are exact over 1-Lipschitz critics at the trained Q and A, on "
        f"{points} points. Lipschitz constants are the largest slopes found, and ε takes the "
        "constant and the logarithms of Equation 5.16 as 1."
    )
    return [
        seed_table("Generalization gap and Theorem 5.3.2", flat, keys, GAPS, gaps),
        seed_table("Terms of Theorem 5.3.2", flat, keys, TERMS, terms),
    ]


def run_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """One run's panels: its samples, and the comparison of a table's columns."""
    return [*sample_panels(preview), *table_panels(run, preview)]


def caption(runs: Sequence[RunRow]) -> str:
    """A caption that says how W₁ and any image scores were measured."""
    if not (runs := [run for run in runs if "w1_samples" in run.metrics]):
        return ""
    text = (
        "Measured on held-out data. W₁ is exact, between samples of "
        f"{spans(run.metrics['w1_samples'] for run in runs)} points, and its floor is the same "
        "distance between two real samples."
    )
    scored = {_features(run.metrics, name) for run in runs for name in NETWORKS}
    return text + "".join(sorted(scored))


def _features(metrics: Mapping[str, Any], name: str) -> str:
    """A sentence on the feature network `name` behind a run's image scores, or "" if unused."""
    if f"{name}_network" not in metrics:
        return ""
    network = metrics[f"{name}_network"]
    if name != "classifier":
        weights = "the standard" if metrics[f"{name}_standard_weights"] else "non-standard"
        network = f"{weights} weights of {network} ({metrics[f'{name}_resizing']})"
    return f" Image scores use {metrics[f'{name}_n_generated']:,} images a side, and {network}."


VIEW = View(
    "generative",
    SHOWN,
    "reconstruction",
    lines,
    answer,
    panels,
    run_panels,
    caption,
    figures=figures,
    subject="generative models",
)

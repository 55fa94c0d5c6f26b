"""The scores of a generated table, each beside a Gaussian copula's."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from rankwise.data.files.facts import Records
from rankwise.data.splits import Splits
from rankwise.metrics.copies import COPY_CHECKS, near_copy_share
from rankwise.metrics.tables import Columns, detection_auc, gaussian_copula, prediction_score
from rankwise.models.generative.sampling import Sampler, numpy_rng
from rankwise.models.model import Metrics

FEWEST_ROWS, DETECTED_ROWS, TRAINED_ROWS, SCORED_COLUMNS = 12, 1000, 5000, 100
EASILY_DETECTED = 0.4
"""A warning is due when the AUC is this share of the way from that of real rows to 1."""


def table_scores(
    model: Sampler, data: Splits, records: Records, split: str, stream: torch.Generator
) -> tuple[Metrics, list[str]]:
    """Return the scores of a generated table and of a Gaussian copula's, with any warning.

    Detection is how well generated rows are told from held-out ones of `split`. Prediction is how
    well a model that was trained on them predicts the label. The metrics also have the table's
    rules, and the copula's share of near-copies.
    """
    assert model.layout is not None
    train = _first(records.splits[0], TRAINED_ROWS)
    held_out = _first(records.splits[1 if split == "validation" else 2], DETECTED_ROWS)
    n, rng = max(_length(train), _length(held_out), COPY_CHECKS), numpy_rng(stream)
    drawn = {"": model.rows(n, stream), "_copula": gaussian_copula(train, n, rng)}
    features = np.column_stack([drawn["_copula"][name] for name in model.layout.names])
    prepared = torch.from_numpy(model.layout.from_numbers(features[:COPY_CHECKS]))
    copies = near_copy_share(prepared, data.train.x)
    metrics: Metrics = {"near_copies_copula": copies}
    if "table" in model.fitted:
        metrics["table_rules"] = model.fitted["table"]["rules_in_words"]
    if _length(held_out) < FEWEST_ROWS:
        return metrics, []
    scored = {*rng.permutation(len(held_out))[:SCORED_COLUMNS].tolist()}
    held_out = {
        name: values
        for j, (name, values) in enumerate(held_out.items())
        if j in scored or name == records.label
    }
    with threadpool_limits(1):
        # Held-out rows that come in blocks can be told from other real rows too.
        for suffix, rows in (drawn | ({"_real": train} if data.held_out_in_blocks else {})).items():
            found = detection_auc(held_out, _first(rows, _length(held_out)))
            metrics |= found.as_metrics(f"detection_auc{suffix}")
        if records.label in held_out:
            for suffix, rows in (drawn | {"_real": train}).items():
                score = prediction_score(_first(rows, _length(train)), held_out, records.label)
                metrics[f"prediction_score{suffix}"] = score
    metrics["detection_rows"] = _length(held_out)
    real_auc = max(metrics.get("detection_auc_real", 0.5), 0.5)
    if metrics["detection_auc_interval"][0] <= real_auc + EASILY_DETECTED * (1 - real_auc):
        return metrics, []
    return metrics, [
        f"Generated rows are easy to tell from real ones: detection_auc is "
        f"{metrics['detection_auc']:.2f}, where real rows give {real_auc:.2g}. Try a larger "
        "model.latent_dim, or data.scale=columns."
    ]


def _first(table: Columns, n: int) -> Columns:
    """The first `n` rows of a table."""
    return {name: values[:n] for name, values in table.items()}


def _length(table: Columns) -> int:
    """The number of rows in a table."""
    return len(next(iter(table.values())))

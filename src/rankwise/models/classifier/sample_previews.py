"""What `preview.json` holds of a classifier's verdicts: counts by class, and counterexamples."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankwise.attacks.modules import logits_of
from rankwise.data.splits import Splits, is_image
from rankwise.models import previews
from rankwise.models.classifier.attack import value_range
from rankwise.models.classifier.checking import Findings
from rankwise.models.classifier.loaded import in_own_units

EXAMPLES, FEATURES = 6, 8


def class_counts(found: Findings, data: Splits) -> dict[str, list[Any]]:
    """For each class that is tested, its name and how many of its samples are wrong or broken.

    Of those `verified`, on which the certified error rests, some are `unproved`.
    """
    verdicts, rows = found.verdicts, found.certified
    classes = np.unique(verdicts.labels)
    chosen = {
        "samples": verdicts.labels,
        "wrong": verdicts.labels[found.wrong],
        "broken": verdicts.labels[verdicts.broken],
        "verified": verdicts.labels[rows],
        "unproved": verdicts.labels[rows][~verdicts.safe[rows]],
    }
    return {"names": _class_names(classes, data)} | {
        name: np.bincount(labels, minlength=classes[-1] + 1)[classes].tolist()
        for name, labels in chosen.items()
    }


def counterexample_preview(found: Findings, data: Splits) -> dict[str, Any]:
    """A few counterexamples and their originals: as one picture, or by their most moved features.

    Samples that are classified correctly as they are come first.
    """
    stored = found.verdicts.counterexamples
    if not (rows := sorted(stored, key=lambda k: (found.wrong[k], k))[:EXAMPLES]):
        return {}
    x, moved = (
        found.samples.x[torch.tensor(rows)],
        torch.tensor(np.array([stored[k] for k in rows])),
    )
    positions, ids = found.source(data)
    shown: dict[str, Any] = {
        "ids": [str(each) for each in (positions if ids is None else ids)[rows]],
        "classes": _class_names(found.verdicts.labels[rows], data),
        "before": _class_names(found.predictions[rows], data),
        "after": _class_names(logits_of(found.check.model, moved).argmax(1).numpy(), data),
    }
    if is_image(data.shape):
        return shown | {"png": _picture(x, moved, data)}
    names = [f"x{i + 1}" for i in range(x[0].numel())]
    if data.layout:
        from rankwise.data.files import Layout

        layout = Layout.from_plain(data.layout)
        x, moved, names = in_own_units(x, layout), in_own_units(moved, layout), layout.names
    x, moved = x.flatten(1), moved.flatten(1)
    most = sorted(
        (moved - x).abs().sum(0).argsort(descending=True, stable=True)[:FEATURES].tolist()
    )
    features = [
        {"name": names[j], "original": x[:, j].tolist(), "moved": moved[:, j].tolist()}
        for j in most
    ]
    return shown | {"features": features, "all_features": len(names)}


def _picture(x: Tensor, moved: Tensor, data: Splits) -> str:
    """A PNG, as text, with rows of originals, counterexamples and stretched differences."""
    low, high = value_range(data) or (x.min().item(), x.max().item())
    change = (moved - x) / (moved - x).abs().max().clamp_min(1e-30)
    images = torch.cat([(torch.cat([x, moved]) - low) / (high - low or 1), (1 + change) / 2])
    images = images if images.shape[1] == 3 else images[:, :1]
    return previews.image_previews({"": images}, len(x))["images"][""]


def _class_names(numbers: np.ndarray, data: Splits) -> list[str]:
    """The names of these classes in the user's file, or else their numbers."""
    names = dict(enumerate((data.layout or {}).get("class_names") or ()))
    return [names.get(k, str(k)) for k in numbers.tolist()]

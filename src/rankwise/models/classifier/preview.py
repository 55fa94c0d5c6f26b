"""What a report shows of one classifier: its boundary in the plane, or some attacked images."""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.modules import logits_of, run_attack
from rankwise.data.splits import Split, Splits, is_image
from rankwise.models import previews
from rankwise.models.classifier.attack import build_attack
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.sharing import is_own_data
from rankwise.sharing.previews import class_density

POINTS = 300
GRID_SIZE = 40
MAX_CLASSES = 7


def preview(model: nn.Module, data: Splits, run: RunSettings) -> dict[str, Any]:
    """A classifier's `preview.json`: its boundary if it has two features, or attacked images.

    It is empty for other data, and for images without an attack.
    """
    held_out = getattr(data, run.evaluation.split)
    if data.shape == (2,) and data.classes <= MAX_CLASSES:
        shown = held_out[:POINTS]
        if not is_own_data(run.data._target_, data.stand_in):
            return {"boundary": _boundary(model, shown, shown.x)}
        rows = _labelled(previews.population(data))
        grid = class_density(rows, data.classes)
        reach = torch.tensor(list(product(grid.x, grid.y))).float() if grid else shown.x
        return {"boundary": _boundary(model, shown, reach) | {"population": rows}}
    attack = build_attack(run.measured_attack, data, run)
    shown = held_out[: previews.IMAGES].in_memory()
    if not is_image(data.shape) or attack.threat.epsilon == 0:
        return {}
    stream = torch_stream(run.seed, "preview")
    attacked = run_attack(attack, model, shown.x, shown.labels, stream)
    return previews.image_previews({"Clean": shown.x, "Attacked": attacked})


def _boundary(model: nn.Module, shown: Split, reach: Tensor) -> dict[str, Any]:
    """Return a decision boundary's data: the grid's limits, the leads, and the points `shown`.

    The grid lies around the points `reach`. Each class's lead over the others is scaled and rounded
    there. Its zero contour is smooth even on a coarse grid.
    """
    margin = 0.08 * (reach.amax(0) - reach.amin(0))
    limits = torch.stack([reach.amin(0) - margin, reach.amax(0) + margin], dim=1).tolist()
    xs, ys = (torch.linspace(low, high, GRID_SIZE) for low, high in limits)
    logits = logits_of(model, torch.cartesian_prod(ys, xs).flip(1))
    best, second = logits.topk(2).values.T[:, :, None]
    leads = logits - torch.where(logits == best, second, best)
    whole = (leads / leads.abs().median().clamp_min(1e-12) * 50).round().clamp(-999, 999).int()
    return {
        "limits": limits,
        "margins": whole.T.reshape(-1, GRID_SIZE, GRID_SIZE).tolist(),
        **_labelled(shown),
    }


def _labelled(rows: Split) -> dict[str, Any]:
    """The rows' rounded points and their labels, as lists."""
    return {"points": previews.rounded(rows.x), "labels": rows.labels.tolist()}

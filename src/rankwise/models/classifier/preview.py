"""What a report shows of one classifier: its boundary in the plane, or some attacked images."""

from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.modules import logits_of, run_attack
from rankwise.data.splits import Split, Splits, is_image
from rankwise.models import previews
from rankwise.models.classifier.attack import build_attack
from rankwise.record.units import unit_metrics, unit_suffix
from rankwise.report.numbers import spelled_size
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings
from rankwise.sharing import is_own_data
from rankwise.sharing.previews import class_density

POINTS = 300
GRID_SIZE, FINE_GRID_SIZE = 40, 100
MAX_CLASSES = 7


def preview(model: nn.Module, data: Splits, run: RunSettings) -> dict[str, Any]:
    """A classifier's `preview.json`: its boundary if it has two features, or attacked images.

    It is empty for other data, and for images without an attack. A run with `figures` has more: a
    finer boundary for any number of classes, with attacked points, and an attack in any case.
    """
    held_out = getattr(data, run.evaluation.split)
    if data.shape == (2,) and (data.classes <= MAX_CLASSES or run.figures):
        shown, more, content = held_out[: previews.point_count(run, POINTS)], {}, {}
        reach, size = shown.x, FINE_GRID_SIZE if run.figures else GRID_SIZE
        if run.figures:
            attacked, content["attack"] = _attacked(model, shown, data, run)
            reach, more["attacked"] = torch.cat([reach, attacked]), previews.rounded(attacked)
        if is_own_data(run.data._target_, data.stand_in):
            more["population"] = rows = _labelled(previews.population(data))
            if grid := class_density(rows, data.classes):
                reach = torch.tensor(list(product(grid.x, grid.y))).float()
        return content | {"boundary": _boundary(model, reach, size) | _labelled(shown) | more}
    if not is_image(data.shape) or not (run.figures or run.measured_attack.get("epsilon")):
        return {}
    shown = held_out[: previews.IMAGES].in_memory()
    attacked, name = _attacked(model, shown, data, run)
    images = previews.image_previews({"Clean": shown.x, "Attacked": attacked}, exact=not run.sweep)
    return images | {"attack": name}


def _attacked(model: nn.Module, shown: Split, data: Splits, run: RunSettings) -> tuple[Tensor, str]:
    """Attack the samples `shown`, and return them with the attack's name and size.

    A naturally trained network is shown under a tenth of the data's spread.
    """
    attack = build_attack(run.measured_attack, data, run)
    if attack.threat.epsilon == 0:
        attack = attack.resized(float(f"{shown.x.std().item() / 10:.1g}"))
    attacked = run_attack(attack, model, shown.x, shown.labels, torch_stream(run.seed, "preview"))
    name = run.measured_attack["name"].replace("none", "fgsm").upper()
    size = spelled_size(float(attack.threat.epsilon)) + unit_suffix(unit_metrics(data.layout))
    return attacked, f"{name}, ε = {size}"


def _boundary(model: nn.Module, reach: Tensor, size: int) -> dict[str, Any]:
    """Return a decision boundary's data: the limits of a `size` × `size` grid, and the leads.

    The grid lies around the points `reach`. Each class's lead over the others is scaled and rounded
    there. Its zero contour is smooth even on a coarse grid.
    """
    margin = 0.08 * (reach.amax(0) - reach.amin(0))
    limits = torch.stack([reach.amin(0) - margin, reach.amax(0) + margin], dim=1).tolist()
    xs, ys = (torch.linspace(low, high, size) for low, high in limits)
    logits = logits_of(model, torch.cartesian_prod(ys, xs).flip(1))
    best, second = logits.topk(2).values.T[:, :, None]
    leads = logits - torch.where(logits == best, second, best)
    steps = 50 * (size / GRID_SIZE) ** 2  # a finer grid would show coarse rounding
    whole = (leads / leads.abs().median().clamp_min(1e-12) * steps).round().clamp(-999, 999).int()
    return {"limits": limits, "margins": whole.T.reshape(-1, size, size).tolist()}


def _labelled(rows: Split) -> dict[str, Any]:
    """The rows' rounded points and their labels, as lists."""
    return {"points": previews.rounded(rows.x), "labels": rows.labels.tolist()}

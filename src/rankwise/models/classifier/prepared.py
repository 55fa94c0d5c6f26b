"""A classifier as a function of the user's own data, with the file's preparation in front."""

import math
from typing import TYPE_CHECKING

import torch
from torch import nn

from rankwise.nets.preparation import DropColumns, OnCircles, Standardize, Transform

if TYPE_CHECKING:
    from rankwise.data.files import Layout


def in_own_units(network: nn.Module, layout: "Layout") -> nn.Module:
    """`network` after the steps of `layout`. If those change no value, `network` itself."""
    steps = _table_steps(layout) if layout.is_table else _pixel_steps(layout)
    if steps:
        like = next(network.parameters(), torch.empty(0))
        inner = list(network) if type(network) is nn.Sequential else [network]
        network = nn.Sequential(*(step.to(like) for step in steps), *inner).eval()
    if layout.constants:
        features = {*layout.names, *layout.constants}
        used = [name not in layout.constants for name in layout.all_names if name in features]
        network.register_forward_pre_hook(DropColumns(used))
    return network


def _table_steps(layout: "Layout") -> list[nn.Module]:
    units = layout.units
    assert units is not None
    steps: list[nn.Module] = [Transform(layout.transform)] if layout.transform else []
    if units.centre.any() or (units.scale != 1).any():
        steps.append(Standardize(torch.tensor(units.centre), torch.tensor(units.scale)))
    if units.angles is not None:
        steps.append(OnCircles(torch.tensor(units.angles)))
    if units.components is not None:
        kept, columns = units.components.shape
        projection = nn.Linear(columns, kept, bias=False, device="meta")
        projection.weight = nn.Parameter(torch.tensor(units.components), requires_grad=False)
        steps.append(projection)
    return steps


def _pixel_steps(layout: "Layout") -> list[nn.Module]:
    """The affine map that takes the file's black and white to the ends of `data.range`."""
    (black, white), (low, high) = layout.span or (0, 1), layout.range or (0, 1)
    if (black, white) == (low, high) or math.isinf(black):
        return []
    std = (white - black) / (high - low)
    mean, deviation = torch.tensor([black - low * std, std], dtype=torch.float64)
    return [Standardize(mean, deviation)]

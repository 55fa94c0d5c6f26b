"""Where each of a network's values can be under attack: forwards by intervals, back by CROWN."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rankwise.attacks.threat import per_sample
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.operations import (
    FP32,
    UNIT,
    Affine,
    Box,
    Operation,
    Weighted,
    dot,
)
from rankwise.bounds.certificates.relaxations import RelaxedActivation

VALUES_AT_ONCE = 4_000_000
"""In one tensor of coefficients, to bound the memory."""


@dataclass(frozen=True)
class Region:
    """Where a value can be under attack: in `box`, and within `reach` in ℓ2 of `clean`."""

    box: Box
    clean: Tensor
    reach: Tensor
    drift: Tensor
    """The part of `reach` that comes from rounding."""
    rounding: Tensor | None = None
    """The most that its own step's rounding adds to each entry."""

    def lowest(self, coefficients: Tensor) -> Tensor:
        """Bound linear functions from below over the region, giving (samples, questions)."""
        in_box = dot(coefficients, self.box.centre) - dot(coefficients.abs(), self.box.radius)
        lengths = torch.linalg.vector_norm(coefficients.flatten(2), dim=2)
        return in_box.fmax(dot(coefficients, self.clean) - lengths * self.reach[:, None])

    def within(self, low: Tensor, high: Tensor) -> "Region":
        """Return the region with its box cut to the interval from `low` to `high`."""
        return replace(self, box=Box.between(self.box.low.fmax(low), self.box.high.fmin(high)))


def lengths(x: Tensor) -> Tensor:
    """Return each sample's ℓ2 norm."""
    return torch.linalg.vector_norm(x.flatten(1), dim=1)


class Propagation:
    """The regions of all of a graph's values, for a batch of regions of its input.

    With `refine`, CROWN tightens the box in front of each activation. That costs a pass back
    through the network for each neuron that needs it, which `work` counts in multiplications.
    """

    def __init__(self, graph: OperationGraph, start: Region, refine: bool = False) -> None:
        self.graph, self.regions, self.work = graph, [start], 0
        for operation in graph.operations:
            if refine and isinstance(operation, RelaxedActivation):
                self._refine(operation)
            self.regions.append(
                _next_region(operation, [self.regions[i] for i in operation.sources])
            )
            self.work += 4 * len(start.clean) * cost(operation)

    def lowest(self, coefficients: Tensor, value: int = -1, layers: float = math.inf) -> Tensor:
        """Bound linear functions of a value from below by CROWN, at most `layers` layers back.

        Wherever all paths back meet in one value, its region gives a bound, and the best counts.
        """
        value %= len(self.regions)
        pending, constant = {value: coefficients}, coefficients.new_zeros(coefficients.shape[:2])
        best = constant - torch.inf
        for i in range(value, -1, -1):
            if i not in pending:
                continue
            region, own = self.regions[i], pending.pop(i)
            operation = self.graph.operations[i - 1]
            if not pending and (i == 0 or not isinstance(operation, Affine)):
                best = best.fmax(constant + region.lowest(own))
                if i == 0 or layers <= 0:
                    break
            if region.rounding is not None:
                constant = constant - dot(own.abs(), region.rounding.expand_as(region.clean))
            boxes = [self.regions[source].box for source in operation.sources]
            earlier, more = operation.backward(own, *boxes)
            for source, part in zip(operation.sources, earlier, strict=True):
                pending[source] = pending[source] + part if source in pending else part
            constant, layers = constant + more, layers - isinstance(operation, Weighted)
            self.work += own.shape[0] * own.shape[1] * cost(operation)
        return best

    def _refine(self, activation: RelaxedActivation) -> None:
        """Tighten the box of an activation's input by CROWN, for the neurons where that helps."""
        (value,) = activation.sources
        if sum(isinstance(each, Weighted) for each in self.graph.operations[:value]) < 2:
            return  # intervals are exact through one layer
        region = self.regions[value]
        wanted = activation.bends_within(region.box).flatten(1)
        if not wanted.any():
            return
        order = wanted.int().argsort(dim=1, descending=True, stable=True)
        low, high = region.box.low.flatten(1), region.box.high.flatten(1)
        at_once = max(VALUES_AT_ONCE // (2 * len(low) * self.graph.widest), 1)
        for some in order[:, : int(wanted.sum(1).max())].split(at_once, 1):
            picks = low.new_zeros(*some.shape, low.shape[1]).scatter_(2, some[:, :, None], 1)
            both = torch.cat([picks, -picks], dim=1).unflatten(2, region.clean.shape[1:])
            below, above = self.lowest(both, value).chunk(2, dim=1)
            low, high = low.scatter(1, some, below), high.scatter(1, some, -above)
        self.regions[value] = region.within(*(end.view_as(region.clean) for end in (low, high)))


def cost(operation: Operation) -> int:
    """Estimate one sample's work in an operation, in multiplications; a value's access costs 20."""
    return operation.products + 20 * math.prod(operation.shape)


def _next_region(operation: Operation, inputs: list[Region]) -> Region:
    """Return the region of an operation's output, rounding included, from its inputs' regions."""
    boxes, clean = [each.box for each in inputs], operation(*(each.clean for each in inputs))
    box, rounding = operation.interval(*boxes), operation.rounding(*boxes)
    if rounding is not None:  # it is at least UNIT times any partial result, which may overflow
        rounding = rounding.where(rounding < UNIT * FP32.max, torch.inf)
    error = torch.zeros_like(clean) if rounding is None else rounding.expand_as(clean)
    moved, drifted = sum(each.reach for each in inputs), sum(each.drift for each in inputs)
    reach, drift = (operation.lipschitz * each + lengths(error) for each in (moved, drifted))
    region = Region(Box(box.centre, box.radius + error), clean, reach, drift, rounding)
    if isinstance(operation, Weighted):
        spread = operation.row_norms() * per_sample(inputs[0].reach, clean) + error
        region = region.within(clean - spread, clean + spread)
    to_corner = lengths((region.box.centre - clean).abs() + region.box.radius)
    return replace(region, reach=reach.fmin(to_corner))

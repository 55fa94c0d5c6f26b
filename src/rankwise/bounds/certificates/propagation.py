"""Where each of a network's values can be under attack: forwards by intervals, back by CROWN."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rankwise.attacks.threat import Threat, per_sample
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.intervals import input_box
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
LEAST_MARGIN = 1e-6
"""A smaller lead could round to a tie in a last softmax or sigmoid."""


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

    @classmethod
    def around(cls, x: Tensor, threat: Threat) -> "Region":
        """Return the region of attacked inputs around x, with room for the rounding of x + δ.

        The threat's ε is one for each sample, in a shape that broadcasts against x.
        """
        slack = 4 * UNIT * (x.abs() + threat.epsilon)
        box = input_box(x, threat)
        box = Box(box.centre, box.radius + slack)
        reach = lengths((box.centre - x).abs() + box.radius)
        if threat.norm == "2":
            epsilon = torch.as_tensor(threat.epsilon).flatten()
            reach = reach.minimum(epsilon * (1 + 64 * UNIT) + lengths(slack))
        return cls(box, x, reach, torch.zeros_like(reach))

    def __getitem__(self, rows: Tensor | slice) -> "Region":
        """Return the regions of some of the samples."""
        rounding = None if self.rounding is None else self.rounding.expand_as(self.clean)[rows]
        box = Box(self.box.centre[rows], self.box.radius[rows])
        return Region(box, self.clean[rows], self.reach[rows], self.drift[rows], rounding)

    def lowest(self, coefficients: Tensor, in_ball: bool = True) -> Tensor:
        """Bound linear functions from below over the box and the ball, as (samples, questions)."""
        in_box = dot(coefficients, self.box.centre) - dot(coefficients.abs(), self.box.radius)
        if not in_ball:
            return in_box
        lengths = torch.linalg.vector_norm(coefficients.flatten(2), dim=2)
        return in_box.fmax(dot(coefficients, self.clean) - lengths * self.reach[:, None])

    def within(self, low: Tensor, high: Tensor) -> "Region":
        """Return the region with its box cut to the interval from `low` to `high`."""
        return replace(self, box=Box.between(self.box.low.fmax(low), self.box.high.fmin(high)))


def lengths(x: Tensor) -> Tensor:
    """Return each sample's ℓ2 norm."""
    return torch.linalg.vector_norm(x.flatten(1), dim=1)


def stay_finite(regions: list[Region]) -> Tensor:
    """Mark the samples for which no value can overflow. A later clamp would not undo a NaN."""
    return torch.stack([each.reach for each in regions]).isfinite().all(0)


class Propagation:
    """The regions of all of a graph's values, for a batch of regions of its input.

    CROWN tightens the box in front of each activation, as far as `refine` pays for it: that is the
    work allowed for each sample. It costs a pass back through the network for each end of each
    neuron that needs it. `work` is what each sample has used for that.

    Without `norms`, the layers' operator norms are not computed, and only the boxes count.
    """

    def __init__(
        self, graph: OperationGraph, start: Region, refine: Tensor | float = 0, norms: bool = True
    ) -> None:
        self.graph, self.regions, self.norms = graph, [start], norms
        self.work = torch.zeros_like(start.reach)
        for operation in graph.operations:
            if isinstance(operation, RelaxedActivation) and (self.work < refine).any():
                self._refine(operation, refine)
            self.regions.append(
                _next_region(operation, [self.regions[i] for i in operation.sources], norms)
            )

    def margins(self, y: Tensor, layers: float = math.inf, metric: Tensor | None = None) -> Tensor:
        """Bound each sample's lead over each wrong class from below, less `LEAST_MARGIN`.

        CROWN goes back through `layers` layers. `metric` is the network's `lipschitz_matrix`.
        """
        start, end = self.regions[0], self.regions[-1]
        coefficients = self.graph.margins(y, start.clean)
        finite = stay_finite(self.regions)
        if not finite.any():
            return end.reach.new_full(coefficients.shape[:2], -torch.inf)
        at_once = max(4 * VALUES_AT_ONCE // (len(y) * self.graph.widest), 1)
        parts = [self.lowest(some, layers=layers) for some in coefficients.split(at_once, 1)]
        lowest = torch.cat(parts, dim=1)
        if metric is not None:
            slopes = (coefficients @ metric * coefficients).sum(2).clamp_min(0).sqrt()
            moves = slopes * start.reach[:, None] + math.sqrt(2) * end.drift[:, None]
            lowest = lowest.fmax(dot(coefficients, end.clean) - moves)
        return (lowest - LEAST_MARGIN).where(lowest.isfinite() & finite[:, None], -torch.inf)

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
                best = best.fmax(constant + region.lowest(own, self.norms))
                if i == 0 or layers <= 0:
                    break
            if region.rounding is not None:
                constant = constant - dot(own.abs(), region.rounding.expand_as(region.clean))
            boxes = [self.regions[source].box for source in operation.sources]
            earlier, more = operation.backward(own, *boxes)
            for source, part in zip(operation.sources, earlier, strict=True):
                pending[source] = pending[source] + part if source in pending else part
            constant, layers = constant + more, layers - isinstance(operation, Weighted)
        return best

    def _refine(self, activation: RelaxedActivation, allowed: Tensor | float) -> None:
        """Tighten the box of an activation's input by CROWN, for the neurons where that helps."""
        (value,) = activation.sources
        if sum(isinstance(each, Weighted) for each in self.graph.operations[:value]) < 2:
            return  # intervals are exact through one layer
        region, each = self.regions[value], pass_cost(self.graph, value)
        wanted = activation.bends_within(region.box).flatten(1)
        wanted &= (self.work + 2 * each * wanted.sum(1) <= allowed)[:, None]
        if activation.curve.bend:
            self._tighten(value, wanted, (1, -1))
            return
        # The upper ends come first, because a ReLU that is off needs no lower end.
        self._tighten(value, wanted, (-1,))
        wanted &= activation.interval(self.regions[value].box).radius.flatten(1) != 0
        self._tighten(value, wanted, (1,))

    def _tighten(self, value: int, wanted: Tensor, signs: tuple[int, ...]) -> None:
        """Tighten the lower (sign 1) or upper (−1) ends of the `wanted` entries of a value."""
        region, counts = self.regions[value], wanted.sum(1)
        if (most := int(counts.max())) == 0:
            return
        self.work += len(signs) * counts * pass_cost(self.graph, value)
        lowest = {sign: region.clean.new_full(wanted.shape, -torch.inf) for sign in (1, -1)}
        order = wanted.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
        at_once = max(VALUES_AT_ONCE // (len(signs) * len(wanted) * self.graph.widest), 1)
        for some in order.split(at_once, 1):
            picks = region.clean.new_zeros(len(some), len(signs), some.shape[1], wanted.shape[1])
            for i, sign in enumerate(signs):
                picks[:, i].scatter_(2, some[:, :, None], sign)
            found = self.lowest(picks.view(len(some), -1, *region.clean.shape[1:]), value)
            for sign, part in zip(signs, found.chunk(len(signs), dim=1), strict=True):
                lowest[sign].scatter_(1, some, part)
        low, high = (lowest[i].where(wanted, -torch.inf).view(region.clean.shape) for i in (1, -1))
        self.regions[value] = region.within(low, -high)


def pass_cost(graph: OperationGraph, value: int | None = None) -> int:
    """Estimate the work of one pass in double precision, between the input and this value.

    Work is counted in fp32 multiplications. One in double precision costs 2, and a value's access
    costs 100.
    """
    shapes = [graph.in_shape, *(each.shape for each in graph.operations[:value])]
    products = sum(each.products for each in graph.operations[:value])
    return 2 * products + 100 * sum(map(math.prod, shapes))


def _next_region(operation: Operation, inputs: list[Region], norms: bool) -> Region:
    """Return the region of an operation's output, rounding included, from its inputs' regions."""
    boxes, clean = [each.box for each in inputs], operation(*(each.clean for each in inputs))
    box, rounding = operation.interval(*boxes), operation.rounding(*boxes)
    if rounding is not None:  # it is at least UNIT times any partial result, which may overflow
        rounding = rounding.where(rounding < UNIT * FP32.max, torch.inf)
    error = torch.zeros_like(clean) if rounding is None else rounding.expand_as(clean)
    box = Box(box.centre, box.radius + error)
    if not norms:
        reach = lengths((box.centre - clean).abs() + box.radius)
        return Region(box, clean, reach, reach, rounding)
    moved, drifted = sum(each.reach for each in inputs), sum(each.drift for each in inputs)
    reach, drift = (operation.lipschitz * each + lengths(error) for each in (moved, drifted))
    region = Region(box, clean, reach, drift, rounding)
    if isinstance(operation, Weighted):
        spread = operation.row_norms() * per_sample(inputs[0].reach, clean) + error
        region = region.within(clean - spread, clean + spread)
    to_corner = lengths((region.box.centre - clean).abs() + region.box.radius)
    return replace(region, reach=reach.fmin(to_corner))


def chunks(graph: OperationGraph, rows: Tensor, questions: int | None = None) -> tuple[Tensor, ...]:
    """Split `rows` into batches that fit in memory, with so many `questions` for each sample.

    By default there is one question for each class.
    """
    values = max(graph.widest * (questions or graph.outputs), graph.outputs**2) * 10
    return rows.split(max(VALUES_AT_ONCE // values, 1)) if len(rows) else ()

"""Building the `ReducedNetwork` of one sample from a graph and the regions of its values."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.bounds.certificates.budget import Budget
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.operations import Affine, Box, Concatenation, Rescale, Sum, dot
from rankwise.bounds.certificates.propagation import (
    LEAST_MARGIN,
    VALUES_AT_ONCE,
    Region,
    pass_cost,
    stay_finite,
)
from rankwise.bounds.certificates.reduced import InputSet, ReducedNetwork
from rankwise.bounds.certificates.relaxations import Lines, MaxPooling, RelaxedActivation
from rankwise.bounds.certificates.units import Curves, Kinks

MAX_ENTRIES = 50_000_000
"""In the matrices of a reduced network, to bound the memory."""
LINES = 17
"""On each side of a smooth activation. The search mixes them."""


class _Parts(NamedTuple):
    """A nonlinear operation, written as a linear function plus weighted units.

    Unit i reads z = (entry `entries[i]` of the picked input) − `shifts[i]`, and adds `weights[i]`·h
    to the same entry of the output. The linear function is `slope`·(picked input) + `offset`.
    """

    layer: Kinks | Curves
    entries: Tensor
    shifts: Tensor
    weights: Tensor
    slope: Tensor
    offset: Tensor
    unpick: Callable[[Tensor], Tensor] = lambda coefficients: coefficients
    """Carries coefficients back from the picked input: for pooling, each window's leader."""


def reduce_network(
    graph: OperationGraph,
    regions: list[Region],
    y: Tensor,
    norm: str,
    device: torch.device,
    budget: Budget,
) -> ReducedNetwork | None:
    """Reduce `graph` within the `regions` of one sample of class y, with the result on `device`.

    The result is None if it would not fit in memory or in the budget, or if a value is unbounded.
    """
    if not stay_finite(regions):
        return None
    parts: dict[int, _Parts] = {}
    first = _first_value(graph) if norm == "inf" else 0
    for value, operation in enumerate(graph.operations[first:], first + 1):
        box = regions[operation.sources[0]].box
        if isinstance(operation, MaxPooling):
            parts[value] = _pooling_parts(operation, box, device)
        elif isinstance(operation, RelaxedActivation):
            read = _smooth_parts if operation.curve.bend else _kinked_parts
            parts[value] = read(operation, box, device)
        elif not isinstance(operation, Affine | Sum | Concatenation):
            return None
    start, margins = regions[0], graph.margins(y, regions[0].clean)
    rows = margins.shape[1] + sum(len(each.entries) for each in parts.values())
    work = sum(len(each.entries) * pass_cost(graph, value) for value, each in parts.items())
    work += margins.shape[1] * pass_cost(graph)
    if rows * (rows + start.clean.numel()) > MAX_ENTRIES or work > budget.left:
        return None
    budget.spent += work

    found, at_once = [], max(VALUES_AT_ONCE // graph.widest, 1)
    follow = partial(_follow_back, graph, regions, parts, first)
    for value, each in parts.items():
        (source,) = graph.operations[value - 1].sources
        for entries in each.entries.split(at_once) if len(each.entries) else ():
            picks = margins.new_zeros(len(entries), each.offset.numel())
            picks = picks.scatter_(1, entries[:, None], 1).view(1, -1, *each.offset.shape[1:])
            found.append(follow(source, each.unpick(picks)))
    found += [follow(len(graph.operations), some) for some in margins.split(at_once, 1)]
    direct, links, bias, error = map(torch.cat, zip(*found, strict=True))
    shifts = [each.shifts for each in parts.values()]
    bias = bias - torch.cat([*shifts, bias.new_full(margins.shape[1:2], LEAST_MARGIN)])

    inputs = InputSet(*start.box)
    if norm == "2":
        scale = start.reach.clamp_min(1e-300)
        low, high = (
            ((end - start.clean) / scale).reshape(-1, 1).to(device)
            for end in (start.box.low, start.box.high)
        )
        inputs = InputSet(start.clean, scale, (low, high))
    origin, scale = inputs.origin, inputs.scale
    if first:  # δ keeps its direction, so that a corner of this box stands for one of the input's
        ends = [start.box.low, start.box.high]
        for operation in graph.operations[:first]:
            ends = [operation(end) for end in ends]
        origin, scale = (
            regions[first].box.centre,
            regions[first].box.radius.copysign(ends[1] - ends[0]),
        )
    bias, direct = bias + direct @ origin.flatten(), direct * scale.flatten()
    layers, matrices = tuple(each.layer for each in parts.values()), (direct, links, bias, error)
    ends = [end for layer in layers for end in (layer.low, layer.high)]
    if not all(each.isfinite().all() for each in (*matrices, *ends)):
        return None
    return ReducedNetwork(inputs, layers, *(each.to(device) for each in matrices))


def _first_value(graph: OperationGraph) -> int:
    """Return the value behind any smooth activation that acts on each input feature alone, or 0.

    Such steps, as in a contrast step, map a box onto a box. A search that starts from that box
    loses nothing, and needs no lines around those activations.
    """
    first = 0
    for value, operation in enumerate(graph.operations, 1):
        skipped = any(value - 1 in later.sources for later in graph.operations[value:])
        if skipped or operation.shape != graph.in_shape:
            break
        if isinstance(operation, RelaxedActivation) and operation.curve.bend:
            first = value
        elif not isinstance(operation, Rescale):
            break
    return first


def _follow_back(
    graph: OperationGraph,
    regions: list[Region],
    parts: dict[int, _Parts],
    first: int,
    value: int,
    coefficients: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Write linear functions of a value in terms of the value `first` and of the units' outputs.

    Returns their coefficients for those two, their constants, and the most that rounding adds.
    """
    pending, count = {value: coefficients}, coefficients.shape[1]
    bias, error = coefficients.new_zeros(2, 1, count)
    links = {i: coefficients.new_zeros(count, len(each.entries)) for i, each in parts.items()}
    for i in range(value, first, -1):
        if i not in pending:
            continue
        own, operation, rounding = pending.pop(i), graph.operations[i - 1], regions[i].rounding
        if rounding is not None:
            error = error + dot(own.abs(), rounding)
        if each := parts.get(i):
            links[i] = own[0].flatten(1)[:, each.entries] * each.weights
            earlier, bias = [each.unpick(own * each.slope)], bias + dot(own, each.offset)
        else:
            earlier, more = operation.backward(own, *(regions[j].box for j in operation.sources))
            bias = bias + more
        for source, part in zip(operation.sources, earlier, strict=True):
            pending[source] = pending[source] + part if source in pending else part
    joined = torch.cat([bias.new_zeros(count, 0), *links.values()], dim=1)
    return pending[first][0].flatten(1), joined, bias[0], error[0]


def _kinked_parts(activation: RelaxedActivation, box: Box, device: torch.device) -> _Parts:
    """Write a piecewise linear activation as its line at the box's low end, plus ReLUs.

    Each knot within the box adds one ReLU, weighted by the change of slope there.
    """
    knots, low, high = sorted(set(activation.curve.knots)), box.low, box.high
    outside = knots[0] - 1 - abs(knots[0]), knots[-1] + 1 + abs(knots[-1])
    points = low.new_tensor([outside[0], *knots, outside[1]])[:, None]
    values = torch.stack([activation(torch.full_like(low, z)).flatten() for z in points[:, 0]])
    slopes, inner = values.diff(dim=0) / points.diff(dim=0), points[1:-1]
    slope = slopes.gather(0, (inner <= low.flatten()).sum(0, keepdim=True)).view(low.shape)
    knot, entries = ((low.flatten() < inner) & (inner < high.flatten())).nonzero().T
    shifts, weights = inner[knot, 0], slopes.diff(dim=0)[knot, entries]
    layer = Kinks(*((end.flatten()[entries] - shifts).to(device) for end in (low, high)))
    return _Parts(layer, entries, shifts, weights, slope, activation(low) - slope * low)


def _smooth_parts(activation: RelaxedActivation, box: Box, device: torch.device) -> _Parts:
    """Make each neuron of a smooth activation a unit."""
    low, high = (end.flatten().to(device) for end in (box.low, box.high))
    layer = Curves(low, high, partial(activation.tangents, count=LINES))
    zero = torch.zeros_like(box.centre)
    return _Parts(layer, torch.arange(len(low)), zero.flatten(), zero.flatten() + 1, zero, zero)


def _pooling_parts(pooling: MaxPooling, box: Box, device: torch.device) -> _Parts:
    """Write each window's maximum as its leader z, plus a unit h if a rival can pass the leader.

    Then 0 ≤ h ≤ max(rival − z, 0), which lies below its chord from z's lowest value to the
    window's highest.
    """
    lowest = pooling(box.low)
    (entries,) = (pooling.rivals(box) > lowest).flatten().nonzero().T
    low, high, rival = (
        each.flatten()[entries] for each in (lowest, pooling(box.high), pooling.rivals(box))
    )
    share, zero = (rival - low) / (high - low), torch.zeros_like(low)
    lines = Lines(*(each.expand(2, -1) for each in (zero, zero, -share, share * high)))
    layer = Curves(low.to(device), high.to(device), lambda _: lines)
    one, unpick = torch.ones_like(lowest), partial(pooling.to_leaders, box=box)
    return _Parts(layer, entries, zero, zero + 1, one, one - 1, unpick)

"""Interval bounds alone (Gowal et al., 2018), in a form that can be trained through."""

import torch
from torch import Tensor

from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.operations import Box, Operation, Rescale, Reshape, Weighted, dot


def input_box(x: Tensor, threat: Threat) -> Box:
    """Return the smallest box around each sample that holds all its attacked versions."""
    return Box.between(threat.clipped(x - threat.epsilon), threat.clipped(x + threat.epsilon))


def interval_margins(graph: OperationGraph, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
    """Bound each margin z_y − zₖ from below in the threat's set, as (samples, wrong classes).

    Rounding is not counted, so this is for a loss and not for a certificate.
    """
    operations, boxes = list(graph.operations), [input_box(x, threat)]
    while isinstance(operations[-1], Reshape) and operations[-1].sources == [len(operations) - 1]:
        operations.pop()
    last = operations[-1]
    # A dense last layer is folded into the margins, which bounds them far more tightly.
    folded = isinstance(last, Weighted) and last.weights[0].ndim == 2 and len(last.shape) == 1
    clean: Tensor | None = x if threat.norm == "2" else None
    stretch = threat.epsilon
    for operation in operations[: -1 if folded else None]:
        boxes.append(operation.interval(*(boxes[i] for i in operation.sources)))
        if operation.sources != [len(boxes) - 2]:
            clean = None
        elif clean is not None:
            clean, stretch = _through_first_layer(operation, boxes, clean, stretch)
    margins = graph.margins(y, x)
    if not (folded and isinstance(last, Weighted)):
        return dot(margins, boxes[-1].centre) - dot(margins.abs(), boxes[-1].radius)
    box, (weight, bias) = boxes[last.sources[0]], last.weights
    rows = margins @ weight
    lowest = dot(rows, box.centre) - dot(rows.abs(), box.radius)
    return lowest if bias is None else lowest + margins @ bias


def _through_first_layer(
    operation: Operation, boxes: list[Box], clean: Tensor, stretch: float | Tensor
) -> tuple[Tensor | None, float | Tensor]:
    """Carry an ℓ2 ball through `operation`, and tighten the last box if that is the first layer.

    The ball is far smaller than the box around it, and stays a ball up to the first layer. Returns
    its new centre, or None once it is no ball, and its radius.
    """
    if isinstance(operation, Weighted):
        radius = (stretch * operation.row_norms()).expand_as(boxes[-1].centre)
        boxes[-1] = Box(operation(clean), radius)
    elif isinstance(operation, Reshape | Rescale):
        return operation(clean), stretch * operation.absolute(torch.ones_like(clean[:1])).max()
    return None, stretch

"""Branch and bound on the input, for networks with few features, on many samples at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rankwise.attacks.heads import two_or_more_logits
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates.counterexamples import confirm, for_rows
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.operations import Box
from rankwise.bounds.certificates.propagation import (
    Propagation,
    Region,
    chunks,
    lengths,
    pass_cost,
)

MAX_FEATURES, SPLITS, PIECES = 6, 14, 256
"""A ball in at most so many features is halved so often in each, with so many pieces open."""
HALVINGS, EARLY = 3, 2
"""So many lie between two tries. The first try leaves most samples open, so fewer follow it."""


class Split(NamedTuple):
    """What splitting found for each sample."""

    margins: Tensor
    """The lowest bound among its pieces."""
    counterexamples: Tensor
    """NaN where none was found."""
    work: Tensor
    crowded: Tensor
    """Whether it was given up for having too many open pieces."""


def split_inputs(
    model: nn.Module,
    graph: OperationGraph,
    x: Tensor,
    y: Tensor,
    threat: Threat,
    allowed: float,
) -> Split:
    """Try to prove or break each sample by halving its input box, and return the `Split`.

    A sample is given up once it has used the work `allowed`. It is safe if CROWN proves every
    piece, and broken if a piece's centre is wrong.
    """
    ball, features = Region.around(x.double(), threat), x[0].numel()
    box, owners = Box(*(part.flatten(1) for part in ball.box)), torch.arange(len(x))
    margins, work = torch.full_like(ball.reach, torch.inf), torch.zeros_like(ball.reach)
    counterexamples, crowded = torch.full_like(x, torch.nan), torch.zeros_like(y, dtype=torch.bool)
    broken, depth = crowded.clone(), 0
    while len(owners):
        pieces = Box(*(part.view(-1, *x.shape[1:]) for part in box))
        points = for_rows(threat, owners).project(ball.clean[owners], pieces.centre)
        if (suspect := is_wrong(two_or_more_logits(graph(points)), y[owners])).any():
            some = owners[suspect]
            points, wrong = confirm(
                model, x[some], y[some], for_rows(threat, some), points[suspect]
            )
            first = torch.full_like(y, len(wrong))
            first.scatter_reduce_(0, some[wrong], wrong.nonzero()[:, 0], "amin")
            broken[some[wrong]], counterexamples[some[wrong]] = True, points[first[some[wrong]]]
        # A corner of the box can lie outside an ℓ2 ball.
        nearest = ((pieces.centre - ball.clean[owners]).abs() - pieces.radius).clamp_min(0)
        needed = (lengths(nearest) <= ball.reach[owners]) & ~broken[owners]
        bounds = torch.full_like(needed, torch.inf, dtype=torch.float64)
        for rows in chunks(graph, needed.nonzero()[:, 0], graph.widest):
            piece = Box(pieces.centre[rows], pieces.radius[rows])
            reach = lengths(piece.radius)
            start = Region(piece, piece.centre, reach, torch.zeros_like(reach))
            regions = Propagation(graph, start, allowed, norms=False)
            bounds[rows] = regions.margins(y[owners[rows]]).amin(1)
            work.index_add_(0, owners[rows], regions.work + (4 + graph.outputs) * pass_cost(graph))
        counts = owners[bounds <= 0].bincount(minlength=len(x))
        crowded |= counts > PIECES
        goes_on = ~crowded & (work < allowed) & (depth < SPLITS * features)
        left = (bounds <= 0) & goes_on[owners]
        margins.scatter_reduce_(0, owners[~left], bounds[~left], "amin")
        owners, box = owners[left], Box(box.centre[left], box.radius[left])
        for _ in range(HALVINGS if depth else EARLY):
            centre, radius = box
            shift = radius / 2 * (torch.arange(features) == depth % features)
            box = Box(torch.cat([centre - shift, centre + shift]), (radius - shift).repeat(2, 1))
            owners, depth = owners.repeat(2), depth + 1
    return Split(margins.masked_fill(broken, -torch.inf), counterexamples, work, crowded)


def most_work(graph: OperationGraph, features: int) -> float:
    """Return the most work that `split_inputs` can do on one sample."""
    neurons = sum(torch.Size(each.shape).numel() for each in graph.operations)
    tries = PIECES * 2**HALVINGS * (SPLITS * features / HALVINGS + 1)
    return tries * (4 + graph.outputs + 2 * neurons) * pass_cost(graph)

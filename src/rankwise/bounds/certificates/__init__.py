"""Proving that no attack of a given size changes a prediction.

The true class must lead every other class throughout the ball. Each sample gets the best of these
methods, the quick ones first:

1. Intervals, together with an ℓ2 ball around each layer's clean value.
2. A Lipschitz constant. For a chain of at most 1,024 values a layer, it is ECLipsE-Fast (Xu and
   Sivaranjani, 2024), which is never above the product of the layers' norms.
3. Linear relaxation (CROWN; Zhang et al., 2018). Each activation is bounded by two lines, and the
   margin is followed back to the input. It is tried on the samples that no attack has broken, the
   nearest misses first, until 32 in a row have failed.
4. Splitting, for at most 6 features. The ball is halved until CROWN proves every piece, or a piece
   holds a wrong point, which makes the sample broken.

The effort limits the last two. It counts multiplications and not seconds, so the result is the same
on any machine. What is left counts as not proved. CROWN is left out where one sample would take
more than the whole effort, as for a ResNet-50 with 1,000 classes.

Everything runs on the CPU in double precision, on a copy of the weights. It adds the most that
rounding can change each layer in fp32, in any order of summation, and a margin must exceed 10⁻⁶.
Nothing is proved where a value may overflow. A cast to half precision is paid for, but arithmetic
in it is refused. TF32 is not covered, nor is convolution by Winograd's or Fourier's method, which
some libraries choose.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rankwise.attacks.modules import logits_of
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates.intervals import input_box
from rankwise.bounds.certificates.lipschitz import lipschitz_matrix
from rankwise.bounds.certificates.operations import UNIT, Box, dot
from rankwise.bounds.certificates.propagation import (
    VALUES_AT_ONCE,
    Propagation,
    Region,
    cost,
    lengths,
)
from rankwise.bounds.certificates.reading import read_graph
from rankwise.ops.chunks import joined

WORK = 2e11
"""Multiplications for the slow methods at an effort of 1: about half a minute on one core."""
QUESTION_VALUES = 4 * VALUES_AT_ONCE
"""The margins against many classes go back through a wide network in parts of this size."""
LEAST_MARGIN = 1e-6
"""A smaller lead could round to a tie in a last softmax or sigmoid."""
HOPELESS = 32
"""The nearest misses are tried first, so after this many failures in a row the rest are left."""
SPLIT_FEATURES, SPLITS, PIECES = 6, 14, 256
"""A ball in at most so many features is halved so often in each, with so many pieces open."""
FEW_PIECES = 256
"""So many take hardly longer than one, so fewer are halved several times before the next try."""


class Verdicts(NamedTuple):
    """Masks of the samples that are proved safe and that are broken. The others are undecided."""

    safe: Tensor
    broken: Tensor


class Certifier:
    """Proves samples safe for one network and one threat, within a budget of work."""

    def __init__(self, model: nn.Module, x: Tensor, threat: Threat, effort: float = 1.0) -> None:
        """Read `model` on samples like x. A layer that is not covered raises `InputError`."""
        self.model, self.threat, self.budget = model, threat, effort * WORK
        with torch.inference_mode(False), torch.no_grad():
            self.graph = read_graph(model, x)
            self._metric = lipschitz_matrix(self.graph, torch.empty(0, dtype=torch.float64))

    def reset_budget(self, effort: float) -> None:
        """Set the work that the slow methods may still do to this `effort`."""
        self.budget = effort * WORK

    def certify(self, x: Tensor, y: Tensor) -> Verdicts:
        """Decide for each sample whether it is safe, by the quick methods and then the slow."""
        margins = self.margins(x, y)
        return self.settle(x, y, margins, is_wrong(logits_of(self.model, x), y.to(x.device)))

    @torch.inference_mode(False)
    @torch.no_grad()
    def margins(self, x: Tensor, y: Tensor, refine: bool = False, layers: float = 1) -> Tensor:
        """Bound each sample's true-class lead under attack from below; above 0 proves it safe.

        `LEAST_MARGIN` is taken off. CROWN goes back through `layers` layers, and with `refine` it
        also tightens the hidden boxes. The defaults cost a few passes of the network: intervals,
        and Lipschitz constants.
        """
        if self.threat.epsilon == 0:
            return torch.where(is_wrong(logits_of(self.model, x).cpu(), y.cpu()), -1.0, 1.0)
        found = (
            self._lowest(self._ball(x[rows].cpu().double()), y[rows].cpu().long(), refine, layers)
            for rows in self._chunks(torch.arange(len(x)), self.graph.outputs if layers > 1 else 1)
        )
        return joined(found, len(x))

    @torch.inference_mode(False)
    @torch.no_grad()
    def settle(self, x: Tensor, y: Tensor, margins: Tensor, broken: Tensor) -> Verdicts:
        """Run the slow methods on the samples that `margins` and an attack have left undecided."""
        x, y, broken = x.cpu(), y.cpu().long(), broken.cpu().clone()
        margins = margins.masked_fill(broken, -torch.inf)
        if self.threat.epsilon > 0 and x[0].numel() <= SPLIT_FEATURES:
            for rows in self._open(margins, size=1024):
                safe, broken[rows] = self._split(x[rows], y[rows])
                margins[rows[safe]] = 1
        elif self.threat.epsilon > 0:
            one_pass = sum(map(cost, self.graph.operations))
            neurons = sum(math.prod(each.shape) for each in self.graph.operations)
            # A large network with many classes can use up all the effort before its first sample.
            affordable = self.graph.outputs * one_pass < max(self.budget, WORK)
            for refine in (False, True)[: affordable + (neurons * one_pass < self.budget)]:
                size = max(int(self.budget / 100 / (one_pass * (neurons if refine else 10))), 1)
                failures = 0
                for rows in self._open(margins, min(size, 256)):
                    margins[rows] = margins[rows].fmax(
                        self.margins(x[rows], y[rows], refine, math.inf)
                    )
                    failures = 0 if (margins[rows] > 0).any() else failures + len(rows)
                    if failures >= HOPELESS:
                        break
        return Verdicts((margins > 0) & ~broken, broken)

    def _open(self, margins: Tensor, size: int) -> Iterator[Tensor]:
        """Yield batches of undecided rows, the nearest misses first, while the budget lasts."""
        order = margins.argsort(descending=True, stable=True)
        undecided = order[(margins[order] <= 0) & (margins[order] > -torch.inf)]
        return (rows for rows in undecided.split(size) if len(rows) and self.budget > 0)

    def _chunks(self, rows: Tensor, questions: int) -> tuple[Tensor, ...]:
        """Split `rows` into batches that fit in memory with so many `questions` for each."""
        values = max(self.graph.widest * questions, self.graph.outputs**2) * 10
        return rows.split(max(VALUES_AT_ONCE // values, 1))

    def _ball(self, x: Tensor) -> Region:
        """Return the region of attacked inputs around x, with room for the rounding of x + δ."""
        slack = 4 * UNIT * (x.abs() + self.threat.epsilon)
        box = input_box(x, self.threat)
        box = Box(box.centre, box.radius + slack)
        reach = lengths((box.centre - x).abs() + box.radius)
        if self.threat.norm == "2":
            reach = reach.minimum(self.threat.epsilon * (1 + 64 * UNIT) + lengths(slack))
        return Region(box, x, reach, torch.zeros_like(reach))

    def _lowest(self, start: Region, y: Tensor, refine: bool, layers: float) -> Tensor:
        """Bound from below each sample's true-class lead over the input region `start`."""
        regions = Propagation(self.graph, start, refine)
        coefficients, end = self.graph.margins(y, start.clean), regions.regions[-1]
        if not end.reach.isfinite().any():  # the logits may overflow, so nothing is proved
            self.budget -= regions.work if layers > 1 else 0
            return torch.full_like(end.reach, -1e300)
        at_once = max(QUESTION_VALUES // (len(y) * self.graph.widest), 1)
        parts = [regions.lowest(some, layers=layers) for some in coefficients.split(at_once, 1)]
        lowest = torch.cat(parts, dim=1)
        if self._metric is not None:
            slopes = (coefficients @ self._metric * coefficients).sum(2).clamp_min(0).sqrt()
            moves = slopes * start.reach[:, None] + math.sqrt(2) * end.drift[:, None]
            lowest = lowest.fmax(dot(coefficients, end.clean) - moves)
        self.budget -= regions.work if layers > 1 else 0
        return (lowest.amin(1) - LEAST_MARGIN).nan_to_num(-1e300, -1e300, -1e300)

    def _split(self, x: Tensor, y: Tensor) -> Verdicts:
        """Halve each ball's box until CROWN proves every piece, or a piece's centre is wrong."""
        ball, features = self._ball(x.double()), x[0].numel()
        box, owners = Box(*(part.flatten(1) for part in ball.box)), torch.arange(len(x))
        broken, given_up = torch.zeros(2, len(x), dtype=torch.bool)
        depth = 0
        while depth <= SPLITS * features:
            pieces = Box(*(part.view(-1, *x.shape[1:]) for part in box))
            points = self.threat.project(x[owners], pieces.centre.to(x.dtype))
            broken[owners[is_wrong(logits_of(self.model, points), y[owners])]] = True
            # A corner of the box can lie outside an ℓ2 ball.
            nearest = ((pieces.centre - ball.clean[owners]).abs() - pieces.radius).clamp_min(0)
            left = (lengths(nearest) <= ball.reach[owners]) & ~broken[owners]
            for rows in self._chunks(left.nonzero()[:, 0], self.graph.widest) if left.any() else ():
                piece = Box(pieces.centre[rows], pieces.radius[rows])
                reach = lengths(piece.radius)
                start = Region(piece, piece.centre, reach, torch.zeros_like(reach))
                left[rows] = self._lowest(start, y[owners[rows]], True, math.inf) <= 0
            given_up |= owners[left].bincount(minlength=len(x)) > PIECES
            left &= ~given_up[owners]
            owners, box = owners[left], Box(box.centre[left], box.radius[left])
            if len(owners) == 0 or self.budget <= 0:
                break
            for _ in range(max(int(math.log2(FEW_PIECES / len(owners))), 1)):
                centre, radius = box
                shift = radius / 2 * (torch.arange(features) == depth % features)
                box = Box(
                    torch.cat([centre - shift, centre + shift]), (radius - shift).repeat(2, 1)
                )
                owners, depth = owners.repeat(2), depth + 1
        given_up[owners] = True
        return Verdicts(~given_up & ~broken, broken)

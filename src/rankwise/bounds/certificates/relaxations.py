"""The steps that are not linear, each held between two linear functions on its input's box."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rankwise.bounds.certificates.operations import FP32, UNIT, Box, Operation, dot

GRID = 8
"""Pieces in which a curve is compared with a line, between two of its knots."""
EXP_LIMIT = 88
"""exp is finite in fp32 up to here."""


@dataclass(frozen=True)
class Curve:
    """The facts about an activation σ's shape that are needed to hold it between two lines."""

    knots: tuple[float, ...] = (0.0,)
    """Between two of these σ is monotone and smooth."""
    bend: float = 0.0
    """At least |σ″| there."""
    slopes: tuple[float, float] = (0.0, 1.0)
    """The lowest and highest σ′."""
    convex: bool = False
    slack: float = 0.0
    """Covers a knot's last digits, and a jump where torch changes its formula."""
    overflows_above: float = math.inf
    """From this input on, a step within torch's formula may be infinite in fp32."""
    level: Callable[[Tensor], Tensor] | None = None
    """For an S-shaped curve, the z ≥ 0 at which σ′(±z) is a given slope."""


class Lines(NamedTuple):
    """The slope and intercept of a line below a function, and of one above it."""

    lower: Tensor
    below: Tensor
    upper: Tensor
    above: Tensor


def _tanh_level(slope: Tensor) -> Tensor:
    """Return the z ≥ 0 at which tanh has this slope, or comes nearest to it."""
    slope = slope.clamp(torch.finfo(slope.dtype).tiny, 1)
    return (1 - slope).sqrt().log1p() - slope.log() / 2


def curve_of(module: nn.Module | None) -> Curve | None:
    """Return the `Curve` of a standard activation, and None for a subclass or another module."""
    if module is None or getattr(nn, type(module).__name__, None) is not type(module):
        return None
    match module:
        case nn.ReLU():
            return Curve(convex=True)
        case nn.LeakyReLU(negative_slope=slope):
            return Curve(slopes=(min(slope, 1), max(slope, 1)), convex=slope <= 1)
        case nn.Hardtanh(min_val=low, max_val=high):  # ReLU6 too
            return Curve(knots=(low, high))
        case nn.ELU(alpha=alpha):
            slopes = min(alpha, 0), max(alpha, 1)
            return Curve(bend=abs(alpha), slopes=slopes, convex=0 <= alpha <= 1)
        case nn.Tanh():
            return Curve(bend=0.77, level=_tanh_level)
        case nn.Sigmoid():
            return Curve(bend=0.1, slopes=(0, 0.25), level=lambda s: 2 * _tanh_level(4 * s))
        case nn.Softplus(beta=beta, threshold=threshold) if (
            FP32.tiny <= beta <= FP32.max and threshold >= 20
        ):
            limit = EXP_LIMIT / beta if threshold > EXP_LIMIT else math.inf
            return Curve(bend=beta / 4, slack=5e-9 / beta, overflows_above=limit)
        case nn.SiLU():
            return Curve((-1.278465,), 0.5, (-0.1, 1.1), slack=1e-9)
        case nn.GELU():
            return Curve((-0.752,), 0.81, (-0.13, 1.13), slack=1e-6)
        case nn.Mish():
            return Curve((-1.192431,), 0.65, (-0.12, 1.09), slack=1e-8)
        case nn.Hardswish():
            return Curve((-3, -1.5, 3), 1 / 3, (-0.5, 1.5))
    return None


class RelaxedActivation(Operation):
    """An element-wise activation, which CROWN bounds by a lower and an upper line."""

    def __init__(self, function: Callable[[Tensor], Tensor], curve: Curve) -> None:
        self.function, self.curve = function, curve
        self.lipschitz = max(map(abs, curve.slopes))
        self._lined: tuple[Box, Lines] | None = None
        """The last box and its lines, which each later layer's refinement asks for again."""

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.function(inputs[0])

    def interval(self, *inputs: Box) -> Box:
        """Return the range of the activation over each input interval."""
        if self.curve.slopes[0] >= 0:
            return Box.between(self(inputs[0].low), self(inputs[0].high))
        values = self(torch.stack(self._corners(inputs[0])))
        return Box.between(values.amin(0), values.amax(0))

    def rounding(self, *inputs: Box) -> Tensor | None:
        """Bound fp32's error in each output, as a few roundings of the input and of the output.

        Either can be far the larger: near 0, Softplus is ln 2 / β.
        """
        (box,) = inputs
        if isinstance(self.function, nn.ReLU):
            return None
        output = self.interval(box).size
        if isinstance(self.function, nn.Hardtanh):  # only its two limits are rounded
            return 1.01 * UNIT * output + FP32.tiny
        error = 16 * UNIT * (max(self.lipschitz, 1) * (box.size + 1) + output) + self.curve.slack
        return error.where(box.high < self.curve.overflows_above, torch.inf)

    def bends_within(self, box: Box) -> Tensor:
        """Mark the neurons that are not linear on their box, where a tighter box would help."""
        inside = [(box.low < knot) & (knot < box.high) for knot in self.curve.knots]
        return torch.stack(inside).any(0) | (self.curve.bend > 0)

    def backward(self, coefficients: Tensor, *inputs: Box) -> tuple[list[Tensor], Tensor]:
        """Replace σ by its lower line for a positive coefficient, and else by its upper line.

        This is CROWN's step (Zhang et al., 2018).
        """
        if self._lined is None or self._lined[0] is not inputs[0]:
            self._lined = inputs[0], self._lines(inputs[0])
        lower, below, upper, above = self._lined[1]
        rising, falling = coefficients.clamp_min(0), coefficients.clamp_max(0)
        constant = dot(rising, below) + dot(falling, above)
        return [torch.addcmul(rising * lower[:, None], falling, upper[:, None])], constant

    def _lines(self, box: Box) -> Lines:
        """Return the line below σ and the line above it that leave the least area on the box."""
        if not self.curve.convex:
            return self._placed(box, self._envelope_slopes(box, 7, 3))
        # The tangent at the centre leaves the least area above it.
        lower, upper = self._chord(Box(box.centre, box.radius * 1e-3)), self._chord(box)
        above = torch.maximum(*(self(end) - upper * end for end in (box.low, box.high)))
        return Lines(lower, self._gaps(box, lower)[0], upper, above)

    def tangents(self, box: Box, count: int) -> Lines:
        """Return so many `Lines` that hold on the box, stacked along a new first dimension.

        They touch σ's convex and concave envelopes from one end to the other. Their slopes lie
        closer together near the extremes, where an S-shaped curve's slope changes slowly.
        """
        first, last = (self._envelope_slopes(box, 24, piece)[:, None] for piece in (0, 23))
        angles = torch.linspace(0, math.pi / 2, count).to(first).view(-1, *[1] * box.centre.ndim)
        return self._placed(box, first + (last - first) * angles.sin().square())

    def _envelope_slopes(self, box: Box, pieces: int, piece: int) -> Tensor:
        """Return the slopes of σ's convex and concave envelopes on one of the box's `pieces`.

        They follow from the chords that span the piece.
        """
        shares = torch.linspace(-1, 1, pieces + 1).to(box.centre).view(-1, *[1] * box.centre.ndim)
        reach = box.radius.clamp_min(1e-7)
        values = self(box.centre + shares * reach) / reach
        rise, run = (each[piece + 1 :] - each[: piece + 1, None] for each in (values, shares))
        chords = rise / run
        return torch.stack([chords.amin(1).amax(0), chords.amax(1).amin(0)])

    def _placed(self, box: Box, slopes: Tensor) -> Lines:
        """Return the lines below σ that have `slopes[0]`, and those above that have `slopes[1]`."""
        below, above = self._gaps(Box(*(part.expand_as(slopes) for part in box)), slopes)
        return Lines(slopes[0], below[0], slopes[1], above[1])

    def _chord(self, box: Box) -> Tensor:
        """Return the slope of σ's chord across the box.

        Any slope is sound, because `_gaps` then places the line.
        """
        reach = box.radius.clamp_min(1e-7)
        return (self(box.centre + reach) - self(box.centre - reach)) / (2 * reach)

    def _corners(self, box: Box) -> list[Tensor]:
        """List the box's ends and the knots within it, between which σ is monotone and smooth."""
        low, high = box.low, box.high
        return [low, *(low.clamp_min(knot).minimum(high) for knot in self.curve.knots), high]

    def _gaps(self, box: Box, slope: Tensor) -> tuple[Tensor, Tensor]:
        """Bound the lowest and the highest value of σ(z) − slope·z on the box.

        They lie at the ends, at a knot, or where σ′ is the slope. Where those last points are not
        known, a grid stands in: between two points h apart, the value leaves their range by at most
        bend·h²/8.
        """
        if self.curve.level:
            low, high, level = box.low, box.high, self.curve.level(slope)
            points = torch.stack([low, high, level.clamp(low, high), (-level).clamp(low, high)])
            gaps = self(points) - slope * points
            return gaps.amin(0), gaps.amax(0)
        pieces = GRID if self.curve.bend else 1
        shares = torch.linspace(0, 1, pieces + 1).to(slope).reshape(-1, *[1] * slope.ndim)
        lows, highs = [], []
        for start, end in pairwise(self._corners(box)):
            points = start + shares * (end - start)
            gaps = self(points) - slope * points
            missed = self.curve.bend * ((end - start) / pieces) ** 2 / 8
            lows.append(gaps.amin(0) - missed)
            highs.append(gaps.amax(0) + missed)
        return torch.stack(lows).amin(0), torch.stack(highs).amax(0)


class MaxPooling(Operation):
    """Max pooling as a step of a certificate. `apart` says that its windows do not overlap."""

    def __init__(self, function: Callable[[Tensor], Tensor], apart: bool) -> None:
        self.function, self.apart = function, apart
        self.lipschitz = 1.0 if apart else torch.inf

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.function(inputs[0])

    def interval(self, *inputs: Box) -> Box:
        """Return the box from the maxima of the lower ends to the maxima of the upper ends."""
        return Box.between(self(inputs[0].low), self(inputs[0].high))

    def backward(self, coefficients: Tensor, *inputs: Box) -> tuple[list[Tensor], Tensor]:
        """Bound linear functions of the maxima from below by linear functions of the inputs.

        A window's maximum is at least its leader: the input with the highest low end. It is at most
        the window's highest value, or the leader where no other input can pass that.
        """
        (box,) = inputs
        passed = coefficients * ((coefficients > 0) | (self.rivals(box) <= self(box.low))[:, None])
        return [self.to_leaders(passed, box)], dot(coefficients - passed, self(box.high))

    def rivals(self, box: Box) -> Tensor:
        """Bound from above each window's inputs other than its leader."""
        if not self.apart:
            return self(box.high)
        leaders = self.to_leaders(torch.ones_like(self(box.low))[:, None], box)[:, 0]
        return self(box.high.masked_fill(leaders == 1, -torch.inf))

    def to_leaders(self, coefficients: Tensor, box: Box) -> Tensor:
        """Put each window's coefficient on its input with the highest low end. Ties may share."""
        with torch.enable_grad():
            low = box.low.repeat_interleave(coefficients.shape[1], 0).detach().requires_grad_()
            (before,) = torch.autograd.grad(self(low), low, coefficients.flatten(0, 1))
        return before.unflatten(0, coefficients.shape[:2])

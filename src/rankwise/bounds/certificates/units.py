"""The nonlinear units of a `ReducedNetwork`, and the lines that stand for them in a bound.

Tensors are (units, branches). A unit turns its input z into h. A lower bound on a·h takes a line
below h where the coefficient a is positive, and one above it elsewhere. Each unit has one
parameter in each branch, and every allowed value of it gives a sound bound.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.bounds.certificates.operations import Box
from rankwise.bounds.certificates.relaxations import Lines


class Line(NamedTuple):
    """The line h = slope·z + intercept that a bound takes for each unit."""

    slope: Tensor
    intercept: Tensor
    passed: Tensor
    """The coefficient that z gets: a·slope, and the multiplier of a split."""
    gradient: Callable[[Tensor], Tensor]
    """Gives the bound's gradient by the parameter, from the z at which the bound is reached."""


Relaxation = Callable[[Tensor, Tensor], Line]
"""(coefficients a, parameters) → the lines."""


@dataclass(frozen=True)
class Kinks:
    """A layer of ReLUs whose inputs lie between `low` < 0 and `high` > 0.

    A ReLU that is not split lies below its chord and above α·z, for its parameter α from 0 to 1. A
    split one is linear, and its parameter is the multiplier β ≥ 0 of the constraint ±z ≥ 0.
    """

    low: Tensor
    high: Tensor

    def start(self) -> Tensor:
        """Return CROWN's slopes, as the first parameters."""
        return (self.high > -self.low).float()

    def chord(self, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the slope and the intercept of each ReLU's chord, as columns."""
        slope = self.high / (self.high - self.low)
        return slope.to(like)[:, None], (-slope * self.low).to(like)[:, None]

    def relaxation(self, splits: Tensor) -> Relaxation:
        """Relax the layer in branches where `splits` is 1 for z ≥ 0, −1 for z ≤ 0, and else 0."""
        free, active = 1 - splits.abs(), splits.clamp_min(0)
        upper, above = self.chord(splits)
        upper, above = torch.addcmul(active, free, upper), free * above

        def lines(a: Tensor, parameters: Tensor) -> Line:
            """Choose each ReLU's line for the coefficients a."""
            rising = a.clamp_min(0)
            is_rising = rising.sign()
            slope = upper.lerp(torch.addcmul(active, free, parameters), is_rising)
            return Line(
                slope,
                torch.addcmul(above, above, is_rising, value=-1),
                (slope * a).addcmul_(splits, parameters, value=-1),
                lambda z: (free * rising).sub_(splits).mul_(z),
            )

        return lines


class Curves:
    """A layer of units that are never split, such as sigmoids, with inputs from `low` to `high`.

    `lines_on` gives a row of several `Lines` that hold on a box. A unit's parameter moves along
    that row, and mixes the two nearest. At ½ it takes the line that is nearest at the box's centre.
    """

    def __init__(self, low: Tensor, high: Tensor, lines_on: Callable[[Box], Lines]) -> None:
        self.low, self.high, self.lines_on = low, high, lines_on
        lower, below, upper, above = lines_on(Box.between(low.cpu(), high.cpu()))
        self.count, centre = len(lower), (low + high).cpu() / 2
        nearest = (lower * centre + below).argmax(0), (upper * centre + above).argmin(0)
        self.nearest = torch.stack(nearest)[:, :, None].to(low)
        self.slopes = torch.cat([lower, upper]).T.contiguous().to(low)
        self.intercepts = torch.cat([below, above]).T.contiguous().to(low)

    def start(self) -> Tensor:
        """Return ½ for each unit, as the first parameters."""
        return torch.full_like(self.low, 0.5).float()

    def relaxation(self, splits: Tensor) -> Relaxation:
        """Relax the layer, in the dtype of `splits`, which are all 0."""
        slopes, intercepts = self.slopes.to(splits), self.intercepts.to(splits)
        slope_steps, intercept_steps = slopes.diff(), intercepts.diff()
        last = self.count - 1
        origins = self.nearest.to(splits) - last

        def lines(a: Tensor, parameters: Tensor) -> Line:
            """Choose each unit's line for the coefficients a."""
            falls = a.clamp_max(0).sign_().nan_to_num_().neg_()
            place = origins[0].lerp(origins[1], falls).add_(parameters, alpha=2 * last)
            first = place.clamp_(0, last).floor().clamp_max_(last - 1)
            share, index = place - first, first.add_(falls, alpha=self.count).long()
            turn, lift = slope_steps.gather(1, index), intercept_steps.gather(1, index)
            slope = slopes.gather(1, index).addcmul_(share, turn)
            intercept = intercepts.gather(1, index).addcmul_(share, lift)
            return Line(slope, intercept, slope * a, lambda z: torch.addcmul(lift, turn, z).mul_(a))

        return lines

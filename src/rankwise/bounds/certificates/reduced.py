"""A network around one sample, reduced to the units that are not linear there."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from rankwise.bounds.certificates.units import Curves, Kinks


@dataclass(frozen=True)
class InputSet:
    """The vectors δ that stand for the attacked inputs `origin` + `scale`·δ.

    In ℓ∞ they fill the cube from −1 to 1. In ℓ2 they lie in the unit ball, and between `limits`.
    """

    origin: Tensor
    scale: Tensor
    limits: tuple[Tensor, Tensor] | None = None

    def lowest(self, g: Tensor) -> Tensor:
        """Bound g·δ from below, for each column of g."""
        if self.limits is None:
            return -g.abs().sum(0)
        low, high = (end.to(g) for end in self.limits)
        point, price = self._priced(g)
        in_ball = (g * point).sum(0) + price / 2 * (point.square().sum(0) - 1)
        return in_ball.fmax(torch.minimum(g * low, g * high).sum(0))

    def highest_at(self, g: Tensor) -> Tensor:
        """Return the δ at which g·δ is highest, or nearly so in ℓ2, for each column of g."""
        return g.sign() if self.limits is None else self._priced(-g)[0]

    def _priced(self, g: Tensor) -> tuple[Tensor, Tensor]:
        """Minimise g·δ + λ(‖δ‖² − 1)/2 between the limits, and return δ and λ.

        Every λ > 0 gives a lower bound in the ball, and the best is the one that makes ‖δ‖ = 1.
        """
        low, high = (end.to(g) for end in self.limits or ())
        price, point = g.new_ones(g.shape[1]), g
        for _ in range(4):
            price = (price * point.square().sum(0).sqrt()).clamp_min(1e-30)
            point = (g / -price).clamp(low, high)
        return point, price

    def points(self, offsets: Tensor) -> Tensor:
        """Return the inputs that the columns of `offsets` stand for, as a batch."""
        return self.origin + self.scale * offsets.T.to(self.origin).unflatten(1, self.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one input."""
        return tuple(self.origin.shape[1:])


@dataclass(frozen=True)
class ReducedNetwork:
    """The equations z = `direct`·δ + `links`·h + `bias` ± `error`, which fp32's values obey.

    Each row is the input z of a unit, and h holds the units' outputs. A row depends only on the
    units of earlier `layers`. The last rows belong to no unit: they are the margins. Whatever is
    linear around the sample is multiplied out, be it a convolution, a skip connection or a ReLU
    that cannot change its sign. `error` holds all the rounding on the way.
    """

    inputs: InputSet
    layers: tuple[Kinks | Curves, ...]
    direct: Tensor
    links: Tensor
    bias: Tensor
    error: Tensor

    @cached_property
    def spans(self) -> list[slice]:
        """The rows of each layer."""
        ends = accumulate((len(layer.low) for layer in self.layers), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @property
    def units(self) -> int:
        """The number of units, which is also the row of the first margin."""
        return self.links.shape[1]

    @cached_property
    def single(self) -> "ReducedNetwork":
        """A copy in fp32, for the search. It proves nothing."""
        direct, links, bias, error = (each.float() for each in self._rows)
        return replace(self, direct=direct, links=links, bias=bias, error=error)

    @property
    def _rows(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The four tensors with a row for each equation: `direct`, `links`, `bias` and `error`."""
        return self.direct, self.links, self.bias, self.error

    def tightened(self, index: int, low: Tensor, high: Tensor) -> "ReducedNetwork":
        """Return the network with these further limits on the inputs of layer `index`.

        The ReLUs that they fix as on or off are multiplied out. The layer stays, even if empty.
        """
        layer, span, layers = self.layers[index], self.spans[index], list(self.layers)
        low, high = layer.low.fmax(low), layer.high.fmin(high)
        if isinstance(layer, Curves):
            layers[index] = Curves(low, high, layer.lines_on)
            return replace(self, layers=tuple(layers))
        unstable = (low < 0) & (high > 0)
        layers[index] = Kinks(low[unstable], high[unstable])
        on = span.start + (low >= 0).nonzero()[:, 0]
        kept = torch.ones_like(self.bias, dtype=torch.bool)
        kept[span] = unstable
        through = self.links[:, on][kept]
        direct, links, bias = (each[kept] + through @ each[on] for each in self._rows[:3])
        error = self.error[kept] + through.abs() @ self.error[on]
        links = links[:, kept[: self.units]]
        return ReducedNetwork(self.inputs, tuple(layers), direct, links, bias, error)

"""Lower bounds on the rows of a `ReducedNetwork`, with optimised slopes α and multipliers β.

This is the bound of α-CROWN (Xu et al., 2021) and β-CROWN (Wang et al., 2021), which is the dual of
a linear programme. Adam raises it in fp32. Its gradient needs no autograd: it follows from one pass
forwards, along the chosen lines, from the input at which the bound is reached. Only the last
evaluation counts, and that is in double precision.

Tensors are (units, branches).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.bounds.certificates.budget import CALL, Budget
from rankwise.bounds.certificates.reduced import ReducedNetwork
from rankwise.bounds.certificates.units import Kinks, Line, Relaxation

LAST_RATE = 0.1
"""Adam's step shrinks to this share of its first size."""
OVERHEAD = 4
"""Setting up a batch and checking its bounds is the work of so many steps."""
SMOOTH_SCALE = 0.2
"""A smooth unit's line starts near its best place, so its steps are shorter than a ReLU's."""
MOMENTUM, AVERAGING = 0.6, 0.25
"""Adam's β₁, and the weight of the latest point in the mean of the points that were reached."""


class Branches(NamedTuple):
    """A batch of questions, each for the lowest value of `signs` × z[`rows`] under its `splits`."""

    rows: Tensor
    signs: Tensor
    splits: Tensor
    """1 where a ReLU is taken as on, −1 where it is taken as off, and else 0."""
    parameters: Tensor


class Solution(NamedTuple):
    """What `Dual.optimise` found for a batch of branches."""

    bounds: Tensor
    """Proved, in double precision."""
    parameters: Tensor
    coefficients: Tensor
    """Of each unit's output in the bound."""
    values: Tensor
    """Each unit's input z, near the optimum of the relaxed problem."""
    offsets: Tensor
    """The network's input δ there."""


class _Pass:
    """The passes through the first layers of a network, for one batch, in the network's dtype."""

    def __init__(self, network: ReducedNetwork, depth: int, branches: Branches) -> None:
        self.network, count = network, len(branches.splits)
        splits, signs = branches.splits.to(network.bias), branches.signs.to(network.bias)
        self.layers: list[tuple[slice, Relaxation]] = [
            (span, layer.relaxation(splits[span]))
            for layer, span in zip(network.layers[:depth], network.spans, strict=False)
            if len(layer.low)
        ]
        self.direct, self.bias = network.direct[:count], network.bias[:count, None]
        self.on_input = (network.direct[branches.rows].T * signs).contiguous()
        self.on_units = (network.links[branches.rows, :count].T * signs).contiguous()
        self.constant = signs * network.bias[branches.rows] - network.error[branches.rows]

    def backward(self, parameters: Tensor) -> tuple[list[Line], Tensor, Tensor, Tensor]:
        """Return each layer's lines, and the coefficients of the units' h, their z, and δ."""
        on_outputs, on_inputs, lines = self.on_units.clone(), torch.empty_like(parameters), []
        for span, relaxation in reversed(self.layers):
            lines.append(line := relaxation(on_outputs[span], parameters[span]))
            on_inputs[span] = line.passed
            if span.start:
                links = self.network.links[span, : span.start]
                on_outputs[: span.start].addmm_(links.T, line.passed)
        return lines[::-1], on_outputs, on_inputs, self.on_input.addmm(self.direct.T, on_inputs)

    def forward(self, lines: list[Line], away: Tensor) -> tuple[Tensor, Tensor]:
        """Return each z along the lines from δ = −`away`, and the gradient by the parameters."""
        z = self.bias.addmm(self.direct, away, alpha=-1)
        h, gradient = torch.empty_like(z), torch.empty_like(z)
        for (span, _), line in zip(self.layers, lines, strict=True):
            if span.start:
                z[span].addmm_(self.network.links[span, : span.start], h[: span.start])
            torch.addcmul(line.intercept, line.slope, z[span], out=h[span])
            gradient[span] = line.gradient(z[span])
        return z, gradient

    def bounds(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Return each branch's lower bound, and the coefficients of the units' outputs in it."""
        lines, on_outputs, on_inputs, g = self.backward(parameters.to(self.bias))
        bounds = self.constant + self.network.inputs.lowest(g) + self.bias[:, 0] @ on_inputs
        bounds -= self.network.error[: len(on_inputs)] @ on_inputs.abs()
        for (span, _), line in zip(self.layers, lines, strict=True):
            bounds += (on_outputs[span] * line.intercept).sum(0)
        return bounds.where(bounds.isfinite(), -torch.inf), on_outputs


class Dual:
    """Bounds the rows of `network` that depend only on its first `depth` layers."""

    def __init__(self, network: ReducedNetwork, depth: int, budget: Budget) -> None:
        self.network, self.depth, self.budget = network, depth, budget
        layers, none = network.layers[:depth], network.single.bias[:0]
        self.start = torch.cat([none, *(layer.start() for layer in layers)])
        self.low = torch.cat([none, *(layer.low.float() for layer in layers)])[:, None]
        self.high = torch.cat([none, *(layer.high.float() for layer in layers)])[:, None]
        kinds = (torch.full_like(layer.low, isinstance(layer, Kinks)) for layer in layers)
        self.is_kink = torch.cat([none, *kinds])[:, None] > 0
        self.units, inputs = len(self.start), network.direct.shape[1]
        accesses = 300 * (self.units + 2 * int((~self.is_kink).sum())) + 40 * inputs
        accesses += 300 * inputs * (network.inputs.limits is not None)
        self._branch_cost = self.units * (2 * inputs + self.units) + accesses

    def cost(self, branches: int, steps: int) -> float:
        """Estimate the work of optimising so many branches for so many steps."""
        products = (branches + 10) * self._branch_cost  # reading the matrices costs 10 branches
        return (steps + OVERHEAD) * (CALL * (20 + 25 * self.depth) + products)

    def bounds(self, branches: Branches) -> Tensor:
        """Return the branches' proved lower bounds, with their parameters as they are."""
        return _Pass(self.network, self.depth, branches).bounds(branches.parameters)[0]

    def optimise(self, branches: Branches, steps: int, rate: Tensor | float) -> Solution:
        """Raise the branches' bounds by so many `steps` of Adam, starting at this `rate`."""
        search = _Pass(self.network.single, self.depth, branches)
        parameters, is_split = branches.parameters.clone(), branches.splits.abs().float()
        ceiling = 1 + 1e30 * is_split
        mean, square, values = parameters.new_zeros(3, *parameters.shape)
        for step in range(steps):
            lines, on_outputs, _, g = search.backward(parameters)
            away = self.network.inputs.highest_at(g)
            z, gradient = search.forward(lines, away)
            if step == 0:
                scale = rate * self._scales(on_outputs, parameters, is_split)
            mean.lerp_(gradient, 1 - MOMENTUM)
            square.addcmul_(gradient, gradient)
            values.lerp_(z, max(AVERAGING, 1 / (step + 1)))
            size = LAST_RATE ** (step / steps) * (step + 1) ** 0.5 / (1 - MOMENTUM ** (step + 1))
            parameters.addcdiv_(mean * scale, square.sqrt().add_(1e-20), value=size)
            parameters = parameters.nan_to_num_(0).clamp_min_(0).minimum(ceiling)
        bounds, coefficients = _Pass(self.network, self.depth, branches).bounds(parameters)
        self.budget.spent += self.cost(len(bounds), steps)
        return Solution(bounds, parameters, coefficients.float(), values, -away)

    def _scales(self, coefficients: Tensor, parameters: Tensor, is_split: Tensor) -> Tensor:
        """Return the natural size of each parameter: fixed for a slope, and a coefficient's for β.

        It grows with β itself, because in a branch that is empty the bound rises without end.
        """
        sizes, widths = coefficients.abs(), (self.high - self.low).clamp_min(1e-20)
        typical = (sizes * widths).mean(0) / widths
        return (sizes + typical + parameters) * is_split + (1 - is_split) * torch.where(
            self.is_kink, 1, SMOOTH_SCALE
        )

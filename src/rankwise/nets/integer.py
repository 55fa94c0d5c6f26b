"""A network whose weights are whole numbers times one step for each layer: all that its file holds.

The weights come from exact products, so every machine rebuilds the same ones.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rankwise.errors import InputError
from rankwise.nets.layers import Layer, Shape, make_activation, standard_layer
from rankwise.nets.scaling import Scaling

TAPS = 3
BIAS_STEPS = 2
"""A bias moves in this many of its layer's steps."""

STEP_BITS, _DROPPED_BITS, _LEAST_STEP = 11, 17, (127 - 20) << 6
"""A step is an fp32 number cut to 5 bits of exponent, from 2⁻²⁰, and 6 bits of fraction."""


def step_codes(steps: Tensor) -> Tensor:
    """Encode step sizes as 11-bit codes, rounding each down by at most 1.6%."""
    codes = (steps.detach().float().view(torch.int32) >> _DROPPED_BITS) - _LEAST_STEP
    return codes.clamp(0, 2**STEP_BITS - 1)


def step_sizes(codes: Tensor) -> Tensor:
    """Decode the codes of `step_codes` into fp32 step sizes."""
    return ((codes.int() + _LEAST_STEP) << _DROPPED_BITS).view(torch.float32)


class LayerPlan(NamedTuple):
    """The shape of one quantised layer, and whether it has a bias and a 2 × 2 maximum after it."""

    shape: Shape
    """Of the kernel or the matrix."""
    rank: int
    """0 is no limit."""
    bias: bool
    pooled: bool

    @property
    def parts(self) -> list[Shape]:
        """The shapes of the layer's whole numbers: a matrix or two factors, and then any bias."""
        rows, columns = self.shape[0], math.prod(self.shape[1:])
        factors = [(rows, self.rank), (self.rank, columns)] if self.rank else [(rows, columns)]
        return [*factors, *[(rows,)] * self.bias]

    @property
    def size(self) -> int:
        """How many whole numbers the layer stores."""
        return sum(map(math.prod, self.parts))

    def unpacked(self, numbers: Tensor) -> Layer:
        """Turn the layer's flat whole numbers into its weight and bias, in units of its step."""
        parts = numbers.split([math.prod(shape) for shape in self.parts])
        left, *others = (part.view(shape) for part, shape in zip(parts, self.parts, strict=True))
        weight = left @ others[0] if self.rank else left
        return weight.view(self.shape), BIAS_STEPS * others[-1] if self.bias else None


@dataclass(frozen=True)
class Plan:
    """The architecture of a quantised network.

    Pixels are sharpened by `contrast` and averaged over squares of side `pool`. Convolutions
    follow, with a 2 × 2 maximum after the first and the last, and then dense layers.
    """

    in_shape: Shape
    channels: Shape
    widths: Shape
    """Of the dense layers. The last is the number of classes."""
    ranks: Shape
    activation: str
    bias: bool
    pool: int
    contrast: int

    def layers(self) -> list[LayerPlan]:
        """Work out each layer's shape, and raise `InputError` if the images are too small."""
        shapes: list[Shape] = []
        pooled = {0, len(self.channels) - 1} if self.channels else set()
        depth, sides = self.in_shape[0], [side // self.pool for side in self.in_shape[1:]]
        for j, width in enumerate(self.channels):
            shapes.append((width, depth, TAPS, TAPS))
            depth, sides = width, [(side - TAPS + 1) // (1 + (j in pooled)) for side in sides]
            if len(sides) != 2 or min(sides) < 1:
                raise InputError(
                    f"Samples of shape {self.in_shape} are not images large enough for "
                    f"{len(self.channels)} convolutions after model.pool={self.pool}. Choose image "
                    "data, a smaller model.pool, or fewer model.channels."
                )
        inputs = [depth * math.prod(sides), *self.widths]
        shapes += zip(self.widths, inputs, strict=False)
        return [
            LayerPlan(
                shape, r if r < min(shape[0], math.prod(shape[1:])) else 0, self.bias, j in pooled
            )
            for j, (shape, r) in enumerate(zip(shapes, self.ranks, strict=True))
        ]

    def front(self) -> nn.Sequential:
        """Build the fixed layers that sharpen and shrink the pixels before the first weights.

        tanh(contrast·(x − ½)) hardly moves when a black or white pixel is slightly attacked.
        """
        sharpen = [Scaling((), 0.5, 1 / self.contrast), nn.Tanh()] if self.contrast else []
        shrink = [nn.AvgPool2d(self.pool)] if self.pool > 1 else []
        return nn.Sequential(*sharpen, *shrink, *[Scaling((), -1.0, 2 / 3)] * bool(self.contrast))


class IntegerNetwork(NamedTuple):
    """A quantised network as its file holds it: the plan, and each layer's step and numbers."""

    plan: Plan
    steps: list[int]
    """Each layer's step, as `step_codes` gives it."""
    numbers: list[list[int]]

    @torch.inference_mode(False)
    def build(self) -> nn.Sequential:
        """Build the network from standard layers, on the CPU and in evaluation mode."""
        modules, flat = list(self.plan.front()), False
        steps = step_sizes(torch.tensor(self.steps))
        for layer, step, numbers in zip(self.plan.layers(), steps, self.numbers, strict=True):
            weight, bias = layer.unpacked(torch.tensor(numbers))
            if weight.ndim == 2:
                modules, flat = modules + [nn.Flatten()] * (not flat), True
            bias = None if bias is None else bias.float() * step
            module = standard_layer(channels_last(weight.float() * step), bias)
            pooling = [nn.MaxPool2d(2)] * layer.pooled
            modules += [module, *pooling, make_activation(self.plan.activation)]
        return nn.Sequential(*modules[:-1]).eval()


def channels_last(weight: Tensor) -> Tensor:
    """Lay a kernel out channels last, where a CPU convolves and pools about twice as fast."""
    return weight.clone(memory_format=torch.channels_last) if weight.ndim == 4 else weight

"""Convolutional networks (Appendices A.2 and A.3). The channels start at `width` and double.

The appendix gives no kernels or strides, so these follow DCGAN: stride 2, padding 1 and a kernel
of 4, or of 3 where the side is odd (28 → 14 → 7 → 4), and a generator that ends in tanh.
"""

import math
from typing import NamedTuple

from torch import Tensor, nn

from rankwise.errors import InputError
from rankwise.nets.layers import Shape, check_sizes, make_activation


class LeakyTanh(nn.Module):
    """tanh(x) + x/200.

    Plain tanh reaches a black pixel only at −∞. On mostly black images that can drive the whole
    output into saturation, where no gradient brings it back.
    """

    def forward(self, x: Tensor) -> Tensor:
        return x.tanh() + x / 200


class _Stage(NamedTuple):
    """One halving of the image; the generator runs it backwards."""

    outer_channels: int
    inner_channels: int
    kernel: tuple[int, int]


def _plan(image: Shape, width: int, count: int | None) -> tuple[list[_Stage], Shape]:
    """The stages, and the shape of the innermost feature map. By default they end near 4 × 4."""
    if len(image) != 3:
        raise InputError(f"A convolutional network needs images, but a sample has shape {image}.")
    if type(width) is not int or width < 1:
        raise InputError(f"width={width} must be a whole number of at least 1.")
    channels, rows, columns = image
    stages = []
    for inner in (
        width * 2**j for j in range(count or max(round(math.log2(max(image[1:]) / 4)), 1))
    ):
        stages.append(_Stage(channels, inner, (4 - rows % 2, 4 - columns % 2)))
        channels, rows, columns = inner, math.ceil(rows / 2), math.ceil(columns / 2)
    return stages, (channels, rows, columns)


def _dense(inputs: int, hidden: int | None, outputs: int, activation: str) -> list[nn.Module]:
    if hidden is None:
        return [nn.Linear(inputs, outputs)]
    check_sizes("dense", [hidden])
    return [nn.Linear(inputs, hidden), make_activation(activation), nn.Linear(hidden, outputs)]


def conv_down(
    in_shape: Shape,
    out_shape: Shape,
    width: int,
    activation: str = "relu",
    stages: int | None = 3,
    instance_norm: bool = False,
    dense: int | None = None,
) -> nn.Sequential:
    """Images to vectors: the encoder and the critic. `instance_norm` follows stages 2 and 3, and
    `dense` is the size of a hidden layer after them all.
    """
    plan, features = _plan(in_shape, width, stages)
    layers: list[nn.Module] = []
    for j, (outer, inner, kernel) in enumerate(plan):
        layers.append(nn.Conv2d(outer, inner, kernel, 2, 1))
        if instance_norm and j in (1, 2):
            layers.append(nn.InstanceNorm2d(inner, affine=True))
        layers.append(make_activation(activation))
    head = _dense(math.prod(features), dense, out_shape[0], activation)
    return nn.Sequential(*layers, nn.Flatten(), *head)


def conv_up(
    in_shape: Shape,
    out_shape: Shape,
    width: int,
    activation: str = "relu",
    stages: int | None = 3,
    batch_norm: bool = False,
    dense: int | None = None,
) -> nn.Sequential:
    """Vectors to images in about [−1, 1]: the generator.

    With `batch_norm` it is Appendix A.3's, which has no activation before its first convolution.
    """
    plan, features = _plan(out_shape, width, stages)
    layers = [
        *_dense(in_shape[0], dense, math.prod(features), activation),
        nn.Unflatten(1, features),
    ]
    for j, (outer, inner, kernel) in enumerate(reversed(plan)):
        if batch_norm and j > 0:
            layers.append(nn.BatchNorm2d(inner))
        if j > 0 or not batch_norm:
            layers.append(make_activation(activation))
        layers.append(nn.ConvTranspose2d(inner, outer, kernel, 2, 1))
    return nn.Sequential(*layers, LeakyTanh())

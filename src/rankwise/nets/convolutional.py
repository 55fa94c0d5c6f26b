"""Convolutional networks (Appendix A.2), with `width`, 2·`width` and 4·`width` channels.

The appendix gives no kernels or strides, so these follow DCGAN: stride 2, padding 1 and a kernel
of 4, or of 3 where the side is odd (28 → 14 → 7 → 4), and a generator that ends in tanh.
"""

import math
from typing import NamedTuple

from torch import Tensor, nn

from rankwise.errors import InputError
from rankwise.nets.layers import Shape, make_activation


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


def _plan(image: Shape, width: int) -> tuple[list[_Stage], Shape]:
    """The three stages, and the shape of the innermost feature map."""
    if len(image) != 3:
        raise InputError(f"A convolutional network needs images, but a sample has shape {image}.")
    if type(width) is not int or width < 1:
        raise InputError(f"width={width} must be a whole number of at least 1.")
    channels, rows, columns = image
    stages = []
    for inner in (width, 2 * width, 4 * width):
        stages.append(_Stage(channels, inner, (4 - rows % 2, 4 - columns % 2)))
        channels, rows, columns = inner, math.ceil(rows / 2), math.ceil(columns / 2)
    return stages, (channels, rows, columns)


def conv_down(
    in_shape: Shape, out_shape: Shape, width: int, activation: str = "relu"
) -> nn.Sequential:
    """Images to vectors: the encoder and the critic."""
    stages, features = _plan(in_shape, width)
    layers: list[nn.Module] = []
    for outer, inner, kernel in stages:
        layers += [nn.Conv2d(outer, inner, kernel, 2, 1), make_activation(activation)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(math.prod(features), out_shape[0]))


def conv_up(
    in_shape: Shape, out_shape: Shape, width: int, activation: str = "relu"
) -> nn.Sequential:
    """Vectors to images in about [−1, 1]: the generator."""
    stages, features = _plan(out_shape, width)
    layers: list[nn.Module] = [
        nn.Linear(in_shape[0], math.prod(features)),
        nn.Unflatten(1, features),
    ]
    for outer, inner, kernel in reversed(stages):
        layers += [make_activation(activation), nn.ConvTranspose2d(inner, outer, kernel, 2, 1)]
    return nn.Sequential(*layers, LeakyTanh())

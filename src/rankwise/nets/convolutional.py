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
    """The generator's last activation, tanh(x) + x/200.

    Plain tanh reaches a black pixel only at −∞. On mostly black images that can drive the whole
    output into saturation, where no gradient brings it back.
    """

    def forward(self, x: Tensor) -> Tensor:
        """Return tanh(x) + x/200, element by element."""
        return x.tanh() + x / 200


class _Stage(NamedTuple):
    """One halving of the image; the generator runs it backwards."""

    outer_channels: int
    inner_channels: int
    kernel: tuple[int, int]


def _plan(image: Shape, width: int, count: int | None) -> tuple[list[_Stage], Shape]:
    """Plan a CNN's `count` stages, which each halve the `image`, and return the last shape too.

    Without a `count` they go on to near 4 × 4. The channels start at `width` and double. Raises
    `InputError` if the shape is no image's, or `width` is no positive whole number.
    """
    if len(image) != 3:
        raise InputError(f"A convolutional network needs images, but a sample has shape {image}.")
    if type(width) is not int or width < 1:
        raise InputError(f"width={width} must be a whole number of at least 1.")
    channels, rows, columns = image
    stages = []
    for j in range(count or max(round(math.log2(max(image[1:]) / 4)), 1)):
        inner = width * 2**j
        stages.append(_Stage(channels, inner, (4 - rows % 2, 4 - columns % 2)))
        channels, rows, columns = inner, math.ceil(rows / 2), math.ceil(columns / 2)
    return stages, (channels, rows, columns)


def _dense(inputs: int, hidden: int | None, outputs: int, activation: str) -> list[nn.Module]:
    """Build one dense layer, or two with an activation between them if `hidden` is given."""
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
    """Build a convolutional network from images to vectors: an encoder or a critic.

    Each stage halves the image and doubles the channels. A dense layer ends the network.

    Args:
        in_shape: One image's (channels, rows, columns).
        out_shape: `(size,)`, the size of the output vector.
        width: The channels of the first stage.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.
        stages: The number of halvings. None goes on until the map is near 4 × 4.
        instance_norm: Whether instance normalisation follows stages 2 and 3.
        dense: The width of a hidden dense layer after the stages, if there is to be one.

    Returns:
        A network from (n, channels, rows, columns) to (n, size).

    Raises:
        InputError: If the samples are not images, or a size or the activation is not allowed.

    Example:
        >>> import torch
        >>> encoder, images = conv_down((1, 28, 28), (5,), width=8), torch.zeros(2, 1, 28, 28)
        >>> encoder[:-2](images).shape, encoder(images).shape
        (torch.Size([2, 32, 4, 4]), torch.Size([2, 5]))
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
    """Build a generator from vectors to images, the mirror image of `conv_down`.

    Args:
        in_shape: `(size,)`, the size of the latent vector.
        out_shape: One image's (channels, rows, columns).
        width: The channels that enter the last stage. Each earlier stage has twice as many.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.
        stages: The number of doublings. None starts from a map near 4 × 4.
        batch_norm: Whether it is Appendix A.3's generator, which has batch normalisation between
            its stages and no activation before the first.
        dense: The width of a hidden dense layer before the stages, if there is to be one.

    Returns:
        A network from (n, size) to (n, channels, rows, columns), with values in about [−1, 1].

    Raises:
        InputError: If the samples are not images, or a size or the activation is not allowed.

    Example:
        >>> import torch
        >>> conv_up((5,), (1, 28, 28), width=8)(torch.zeros(2, 5)).shape
        torch.Size([2, 1, 28, 28])
    """
    plan, features = _plan(out_shape, width, stages)
    layers = _dense(in_shape[0], dense, math.prod(features), activation)
    layers.append(nn.Unflatten(1, features))
    for j, (outer, inner, kernel) in enumerate(reversed(plan)):
        if batch_norm and j > 0:
            layers.append(nn.BatchNorm2d(inner))
        if j > 0 or not batch_norm:
            layers.append(make_activation(activation))
        layers.append(nn.ConvTranspose2d(inner, outer, kernel, 2, 1))
    return nn.Sequential(*layers, LeakyTanh())

"""A few strided convolutions and dense layers: small enough to train and certify on a CPU."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankwise.errors import InputError
from rankwise.nets.all_conv import FIRST_POWER_STEPS, PIXEL_CENTRE, PIXEL_SCALE, POWER_STEPS
from rankwise.nets.constrained import ConstrainedMlp, LowRankLinear
from rankwise.nets.integer import channels_last
from rankwise.nets.layers import Layer, Shape, check_sizes, standard_layer
from rankwise.nets.scaling import Scaling
from rankwise.ops.convolution import Geometry
from rankwise.ops.convolution_norm import operator_norm, power_estimate
from rankwise.ops.precision import no_autocast
from rankwise.settings.layers import for_each_layer

TAPS, STRIDE, PADDING = 4, 2, 1
"""Each convolution halves the image."""


def pixel_steps(contrast: float | None) -> nn.Sequential:
    """Build the fixed layers that prepare pixels: 1 + tanh(contrast·(x − ½)), or a linear map."""
    if contrast:
        return nn.Sequential(Scaling((), PIXEL_CENTRE, 1 / contrast), nn.Tanh(), Scaling((), -1.0))
    return nn.Sequential(Scaling((), PIXEL_CENTRE, PIXEL_SCALE))


def averaging(side: int) -> list[nn.Module]:
    """Build the layer that averages squares of this `side`, or none for a side of 1."""
    return [nn.AvgPool2d(side)] if side > 1 else []


class LimitedConv(nn.Module):
    """A convolution with a set operator norm, and a limited rank as an (out, in × taps) matrix."""

    vector: Tensor

    def __init__(
        self, shape: Shape, channels: int, rank: int | None, norm: float, bias: bool
    ) -> None:
        super().__init__()
        self.matrix, self.norm = LowRankLinear(shape[0] * TAPS**2, channels, rank, bias), norm
        template = nn.Conv2d(1, 1, TAPS, STRIDE, PADDING, device="meta")
        self.geometry = Geometry.of(template, (shape[1], shape[2]))
        if norm:
            self.register_buffer("vector", torch.randn(1, *shape))
            power_estimate(self.raw(), self.geometry, self.vector, FIRST_POWER_STEPS)

    def raw(self) -> Tensor:
        """Return the kernel before it is rescaled to `norm`."""
        return self.matrix.matrix().unflatten(1, (-1, TAPS, TAPS))

    def layer(self) -> Layer:
        """Return the kernel, rescaled to any set operator norm, and the bias.

        Training mode estimates the norm by power iteration, which updates `vector`.
        """
        with no_autocast(self.matrix.left):
            K = self.raw()
            if self.norm and self.training:
                K = K * self.norm / power_estimate(K, self.geometry, self.vector, POWER_STEPS)
            elif self.norm:
                K = K * self.norm / operator_norm(K, self.geometry)
        return K, self.matrix.bias


class SmallCnn(nn.Module):
    """A CNN that is small enough to train and certify on a CPU, `model=small_cnn`.

    It maps (n, channels, rows, columns) pixels in [0, 1] to (n, classes) logits. Each 4 × 4
    convolution halves the image, and dense layers follow. The hidden layers start so small that
    they do not widen an interval (Shi et al., 2021).

    Args:
        in_shape: One image's (channels, rows, columns).
        out_shape: `(classes,)`.
        channels: The channels of each convolution.
        hidden: The width of each hidden dense layer.
        spectral_norm: Whether each layer is rescaled to the operator norm `norm`.
        norm: One norm, or one for each convolution and dense layer.
        rank: One limit on the rank, or one for each of those layers. None is no limit.
        dropout: The probability of dropping a hidden dense unit in training.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.
        bias: Whether the layers have biases.
        contrast: The c of a fixed first step tanh(c·(x − ½)), which pushes each pixel towards black
            or white, so that a small attack hardly moves it. None or 0 keeps the greys.
        pool: The side of the squares of pixels that are averaged next.
        last_pool: The side of the squares that are averaged after the last convolution.

    Raises:
        InputError: If the images cannot be halved so often, or a list has the wrong length.

    Example:
        >>> network = SmallCnn((1, 28, 28), (10,), channels=[4, 8], hidden=[32])
        >>> [tuple(weight.shape) for weight, _ in network.layers()]
        [(4, 1, 4, 4), (8, 4, 4, 4), (32, 392), (10, 32)]
    """

    def __init__(
        self,
        in_shape: Shape,
        out_shape: Shape,
        channels: list[int],
        hidden: list[int],
        spectral_norm: bool = False,
        norm: float | list[float] = 1.0,
        rank: int | list[int | None] | None = None,
        dropout: float = 0.0,
        activation: str = "relu",
        bias: bool = True,
        contrast: float | None = None,
        pool: int = 1,
        last_pool: int = 1,
    ) -> None:
        super().__init__()
        check_sizes("channels", channels)
        least = pool * 2 ** len(channels) * last_pool
        if len(in_shape) != 3 or min(in_shape[1:]) < least:
            raise InputError(
                f"small_cnn needs images of at least {least} × {least} pixels, and the samples "
                f"have shape {tuple(in_shape)}. Choose image data, fewer model.channels, or a "
                "smaller model.pool or model.last_pool."
            )
        sizes, count = [0, *channels, *hidden, 0], len(channels)
        norms = for_each_layer("model.norm", norm, sizes)
        ranks = for_each_layer("model.rank", rank, sizes)
        self.pixels, self.convs = pixel_steps(contrast), list[LimitedConv]()
        self.pixels.extend(averaging(pool))
        shape: Shape = (in_shape[0], in_shape[1] // pool, in_shape[2] // pool)
        for width, limit, c in zip(channels, ranks, norms, strict=False):
            limit = limit and min(limit, width, shape[0] * TAPS**2)
            self.convs.append(LimitedConv(shape, width, limit, c * spectral_norm, bias))
            shape = self.convs[-1].geometry.out_shape(self.convs[-1].raw())
        self.stack = nn.ModuleList(self.convs)
        self.last_pool = nn.Sequential(*averaging(last_pool))
        shape = (shape[0], shape[1] // last_pool, shape[2] // last_pool)
        dense = [math.prod(shape), *hidden, out_shape[0]]
        limits = [r and min(r, *dense[j : j + 2]) for j, r in enumerate(ranks[count:])]
        settings = spectral_norm, norms[count:], limits, dropout, activation, bias
        self.head = ConstrainedMlp(shape, out_shape, hidden, *settings)
        for layer in [*(conv.matrix for conv in self.convs), *self.head.linears[:-1]]:
            _keep_intervals_narrow(layer)

    def layers(self) -> list[Layer]:
        """Return each layer's weight in use and its bias. A training step takes them once."""
        return [*(conv.layer() for conv in self.convs), *self.head.layers()]

    def draw_masks(self, like: Tensor, stream: torch.Generator | None = None) -> Tensor | None:
        """Draw dropout's factors for the batch `like`, for the dense layers' hidden units."""
        return self.head.draw_masks(like, stream)

    def run(self, layers: Sequence[Layer], masks: Tensor | None, x: Tensor) -> Tensor:
        """Compute the logits of x as a pure function of these `layers` and dropout `masks`."""
        x, count = self.pixels(x).to(memory_format=torch.channels_last), len(self.convs)
        for j, (kernel, bias) in enumerate(layers[:count]):
            with no_autocast(x) if j == 0 else nullcontext():  # bf16 would round an attack away
                x = self.head.activation(functional.conv2d(x, kernel, bias, STRIDE, PADDING))
        return self.head.run(layers[count:], masks, _flattened(self.last_pool(x)))

    def forward(self, x: Tensor) -> Tensor:
        """Compute the (n, classes) logits of images in [0, 1], with dropout in training mode."""
        return self.run(self.layers(), self.draw_masks(x) if self.training else None, x)

    @torch.inference_mode(False)
    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """Put this network in evaluation mode, and return an equal copy in standard layers."""
        modules: list[nn.Module] = list(deepcopy(self.pixels))
        for kernel, bias in (conv.layer() for conv in self.eval().convs):
            conv = standard_layer(channels_last(kernel), bias, STRIDE, PADDING)
            modules += [conv, type(self.head.activation)()]
        return nn.Sequential(*modules, *deepcopy(self.last_pool), *self.head.plain()).eval()


def _flattened(x: Tensor) -> Tensor:
    """Return `x.flatten(1)` by a detour that hands its gradient back with the channels last.

    The layers before it keep their values in that layout, and are far slower on a mix of two.
    """
    return x.permute(0, 2, 3, 1).flatten(1).unflatten(1, (-1, x.shape[1])).mT.flatten(1)


@torch.no_grad()
def _keep_intervals_narrow(layer: LowRankLinear) -> None:
    """Rescale a new layer in place, and zero its bias, so that it does not widen interval bounds.

    This is the start of Shi et al. (2021).

    A row's absolute weights then add up to 2, which a ReLU halves. Under the usual start they add
    up to √inputs / 2, and each layer widens an interval as much.
    """
    layer.left.mul_(2 / layer.matrix().abs().sum(1).mean())
    if layer.bias is not None:
        layer.bias.zero_()

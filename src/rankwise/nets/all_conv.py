"""The 10-layer all-convolutional network of the CNN paper's §4."""

import math
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankwise.errors import InputError
from rankwise.nets.layers import Layer, Shape, make_activation, standard_layer
from rankwise.nets.scaling import Scaling
from rankwise.ops.convolution import Geometry
from rankwise.ops.convolution_norm import operator_norm, power_estimate
from rankwise.ops.precision import no_autocast, widen

HIDDEN = (
    *((1, 3, 2), (2, 3, 2), (2, 3, 1)),
    *((2, 3, 2), (2, 3, 1), (2, 3, 1)),
    *((4, 3, 2), (4, 1, 1), (4, 1, 1)),
)
"""Each hidden layer's channels as a multiple of the width, its kernel size and its stride."""
DROPOUT_AFTER = (2, 5)
PIXEL_CENTRE, PIXEL_SCALE = 0.5, 0.25
POWER_STEPS, FIRST_POWER_STEPS = 2, 30


class SizedConv(nn.Module):
    """One convolution, which knows the size of its input and so its operator norm."""

    vector: Tensor

    def __init__(self, conv: nn.Conv2d, size: tuple[int, int], norm: float | None) -> None:
        super().__init__()
        self.conv, self.norm, self.geometry = conv, norm, Geometry.of(conv, size)
        self._measured: tuple[Tensor, float] | None = None
        if norm is not None:
            self.register_buffer("vector", torch.randn(1, conv.in_channels, *size))
            power_estimate(conv.weight, self.geometry, self.vector, FIRST_POWER_STEPS)

    def kernel(self, exact: bool) -> Tensor:
        """Return the kernel, rescaled to the operator norm `norm` if that is set.

        Without `exact`, its present norm is estimated by power iteration, which updates `vector`.
        """
        if self.norm is None:
            return self.conv.weight
        K = widen(self.conv.weight)
        with no_autocast(K):
            if exact:
                found = K.new_tensor(self.exact_norm())
            else:
                found = power_estimate(K, self.geometry, self.vector, POWER_STEPS)
            scaled = K * (self.norm / torch.where(found == 0, 1, found))
        return scaled.to(self.conv.weight.dtype)

    def exact_norm(self) -> float:
        """Return the stored kernel's operator norm, which is cached until the weights change."""
        K = self.conv.weight.detach()
        if self._measured is None or not torch.equal(self._measured[0].to(K.device), K):
            self._measured = K.clone(), operator_norm(K, self.geometry)
        return self._measured[1]


class AllConv(nn.Module):
    """The 10-layer all-convolutional classifier of Long and Sedghi's §4, `model=all_conv`.

    It maps (n, channels, rows, columns) pixels in [0, 1] to (n, classes) logits, for images of any
    size. The paper says only that it is similar to VGG, so the layout is ours. Strides take the
    place of VGG's pooling, and come early to be cheap on a CPU. 1 × 1 kernels take the place of its
    dense layers.

    | Layer | 1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 |
    | --- | --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |
    | Channels, in widths | 1 | 2 | 2 | 2 | 2 | 2 | 4 | 4 | 4 | one a class |
    | Kernel | 3 | 3 | 3 | 3 | 3 | 3 | 3 | 1 | 1 | 1 |
    | Stride | 2 | 2 | 1 | 2 | 1 | 1 | 2 | 1 | 1 | 1 |

    Pixels enter as (x − 0.5) / 0.25, and the logits are the means of the last layer's maps. Kernels
    start orthogonal, with only the centre position nonzero where the stride is 1. `plain()`, which
    is a run's `network`, is an `nn.Sequential` that `cnn_bounds` accepts.

    Args:
        in_shape: One image's (channels, rows, columns).
        out_shape: `(classes,)`.
        width: The channels of the first layer.
        dropout: The probability of dropping a value after layers 3 and 6, in training.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.
        bias: Whether the layers have biases. The theorems have none.
        unit_init: Whether each layer starts at operator norm 1, which makes ν = 0.
        spectral_norm: Whether each layer is held at the operator norm `norm`. Training estimates
            the norm from below, with two power iterations a step. Evaluation uses the exact norm,
            computed again only when the weights change.
        norm: That operator norm, one number for all layers.

    Raises:
        InputError: If the samples are not images, or a setting is out of range.

    Example:
        The number of parameters does not depend on the size of the image:

        >>> networks = [AllConv((3, side, side), (10,), width=8) for side in (32, 224)]
        >>> [sum(weight.numel() for weight in each.parameters()) for each in networks]
        [17560, 17560]
    """

    def __init__(
        self,
        in_shape: Shape,
        out_shape: Shape,
        width: int,
        dropout: float = 0.1,
        activation: str = "relu",
        bias: bool = False,
        unit_init: bool = False,
        spectral_norm: bool = False,
        norm: float = 1.0,
    ) -> None:
        super().__init__()
        _check(in_shape, width, dropout, norm)
        self.scaling = Scaling((), PIXEL_CENTRE, PIXEL_SCALE)
        self.activation, self.dropout = make_activation(activation), dropout
        self.convs: list[SizedConv] = []
        self.masked: dict[int, Shape] = {}
        shape = tuple(in_shape)
        plan = [(multiple * width, taps, stride) for multiple, taps, stride in HIDDEN]
        for j, (channels, taps, stride) in enumerate([*plan, (out_shape[0], 1, 1)]):
            conv = nn.Conv2d(shape[0], channels, taps, stride, taps // 2, bias=bias)
            _start_orthogonal(conv, gain=1 if activation in ("tanh", "elu") else math.sqrt(2))
            layer = SizedConv(conv, (shape[1], shape[2]), norm if spectral_norm else None)
            if unit_init:
                conv.weight.detach().div_(layer.exact_norm())
            self.convs.append(layer)
            shape = layer.geometry.out_shape(conv.weight)
            if j in DROPOUT_AFTER:
                self.masked[j] = shape
        self.stack = nn.ModuleList(self.convs)

    def layers(self) -> list[Layer]:
        """Return each layer's kernel in use and its bias. A training step takes them once."""
        return [(layer.kernel(exact=not self.training), layer.conv.bias) for layer in self.convs]

    def draw_masks(self, like: Tensor, stream: torch.Generator | None = None) -> Tensor | None:
        """Draw dropout's factors for the batch `like`, for all masked maps side by side.

        Returns None if `dropout` is 0. There are millions, so a GPU draws its own, from a seed that
        `stream` gives.
        """
        if self.dropout == 0:
            return None
        if stream is not None and stream.device != like.device:
            seed = int(torch.randint(2**62, (), generator=stream))
            stream = torch.Generator(like.device).manual_seed(seed)
        size = sum(map(math.prod, self.masked.values()))
        draws = torch.rand(len(like), size, generator=stream, device=like.device)
        return (draws >= self.dropout).to(like) / (1 - self.dropout)

    def run(self, layers: Sequence[Layer], masks: Tensor | None, x: Tensor) -> Tensor:
        """Compute the logits of x as a pure function of these `layers` and dropout `masks`."""
        x, used = self.scaling(x).contiguous(memory_format=torch.channels_last), 0
        for j, ((kernel, bias), layer) in enumerate(zip(layers, self.convs, strict=True)):
            with no_autocast(x) if j == 0 else nullcontext():  # bf16 would round an attack away
                x = functional.conv2d(x, kernel, bias, layer.conv.stride, layer.conv.padding)
            if j < len(HIDDEN):
                x = self.activation(x)
            if masks is not None and j in self.masked:
                x = x * masks.narrow(1, used, math.prod(x.shape[1:])).view_as(x)
                used += math.prod(x.shape[1:])
        return x.mean((2, 3))

    def forward(self, x: Tensor) -> Tensor:
        """Compute the (n, classes) logits of images in [0, 1], with dropout in training mode."""
        return self.run(self.layers(), self.draw_masks(x) if self.training else None, x)

    @torch.inference_mode(False)
    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """Return a copy in standard layers, which computes what this does in evaluation mode."""
        modules: list[nn.Module] = [Scaling((), PIXEL_CENTRE, PIXEL_SCALE).to(self.scaling.scale)]
        for layer in self.convs:
            kernel, rows = layer.kernel(exact=True), layer.geometry.rows
            conv = standard_layer(kernel, layer.conv.bias, rows.stride, rows.before)
            modules += [conv, type(self.activation)()]
        return nn.Sequential(*modules[:-1], nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()


@torch.no_grad()
def _start_orthogonal(conv: nn.Conv2d, gain: float) -> None:
    """Initialise a convolution's kernel as an orthogonal map times `gain`, and its bias as 0.

    Delta-orthogonal: an orthogonal matrix at the centre tap, which lets a deep plain network
    learn from its first step. A strided layer uses all its taps, so that it skips no pixel.
    """
    if conv.stride[0] > 1:
        nn.init.orthogonal_(conv.weight, gain)
    else:
        centre = conv.kernel_size[0] // 2
        matrix = nn.init.orthogonal_(conv.weight.new_empty(conv.weight.shape[:2]), gain)
        conv.weight.zero_()[:, :, centre, centre] = matrix
    if conv.bias is not None:
        conv.bias.zero_()


def _check(in_shape: Shape, width: int, dropout: float, norm: float) -> None:
    """Raise `InputError` for a sample shape or a setting that `AllConv` cannot take."""
    if len(in_shape) != 3:
        raise InputError(
            f"all_conv needs images (channels, rows, columns), and the samples have shape "
            f"{tuple(in_shape)}. Choose image data, or a dense model."
        )
    if type(width) is not int or width < 1:
        raise InputError(f"model.width={width} must be a whole number of at least 1, such as 16.")
    if not isinstance(dropout, int | float) or not 0 <= dropout < 1:
        raise InputError(f"model.dropout={dropout} must be at least 0 and below 1.")
    if not isinstance(norm, int | float) or not 0 < norm < math.inf:
        raise InputError(f"model.norm={norm} must be one number above 0, for all the layers.")

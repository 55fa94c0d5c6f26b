"""What a certificate needs to know of one step of a network, and the steps that are linear.

Tensors have the samples first. `coefficients` are (samples, questions, *shape): each question is a
linear function of a step's output, whose lowest value we want.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankwise.ops.convolution import Geometry
from rankwise.ops.convolution_fourier import fourier_norm

UNIT = 2.0**-24
"""The relative error of one operation in fp32, in which networks are judged."""
FP32 = torch.finfo(torch.float32)

Shape = tuple[int, ...]


class Box(NamedTuple):
    """An interval for each entry of a tensor, as a centre and a radius."""

    centre: Tensor
    radius: Tensor

    @classmethod
    def between(cls, low: Tensor, high: Tensor) -> "Box":
        """Build the box with these lower and upper ends."""
        return cls((low + high) / 2, (high - low) / 2)

    @property
    def low(self) -> Tensor:
        """The lower end of each entry's interval."""
        return self.centre - self.radius

    @property
    def high(self) -> Tensor:
        """The upper end of each entry's interval."""
        return self.centre + self.radius

    @property
    def size(self) -> Tensor:
        """The largest absolute value that each entry can take."""
        return self.centre.abs() + self.radius


def dot(coefficients: Tensor, values: Tensor) -> Tensor:
    """Apply each sample's linear functions to its `values`, giving (samples, questions)."""
    return (coefficients.flatten(2) @ values.flatten(1)[:, :, None])[:, :, 0]


class Operation:
    """One step of a network, with the rules that bound its output when its inputs vary."""

    sources: list[int]
    """Which earlier steps give its inputs. 0 is the network's input."""
    shape: Shape
    """Of one sample's output."""
    lipschitz = 1.0
    """In ℓ2: the output moves by at most this times the sum of the inputs' moves."""
    products = 0
    """Multiplications for one sample, as a measure of work."""

    def __call__(self, *inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def interval(self, *inputs: Box) -> Box:
        """Return a box that holds the output for all inputs within their boxes."""
        raise NotImplementedError

    def rounding(self, *inputs: Box) -> Tensor | None:
        """Bound how far fp32 can put each output from the exact one. None means not at all."""
        return None

    def backward(self, coefficients: Tensor, *inputs: Box) -> tuple[list[Tensor], Tensor | float]:
        """Bound linear functions of the output from below by linear functions of the inputs.

        Returns the coefficients for each input, and a constant.
        """
        raise NotImplementedError


class Affine(Operation):
    """An operation x ↦ Wx + b. By default W has no negative entry, as for an average or padding."""

    terms = 0
    """How many roundings can add up in one output."""

    def __init__(
        self, function: Callable[[Tensor], Tensor], example: Tensor, terms: int = 0
    ) -> None:
        self.function, self.terms, self._zero = function, terms, torch.zeros_like(example[:1])
        self._offset = function(self._zero)

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.function(inputs[0])

    def offset(self) -> Tensor:
        """Return b, the output for an input of zeros."""
        return self._offset

    def absolute(self, x: Tensor) -> Tensor:
        """Return |W|x: the linear part, with the absolute value of each weight, applied to x."""
        return self.function(x) - self._offset

    def transpose(self, y: Tensor) -> Tensor:
        """Return Wᵀy, which carries coefficients from the output back to the input."""
        return transposed(self, y, self._zero)

    @cached_property
    def lipschitz(self) -> float:  # type: ignore[override]
        """A bound on ‖W‖₂ by Schur's test: √(largest row sum × largest column sum of |W|)."""
        rows = self.absolute(self._zero + 1)
        columns = transposed(self.absolute, torch.ones_like(rows), self._zero)
        return math.sqrt(rows.max() * columns.max())

    def interval(self, *inputs: Box) -> Box:
        """Map a box through the operation: its centre by Wx + b, and its radius by |W|."""
        return Box(self(inputs[0].centre), self.absolute(inputs[0].radius))

    def rounding(self, *inputs: Box) -> Tensor | None:
        """Bound how far fp32 can put each output from the exact one.

        A sum of n products, in any order, is off by at most about n·u times its terms' sizes.

        Each product and partial sum may also be flushed to 0, if it is below fp32's normal range.
        """
        if not self.terms:
            return None
        growth = math.expm1(1.01 * UNIT * self.terms)
        sizes = self.absolute(inputs[0].size) + self.offset_size()
        return growth * sizes + 2 * self.terms * FP32.tiny

    def offset_size(self) -> Tensor:
        """Return the total size of the constant terms in each output, which rounding grows with."""
        return self.offset().abs()

    def backward(self, coefficients: Tensor, *inputs: Box) -> tuple[list[Tensor], Tensor | float]:
        """Carry linear functions of the output back to the input, exactly."""
        before = self.transpose(coefficients.flatten(0, 1)).unflatten(0, coefficients.shape[:2])
        return [before], coefficients.flatten(2) @ self.offset().flatten()


def transposed(function: Callable[[Tensor], Tensor], y: Tensor, zero: Tensor) -> Tensor:
    """Return Wᵀy for an affine `function` x ↦ Wx + b of inputs like `zero`, by autograd."""
    with torch.enable_grad():
        x = zero.new_zeros(len(y), *zero.shape[1:]).requires_grad_()
        return torch.autograd.grad(function(x), x, y)[0]


class Reshape(Affine):
    """An operation that only rearranges each sample's values into another shape."""

    lipschitz = 1.0

    def __init__(self, shape: Shape, example: Tensor) -> None:
        super().__init__(lambda x: x.reshape(len(x), *shape), example)

    def absolute(self, x: Tensor) -> Tensor:
        """Reshape x, which is also |W|x, since a reshape has no negative weight."""
        return self(x)

    def transpose(self, y: Tensor) -> Tensor:
        """Give y the shape of the operation's input."""
        return y.reshape(len(y), *self._zero.shape[1:])


class Cast(Reshape):
    """A conversion to a narrower floating-point dtype."""

    def __init__(self, dtype: torch.dtype, example: Tensor) -> None:
        super().__init__(tuple(example.shape[1:]), example)
        self.limits = torch.finfo(dtype)

    def rounding(self, *inputs: Box) -> Tensor:
        """Bound the error of the conversion, which is infinite where a value may overflow."""
        size, limits = inputs[0].size, self.limits
        return (limits.eps / 2 * 1.01 * size + limits.tiny).where(size <= limits.max, torch.inf)


class Rescale(Affine):
    """x ↦ (x − centre)·scale + shift for each feature, as in BatchNorm or a normalisation."""

    def __init__(self, parts: Callable[[], tuple[Tensor, Tensor, Tensor]], example: Tensor) -> None:
        """Take the centre, scale and shift from `parts` at each use, since they may be trained."""
        self.parts = parts
        super().__init__(self._rescaled, example, terms=8)

    def _rescaled(self, x: Tensor) -> Tensor:
        """Return (x − centre)·scale + shift, with the current values of those three."""
        centre, scale, shift = self.parts()
        return (x - centre) * scale + shift

    def absolute(self, x: Tensor) -> Tensor:
        """Multiply x by the absolute value of the scale."""
        return x * self.parts()[1].abs()

    def transpose(self, y: Tensor) -> Tensor:
        """Multiply y by the scale."""
        return y * self.parts()[1]

    def offset_size(self) -> Tensor:
        """Return |centre·scale| + |shift|, the size of the constant terms in each output."""
        centre, scale, shift = self.parts()
        return (centre * scale).abs() + shift.abs()


class Selection(Affine):
    """Entries of the input, picked in any order and any number of times, and constants."""

    def __init__(self, index: Tensor, example: Tensor, fill: Tensor | None = None) -> None:
        """`index` has each output's place in the flattened input, or −1 where `fill` stands."""
        self._places = index.clamp_min(0).flatten().to(example.device)
        self._is_picked = (index >= 0).to(example.device)
        constants = 0 if fill is None else fill.to(example, copy=True)
        super().__init__(lambda x: self.absolute(x) + constants, example)

    def absolute(self, x: Tensor) -> Tensor:
        """Pick the entries of x, with zeros for the constants."""
        picked = x.flatten(1).index_select(1, self._places)
        return picked.view(len(x), *self._is_picked.shape).where(self._is_picked, 0)

    def transpose(self, y: Tensor) -> Tensor:
        """Add each entry of y to the input that it was picked from."""
        sums = y.new_zeros(len(y), self._zero.numel())
        sums = sums.index_add(1, self._places, y.where(self._is_picked, 0).flatten(1))
        return sums.view(len(y), *self._zero.shape[1:])


class Convolution(NamedTuple):
    """A convolution's kernel size, and then its settings as `torch.convolution` takes them."""

    kernel_size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    transposed: bool
    output_padding: Shape
    groups: int

    @property
    def padding_mode(self) -> str:
        """Always zeros. Other padding is a `Selection` in front of the convolution."""
        return "zeros"


class Weighted(Affine):
    """The operation of a dense layer, or of a convolution, which may be transposed."""

    def __init__(
        self,
        read: Callable[[], tuple[Tensor, Tensor | None]],
        example: Tensor,
        convolution: Convolution | None = None,
    ) -> None:
        """Take the weight and the bias from `read` at each use, since they may be trained."""
        self._read, self.convolution = read, convolution
        self.replaced: tuple[Tensor, Tensor | None] | None = None
        """A weight and a bias to use in place of those."""
        weight = self.weights[0]
        fan_in = weight[0].numel()
        if convolution and convolution.transposed:
            fan_in = weight[:, 0].numel() // convolution.groups
        super().__init__(lambda x: self._apply(x, *self.weights), example, fan_in + 2)
        self.products = self._offset.numel() * fan_in

    @property
    def weights(self) -> tuple[Tensor, Tensor | None]:
        """The weight and the bias in use: the replacements if there are any, or the layer's."""
        return self.replaced or self._read()

    @property
    def _is_plain_2d(self) -> bool:
        """Whether this is a convolution of images, and not a transposed one."""
        layout = self.convolution
        return layout is not None and len(layout.kernel_size) == 2 and not layout.transposed

    def _apply(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """Run the layer on x with this weight and bias in place of its own."""
        if self.convolution is None:
            return functional.linear(x, weight, bias)
        if x.ndim == 4:  # the gradient of a strided convolution is then twice as fast on a CPU
            x = x.to(memory_format=torch.channels_last)
        return torch.convolution(x, weight, bias, *self.convolution[1:])

    def absolute(self, x: Tensor) -> Tensor:
        """Run the layer on x with the absolute values of its weights, and no bias."""
        return self._apply(x, self.weights[0].abs())

    def transpose(self, y: Tensor) -> Tensor:
        """Apply the layer's transposed matrix, or its transposed convolution, to y."""
        layout, weight = self.convolution, self.weights[0]
        if layout is None:
            return _sparse_product(y, weight)
        if not self._is_plain_2d:
            return super().transpose(y)
        settings = layout.stride, layout.padding, layout.dilation, layout.groups
        return nn.grad.conv2d_input((len(y), *self._zero.shape[1:]), weight, y, *settings)

    @cached_property
    def lipschitz(self) -> float:  # type: ignore[override]
        """An upper bound on the layer's operator norm."""
        layout, weight = self.convolution, self.weights[0]
        if layout is None or (weight[0, 0].numel() == 1 and layout.groups == 1):
            matrix = weight.flatten(1)  # the same at each pixel
            gram = matrix @ matrix.T if len(matrix) < matrix.shape[1] else matrix.T @ matrix
            return torch.linalg.eigvalsh(gram)[-1].sqrt().item() * (1 + UNIT)
        if self._is_plain_2d:  # `fourier_norm` screens in single precision
            rows, columns = self._zero.shape[-2:]
            norm = fourier_norm(weight, Geometry.of(cast(nn.Conv2d, layout), (rows, columns)))
            return min(norm * 1.0001, super().lipschitz)
        return super().lipschitz

    def row_norms(self) -> Tensor:
        """Bound how far each output can move when the input moves by 1 in ℓ2."""
        return self._apply(self._zero + 1, self.weights[0].square()).clamp_min(1e-30).sqrt()


def _sparse_product(y: Tensor, weight: Tensor) -> Tensor:
    """Return y @ `weight`, skipping the columns of y that are all 0, as those of idle ReLUs are."""
    if y.ndim != 2 or y.numel() * weight.shape[1] < 2_000_000:
        return y @ weight
    (live,) = y.abs().sum(0).nonzero().T
    return y.index_select(1, live) @ weight[live] if len(live) < 0.7 * len(weight) else y @ weight


class Sum(Operation):
    """The sum, or with `sign` −1 the difference, of two paths, as in a skip connection."""

    def __init__(self, sign: int) -> None:
        self.sign = sign

    def __call__(self, *inputs: Tensor) -> Tensor:
        return inputs[0] + self.sign * inputs[1]

    def interval(self, *inputs: Box) -> Box:
        """Return the box of the sum: the centres combine, and the radii add."""
        return Box(self(*(box.centre for box in inputs)), inputs[0].radius + inputs[1].radius)

    def rounding(self, *inputs: Box) -> Tensor:
        """Bound fp32's error in one addition."""
        return 1.01 * UNIT * (inputs[0].size + inputs[1].size)

    def backward(self, coefficients: Tensor, *inputs: Box) -> tuple[list[Tensor], float]:
        """Pass linear functions of the sum back to both its terms, exactly."""
        return [coefficients, self.sign * coefficients], 0.0


class Concatenation(Operation):
    """Several paths joined along the dimension `dim`, as by `torch.cat`."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def __call__(self, *inputs: Tensor) -> Tensor:
        return torch.cat(inputs, self.dim)

    def interval(self, *inputs: Box) -> Box:
        """Concatenate the inputs' boxes."""
        return Box(*(self(*parts) for parts in zip(*inputs, strict=True)))

    def backward(self, coefficients: Tensor, *inputs: Box) -> tuple[list[Tensor], float]:
        """Split linear functions of the concatenation among its inputs, exactly."""
        sizes = [box.centre.shape[self.dim] for box in inputs]
        return list(coefficients.split(sizes, self.dim + 1)), 0.0

"""ONNX's operators on neighbouring pixels: convolution, pooling, padding and resizing."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Sizes = Sequence[int]
PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


class Windows:
    """Where a kernel's windows lie along each axis of x after the channels, by ONNX's attributes.

    Attributes:
        before: The padding at the start of each axis.
        after: The padding at its end.
        overhang: How far the last window passes that padding, under `ceil_mode`.
    """

    def __init__(
        self,
        x: Tensor,
        kernel_shape: Sizes,
        strides: Sizes | None = None,
        dilations: Sizes | None = None,
        pads: Sizes | None = None,
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
    ) -> None:
        self.kernel, self.axes = list(kernel_shape), len(kernel_shape)
        self.strides = list(strides or [1] * self.axes)
        self.dilations = list(dilations or [1] * self.axes)
        self.spans = [d * (k - 1) + 1 for d, k in zip(self.dilations, self.kernel, strict=True)]
        pads = list(pads or [0] * 2 * self.axes)
        self.before, self.after, self.overhang = pads[: self.axes], pads[self.axes :], []
        for i, (span, stride) in enumerate(zip(self.spans, self.strides, strict=True)):
            size = x.size(2 + i)
            if auto_pad.startswith("SAME"):
                total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
                self.before[i], self.after[i] = _halves(total, auto_pad)
            last = self.before[i] + size + self.after[i] - span
            start = math.ceil(last / stride) * stride
            is_used = ceil_mode and start < self.before[i] + size
            self.overhang.append(start - last if is_used else 0)

    @property
    def suits_pooling(self) -> bool:
        """Whether torch's pooling takes this padding: equal on both sides, and at most half."""
        small = all(2 * pad <= taps for pad, taps in zip(self.before, self.kernel, strict=True))
        return small and self.before == self.after and not any(self.overhang)

    def torch_function(self, name: str) -> Any:
        """Return torch's function for this number of axes, such as `conv2d` for `conv`."""
        return getattr(functional, f"{name}{self.axes}d")


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    """Split `total` padding into (before, after). Only SAME_UPPER puts an odd one at the end."""
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


def _padded(x: Tensor, before: Sizes, after: Sizes, *how: Any) -> Tensor:
    """Pad the last axes of x. `how` is torch's mode and value."""
    amounts = [n for pair in reversed(list(zip(before, after, strict=True))) for n in pair]
    return functional.pad(x, amounts, *how) if any(amounts) else x


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, group: int = 1, **layout: Any
) -> Tensor:
    """Compute ONNX's Conv."""
    at = Windows(x, **{**layout, "kernel_shape": weight.shape[2:]})
    padding = at.before
    if at.before != at.after:
        x, padding = _padded(x, at.before, at.after), [0] * at.axes
    return at.torch_function("conv")(x, weight, bias, at.strides, padding, at.dilations, group)


def convolve_transposed(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    output_padding: Sizes | None = None,
    output_shape: Sizes | None = None,
    auto_pad: str = "NOTSET",
    **layout: Any,
) -> Tensor:
    """Compute ONNX's ConvTranspose, whose `pads` are cut off the result."""
    at = Windows(x, **{**layout, "kernel_shape": weight.shape[2:]})
    extra = list(output_padding or [0] * at.axes)
    y = at.torch_function("conv_transpose")(
        x, weight, bias, at.strides, 0, extra, group, at.dilations
    )
    for i, stride in enumerate(at.strides):
        size, before, after = y.shape[2 + i], at.before[i], at.after[i]
        if output_shape or auto_pad.startswith("SAME"):
            wanted = (
                output_shape[i - at.axes] if output_shape else min(x.shape[2 + i] * stride, size)
            )
            before, after = _halves(size - wanted, auto_pad)
        y = y.narrow(2 + i, before, size - before - after)
    return y


def max_pool(x: Tensor, storage_order: int = 0, **layout: Any) -> Tensor:
    """Compute ONNX's MaxPool, without its second output of indices."""
    at = Windows(x, **layout)
    pool = at.torch_function("max_pool")
    if at.suits_pooling:
        return pool(x, at.kernel, at.strides, at.before, at.dilations)
    after = [a + b for a, b in zip(at.after, at.overhang, strict=True)]
    # A solid window that reaches the padding holds the edge too, so copies of that change nothing.
    how = ("replicate",) if max(at.dilations) == 1 else ("constant", -math.inf)
    return pool(_padded(x, at.before, after, *how), at.kernel, at.strides, 0, at.dilations)


def average_pool(x: Tensor, count_include_pad: int = 0, **layout: Any) -> Tensor:
    """Compute ONNX's AveragePool."""
    at = Windows(x, **layout)
    if max(at.dilations) > 1:
        raise ValueError("dilations are not supported")
    pool, none = at.torch_function("avg_pool"), [0] * at.axes
    if at.suits_pooling:
        return pool(x, at.kernel, at.strides, at.before, False, bool(count_include_pad))

    def means(values: Tensor, padding: float) -> Tensor:
        """Average whole windows, with this value in the padding and 0 in the overhang."""
        values = _padded(values, at.before, at.after, "constant", padding)
        return pool(_padded(values, none, at.overhang), at.kernel, at.strides)

    return means(x, 0) / means(x.new_ones(1, 1, *x.shape[2:]), count_include_pad)


def pad(
    x: Tensor, pads: Sizes, value: Any = None, axes: Sizes | None = None, mode: str = "constant"
) -> Tensor:
    """Compute ONNX's Pad."""
    before, after = [0] * x.ndim, [0] * x.ndim
    for i, axis in enumerate(axes or range(x.ndim)):
        before[axis], after[axis] = pads[i], pads[i + len(pads) // 2]
    if mode == "constant":
        return _padded(x, before, after, mode, value[0] if isinstance(value, list) else value)
    for axis, ends in enumerate(zip(before, after, strict=True)):
        if any(ends):  # torch pads only the last axes in these modes
            places = torch.arange(x.shape[axis], dtype=torch.float64, device=x.device)[None]
            x = x.index_select(axis, functional.pad(places, ends, PAD_MODES[mode])[0].long())
    return x


def resize(
    x: Tensor,
    roi: Any = None,
    scales: Sequence[float] | None = None,
    sizes: Sizes | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: Sizes | None = None,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
) -> Tensor:
    """Compute ONNX's Resize by nearest neighbours or linear interpolation, an axis at a time."""
    if mode not in ("nearest", "linear") or antialias or keep_aspect_ratio_policy != "stretch":
        raise ValueError("only plain nearest and linear resizing are supported")
    for i, axis in enumerate(axes or range(x.ndim)):
        old = x.shape[axis]
        scale = sizes[i] / old if sizes else (scales or ())[i]
        if scale == 1:
            continue
        new = sizes[i] if sizes else int(torch.tensor(scale) * old)
        places = _places(old, new, scale, coordinate_transformation_mode).to(x.device)
        if mode == "nearest":
            x = x.index_select(axis, _rounded(places, nearest_mode).long())
        else:
            shares = (1 - (places - torch.arange(old).to(places)[:, None]).abs()).relu()
            x = (x.movedim(axis, -1) @ shares.to(x)).movedim(-1, axis)
    return x


def _places(old: int, new: int, scale: float, transformation: str) -> Tensor:
    """Return where each of `new` resized pixels lies among the `old` ones along an axis.

    `transformation` is ONNX's `coordinate_transformation_mode`.
    """
    steps = torch.arange(new, dtype=torch.float32)
    centres = (steps + 0.5) / scale - 0.5
    places = {
        "half_pixel": centres,
        "pytorch_half_pixel": centres * (new > 1),
        "align_corners": steps * (old - 1) / max(new - 1, 1),
        "asymmetric": steps / scale,
    }
    if transformation not in places:
        raise ValueError(f"the coordinates {transformation} are not supported")
    return places[transformation].clamp(0, old - 1)


def _rounded(places: Tensor, mode: str) -> Tensor:
    """Round places to whole pixels, by ONNX's `nearest_mode`."""
    return {
        "floor": places.floor(),
        "ceil": places.ceil(),
        "round_prefer_floor": (places - 0.5).ceil(),
        "round_prefer_ceil": (places + 0.5).floor(),
    }[mode]


def upsample(x: Tensor, scales: Sequence[float], mode: str = "nearest") -> Tensor:
    """Compute ONNX's Upsample, which is also opset 10's Resize."""
    if mode == "nearest" and min(scales) < 1:
        raise ValueError("shrinking needs opset 11")
    return resize(x, None, scales, None, mode, "asymmetric", "floor")


def local_response_norm(
    x: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    """Compute ONNX's LRN, as in AlexNet."""
    if size % 2 == 0:
        raise ValueError("only an odd size is supported")
    return functional.local_response_norm(x, size, alpha, beta, bias)

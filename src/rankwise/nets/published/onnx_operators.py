"""ONNX's operators as functions of torch.

Each takes its node's inputs by position and its attributes by name. Later opsets turned many
attributes into inputs, and one parameter here serves both. An attribute that a function does not
name is an error, so none is ignored by accident.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from rankwise.nets.published import onnx_windows as windows

DTYPES = {
    **{1: torch.float32, 2: torch.uint8, 3: torch.int8, 5: torch.int16, 6: torch.int32},
    **{7: torch.int64, 9: torch.bool, 10: torch.float16, 11: torch.float64, 16: torch.bfloat16},
}
"""By their numbers in `onnx.TensorProto`."""

Axes = Sequence[int] | None


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """Compute alpha·AB + beta·C, where either matrix may be transposed first."""
    product = (a.T if transA else a) @ (b.T if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else product + (c if beta == 1 else beta * c)


def _divide(a: Tensor, b: Tensor) -> Tensor:
    """Compute ONNX's Div, a / b, which rounds towards 0 if `a` holds integers."""
    return a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc")


def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Compute ONNX's Clip: clamp x to whichever of `min` and `max` are given."""
    low, high = (end[0] if isinstance(end, list) else end for end in (min, max))
    return x if low is None and high is None else x.clamp(low, high)


def _hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """Clamp alpha·x + beta to [0, 1], by torch's own function if that is the same."""
    is_torchs = math.isclose(alpha, 1 / 6, rel_tol=1e-7) and beta == 0.5
    return functional.hardsigmoid(x) if is_torchs else (alpha * x + beta).clamp(0, 1)


def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Tensor:
    """Compute ONNX's BatchNormalization with stored statistics. Any other kind is refused."""
    if training_mode or not spatial:
        raise ValueError("only stored statistics for each channel are supported")
    return functional.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """Compute ONNX's LayerNormalization over the axes from `axis` on, with its scale and bias."""
    scaled = functional.layer_norm(x, x.shape[axis:], eps=epsilon) * scale
    return scaled if bias is None else scaled + bias


def _dropout(x: Tensor, ratio: float = 0.5, training_mode: bool = False, seed: int = 0) -> Tensor:
    """Return x, as ONNX's Dropout does outside training. `training_mode` raises `ValueError`."""
    if training_mode:
        raise ValueError("it was exported in training mode")
    return x


def _old_softmax(function: Callable[..., Tensor], x: Tensor, axis: int = 1) -> Tensor:
    """Apply a softmax as opsets before 13 do: over all the axes from `axis` on, together."""
    if axis % x.ndim == x.ndim - 1:
        return function(x, -1)
    return function(x.flatten(axis), -1).reshape(x.shape)


def _reduce(
    function: Callable[..., Tensor],
    x: Tensor,
    axes: Axes = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    """Reduce x with `function` over `axes`, as ONNX's ReduceMean, ReduceSum and the like do.

    Without `axes` it reduces over all of them, or with `noop_with_empty_axes` returns x.
    """
    if not axes and noop_with_empty_axes:
        return x
    return function(x, list(axes or range(x.ndim)), keepdim=bool(keepdims))


def _reshape(x: Tensor, shape: Sequence[int], allowzero: int = 0) -> Tensor:
    """Compute ONNX's Reshape. A size of 0 keeps that axis's size, unless `allowzero` is set."""
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(shape)])


def _unsqueeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    """Insert axes of size 1, at these places of the result."""
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """Pick the entries `indices` along one axis."""
    return x[(slice(None),) * (axis % x.ndim) + (indices.long(),)]


def _slice(
    x: Tensor, starts: Sequence[int], ends: Sequence[int], axes: Axes = None, steps: Axes = None
) -> Tensor:
    """Slice x along several axes, with steps of either sign."""
    for i, axis in enumerate(axes or range(len(starts))):
        kept = range(x.shape[axis])[starts[i] : ends[i] : steps[i] if steps else 1]
        x = x.index_select(axis, torch.tensor(kept, dtype=torch.long, device=x.device))
    return x


def _split(x: Tensor, split: Axes = None, axis: int = 0, num_outputs: int = 1) -> Any:
    """Split x into parts of the sizes `split`, or else into equal ones."""
    return x.split(list(split) if split else math.ceil(x.shape[axis] / num_outputs), axis)


def _depth_to_space(x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    """Move blocks of channels into blocks of pixels."""
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(x, blocksize)


def _filled(shape: Tensor, value: Sequence[Any] = (0.0,)) -> Tensor:
    """Return a tensor of this shape that holds one value throughout."""
    return torch.full(shape.tolist(), value[0])


OPERATORS: dict[str, Callable[..., Any]] = {
    "Gemm": _gemm,
    "MatMul": lambda a, b: b @ a.T if (a.ndim, b.ndim) == (2, 1) else a @ b,
    "Einsum": lambda *operands, equation: torch.einsum(equation, *operands),
    "Conv": windows.convolve,
    "ConvTranspose": windows.convolve_transposed,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "GlobalMaxPool": lambda x: x.amax(list(range(2, x.ndim)), keepdim=True),
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.ndim)), keepdim=True),
    "Pad": windows.pad,
    "Resize": windows.resize,
    "Upsample": windows.upsample,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": lambda x, scale, bias, epsilon=1e-5: functional.instance_norm(
        x, weight=scale, bias=bias, eps=epsilon
    ),
    "LRN": windows.local_response_norm,
    "Add": torch.add,
    "Sub": torch.sub,
    "Mul": torch.mul,
    "Div": _divide,
    "Mod": lambda a, b, fmod=0: a.fmod(b) if fmod else a.remainder(b),
    "Neg": torch.neg,
    "Pow": torch.pow,
    "Sqrt": torch.sqrt,
    "Exp": torch.exp,
    "Log": torch.log,
    "Erf": torch.erf,
    "Floor": torch.floor,
    "Ceil": torch.ceil,
    "Reciprocal": torch.reciprocal,
    "Sum": lambda *terms: reduce(torch.add, terms),
    "Mean": lambda *terms: reduce(torch.add, terms) / len(terms),
    "Max": lambda *terms: reduce(torch.maximum, terms),
    "Min": lambda *terms: reduce(torch.minimum, terms),
    "Equal": torch.eq,
    "Greater": torch.gt,
    "Less": torch.lt,
    "Not": torch.logical_not,
    "Where": lambda condition, a, b: torch.where(condition.to(a.device), a, b),
    "Relu": torch.relu,
    "LeakyRelu": lambda x, alpha=0.01: functional.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: x.relu() * (1 - slope) + x * slope,
    "Abs": torch.abs,
    "Clip": _clip,
    "Elu": lambda x, alpha=1.0: functional.elu(x, alpha),
    "Celu": lambda x, alpha=1.0: functional.celu(x, alpha),
    "Selu": lambda x, alpha=1.67326319, gamma=1.05070102: gamma * functional.elu(x, alpha),
    "Sigmoid": torch.sigmoid,
    "Tanh": torch.tanh,
    "Softplus": functional.softplus,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": functional.hardswish,
    "Mish": functional.mish,
    "Gelu": lambda x, approximate="none": functional.gelu(x, approximate=approximate),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "LogSoftmax": lambda x, axis=-1: x.log_softmax(axis),
    "ReduceMean": partial(_reduce, torch.mean),
    "ReduceSum": partial(_reduce, torch.sum),
    "ReduceMax": partial(_reduce, torch.amax),
    "ReduceMin": partial(_reduce, torch.amin),
    "Identity": lambda x: x,
    "Dropout": _dropout,
    "Cast": lambda x, to, saturate=1: x.to(DTYPES[to]),
    "CastLike": lambda x, like, saturate=1: x.to(like.dtype),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Squeeze": lambda x, axes=None: x.squeeze(tuple(axes)) if axes else x.squeeze(),
    "Unsqueeze": _unsqueeze,
    "Transpose": lambda x, perm=None: x.permute(perm or list(range(x.ndim))[::-1]),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Expand": lambda x, shape: torch.broadcast_tensors(x, torch.empty(shape, device=x.device))[0],
    "Tile": lambda x, repeats: x.repeat(repeats),
    "DepthToSpace": _depth_to_space,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], dtype=torch.long),
    "ConstantOfShape": _filled,
    "Range": lambda start, limit, delta: torch.arange(start.item(), limit.item(), delta.item()),
}

EARLIER: dict[str, tuple[int, Callable[..., Any]]] = {
    "Softmax": (13, partial(_old_softmax, torch.softmax)),
    "LogSoftmax": (13, partial(_old_softmax, torch.log_softmax)),
    "Resize": (11, windows.upsample),
}
"""The operators that meant something else before an opset: that opset, and the earlier function."""

RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
WITH_SETTINGS = RESHAPES | {
    *("Clip", "Dropout", "Expand", "Pad", "Resize", "Slice", "Split", "Tile", "Upsample"),
    *("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"),
}
"""All inputs of these operators but the first are settings, and are passed as numbers or lists."""


def operator(name: str, opset: int) -> Callable[..., Any]:
    """Return the function that computes the operator `name` as this opset defines it."""
    changed, earlier = EARLIER.get(name, (0, OPERATORS[name]))
    return earlier if opset < changed else OPERATORS[name]

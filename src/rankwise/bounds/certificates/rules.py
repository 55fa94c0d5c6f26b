"""The ATen calls that certificates cover, each with the rule that reads it as operations.

A rule appends to a `Builder` and returns the number of its last value, or raises `NotCovered`. One
that builds a call from several operations allows for at least the rounding of the call itself.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.bounds.certificates import products
from rankwise.bounds.certificates.builder import Builder, NotCovered, require
from rankwise.bounds.certificates.operations import Affine, Cast, Shape
from rankwise.bounds.certificates.origins import Operand
from rankwise.bounds.certificates.recording import Call
from rankwise.bounds.certificates.relaxations import MaxPooling

Rule = Callable[[Builder, Call], int]
GATED = {"sigmoid": nn.SiLU, "hardsigmoid": nn.Hardswish}
"""The activation x·gate(x), for each gate."""
COVERED = (
    "dense layers, convolutions, BatchNorm, pooling, padding, the standard activations, sums and "
    "concatenations of paths, reshapes, slices, casts, and arithmetic with constants"
)


def _shape(call: Call) -> Shape:
    """The shape of one sample's result. The graph has refused a call that has none."""
    assert call.shape is not None
    return call.shape


def _read_sum(graph: Builder, call: Call) -> int:
    """Read a + alpha·b or a − alpha·b, of two paths or of one and a constant."""
    a, b, alpha = call.arguments.values()
    a, b = (b, a) if call.name == "rsub" else (a, b)
    factor, shape = alpha if call.name == "add" else -alpha, _shape(call)
    if not isinstance(b, Operand):
        constant = graph.broadcast(b, shape)
        return graph.rescaled(graph.value(a, shape), centre=lambda: -factor * constant())
    if not isinstance(a, Operand):
        return graph.rescaled(graph.value(b, shape), factor, graph.broadcast(a, shape))
    first, second = graph.value(a, shape), graph.value(b, shape)
    if abs(factor) == 1:
        return graph.summed(first, second, int(factor))
    return graph.summed(first, graph.rescaled(second, factor))


def _read_product(graph: Builder, call: Call) -> int:
    """Read a product with a constant, or an activation that is written out as x·gate(x)."""
    a, b = call.arguments.values()
    for x, gate in ((a, b), (b, a)):
        if not isinstance(gate, Operand):
            return graph.rescaled(graph.value(x, call.shape), graph.broadcast(gate, _shape(call)))
    for x, gate in ((a, b), (b, a)):
        made = graph.calls.get(gate.sources[0])
        is_whole = gate.equals(Operand(gate.sources[:1], x.shape))
        if made and made.name in GATED and is_whole and made.operands[0].equals(x):
            return graph.activated(graph.value(x), GATED[made.name]())
    raise NotCovered


def _read_quotient(graph: Builder, call: Call) -> int:
    """Read a division by a constant."""
    require(call.arguments.get("rounding_mode") is None)
    divisor = graph.broadcast(call.arguments["other"], _shape(call))
    return graph.rescaled(graph.value(call.arguments["self"], call.shape), lambda: 1 / divisor())


def _read_batch_norm(graph: Builder, call: Call) -> int:
    """Read BatchNorm with its running statistics."""
    given = call.arguments
    require(not given.get("training"))
    x, axes = graph.value(given["input"]), [1] * (len(_shape(call)) - 1)
    mean, variance = graph.fixed(given["running_mean"]), graph.fixed(given["running_var"])
    weight, bias = graph.fixed(given["weight"] or 1), graph.fixed(given["bias"] or 0)
    return graph.rescaled(
        x,
        scale=lambda: ((variance() + given["eps"]).rsqrt() * weight()).view(-1, *axes),
        shift=lambda: bias().view(-1, *axes),
        # The next pass in training changes the statistics, before the gradient is taken.
        centre=lambda: mean().clone().view(-1, *axes),
    )


def _activation(module: Callable[..., nn.Module]) -> Rule:
    """Return the rule for an activation, whose `module` takes the call's other arguments."""

    def read(graph: Builder, call: Call) -> int:
        """Append the activation to `graph` with the call's settings, and return its value."""
        x, *settings = call.arguments.values()
        return graph.activated(graph.value(x), module(*settings))

    return read


def _read_elu(graph: Builder, call: Call) -> int:
    """Read ELU, and SELU and CELU as ELU between two scalings."""
    alpha, outer = call.arguments["alpha"], call.arguments.get("scale", 1)
    inner = 1 / alpha if call.name == "celu" else call.arguments["input_scale"]
    require(inner > 0)
    x = graph.value(call.arguments["self"])
    x = graph.activated(x if inner == 1 else graph.rescaled(x, inner), nn.ELU(alpha * inner))
    return x if outer == inner else graph.rescaled(x, outer / inner)


def _read_hardsigmoid(graph: Builder, call: Call) -> int:
    """Read hardsigmoid as a clamp and a scaling."""
    clamped = graph.activated(graph.value(call.arguments["self"]), nn.Hardtanh(-3, 3))
    return graph.rescaled(clamped, 1 / 6, 1 / 2)


def _read_prelu(graph: Builder, call: Call) -> int:
    """Read PReLU as (1 − a)·ReLU(x) + a·x."""
    x, slope = (
        graph.value(call.arguments["self"]),
        graph.broadcast(call.arguments["weight"], _shape(call)),
    )
    rectified = graph.rescaled(graph.activated(x, nn.ReLU()), lambda: 1 - slope())
    return graph.summed(rectified, graph.rescaled(x, slope))


def _read_clamp(graph: Builder, call: Call) -> int:
    """Read a clamp, or an element-wise maximum or minimum, by Hardtanh or ReLUs."""
    given, shape = dict(call.arguments), _shape(call)
    if call.name in ("maximum", "minimum"):
        x, limit = sorted(given.values(), key=lambda each: not isinstance(each, Operand))
        given = {"self": x, "min" if call.name == "maximum" else "max": limit}
    value = graph.value(given["self"], shape)
    low, high = (given.get(key, given.get(f"{key}_val")) for key in ("min", "max"))
    low, high = (
        None if isinstance(end, float) and end * sign >= torch.finfo(torch.float32).max else end
        for end, sign in ((low, -1), (high, 1))
    )
    if isinstance(low, int | float) and isinstance(high, int | float) and low < high:
        return graph.activated(value, nn.Hardtanh(low, high))
    for limit, sign in ((low, 1), (high, -1)):
        value = value if limit is None else _limited(graph, value, limit, sign, shape)
    return value


def _limited(graph: Builder, x: int, limit: Any, sign: int, shape: Shape) -> int:
    """Append max(x, limit) = limit + ReLU(x − limit), or with `sign` −1 the minimum."""
    if isinstance(limit, Operand):
        other = graph.value(limit, shape)
        excess = graph.summed(x, other, -1) if sign == 1 else graph.summed(other, x, -1)
        return graph.summed(other, graph.activated(excess, nn.ReLU()), sign)
    end = graph.broadcast(limit, shape)
    if sign == 1 and not end().any() and not end().requires_grad:
        return graph.activated(x, nn.ReLU())
    excess = graph.activated(graph.rescaled(x, sign, centre=end), nn.ReLU())
    return graph.rescaled(excess, sign, end)


def _read_cast(graph: Builder, call: Call) -> int:
    """Read a conversion to a narrower float. A widening one only moves entries."""
    x = graph.value(call.arguments["self"])
    return graph.append(Cast(call.dtype, graph.zeros(x)), x)


def _repeated(call: Call) -> Callable[[Tensor], Tensor]:
    """Return a call of one operand as a function of it, to its first result, in any dtype."""
    settings = {key: each for key, each in call.arguments.items() if key not in ("self", "dtype")}

    def function(x: Tensor) -> Tensor:
        """Run the recorded call on x, and return its first result, with at least two axes."""
        output = call.function(x, **settings)
        output = output if isinstance(output, Tensor) else output[0]
        return output[:, None] if output.ndim == 1 else output

    return function


def _pooled(graph: Builder, call: Call) -> tuple[int, Shape]:
    """Return the number and the shape of the value that a pooling or a reduction takes.

    Raises `NotCovered` unless the call stays within each sample.
    """
    x = graph.value(call.arguments["self"])
    require(call.arguments["self"].shape and "out" not in call.function._overloadname)
    if "pool" not in call.name:
        axes = call.arguments.get("dim")
        axes = [axes] if isinstance(axes, int) else axes
        require(axes and all(axis % (len(graph.shapes[x]) + 1) for axis in axes))
    return x, graph.shapes[x]


def _window(call: Call, key: str, default: Any = None) -> list[int]:
    """One of a pooling's settings, with a value for each pooled axis."""
    values = list(call.arguments.get(key) or default)
    return values * (_axes(call) // len(values))


def _axes(call: Call) -> int:
    """The number of axes along which a pooling runs, as its name says."""
    return int(call.name.partition("pool")[2][0])


def _read_average(graph: Builder, call: Call) -> int:
    """Read an average pooling, a mean or a sum."""
    x, shape = _pooled(graph, call)
    require((call.arguments.get("divisor_override") or 1) > 0)
    if "pool" in call.name:
        summands = math.prod(_window(call, "kernel_size", shape[-_axes(call) :]))
    else:
        summands = math.prod(shape) // math.prod(_shape(call))
    return graph.append(Affine(_repeated(call), graph.zeros(x), terms=summands + 4), x)


def _read_maximum(graph: Builder, call: Call) -> int:
    """Read a max pooling, or a maximum along some axes."""
    x, shape = _pooled(graph, call)
    sizes, apart = list(zip(shape, _shape(call), strict=False)), True
    if call.name.startswith("adaptive"):
        apart = all(before % after == 0 for before, after in sizes)
    elif "pool" in call.name:
        kernel = _window(call, "kernel_size")
        axes = (
            kernel,
            _window(call, "stride", kernel),
            _window(call, "dilation"),
            sizes[-len(kernel) :],
        )
        apart = all(s > d * (k - 1) or n[1] == 1 for k, s, d, n in zip(*axes, strict=True))
    return graph.append(MaxPooling(_repeated(call), apart), x)


def _read_minimum(graph: Builder, call: Call) -> int:
    """Read a minimum along some axes, as −max(−x)."""
    x, lowest = _pooled(graph, call)[0], _repeated(call)
    highest = graph.append(MaxPooling(lambda z: -lowest(-z), True), graph.rescaled(x, -1))
    return graph.rescaled(highest, -1)


def _each_size(*names: str) -> list[str]:
    """List the 1-D, 2-D and 3-D calls of these names."""
    return [f"{name}{axes}d" for name in names for axes in (1, 2, 3)]


RULES: dict[str, Rule] = {
    "linear": products.read_linear,
    **dict.fromkeys(("matmul", "mm", "mv", "bmm"), products.read_matmul),
    "addmm": products.read_addmm,
    "einsum": products.read_einsum,
    **dict.fromkeys(("convolution", "_convolution"), products.read_convolution),
    **dict.fromkeys(("batch_norm", "native_batch_norm"), _read_batch_norm),
    "_native_batch_norm_legit_no_training": _read_batch_norm,
    **dict.fromkeys(("add", "sub", "rsub"), _read_sum),
    "mul": _read_product,
    "div": _read_quotient,
    "neg": lambda graph, call: graph.rescaled(graph.value(call.arguments["self"]), -1),
    "relu": _activation(nn.ReLU),
    "leaky_relu": _activation(nn.LeakyReLU),
    "abs": _activation(lambda: nn.LeakyReLU(-1)),
    "tanh": _activation(nn.Tanh),
    "sigmoid": _activation(nn.Sigmoid),
    "softplus": _activation(nn.Softplus),
    "silu": _activation(nn.SiLU),
    "gelu": _activation(nn.GELU),
    "mish": _activation(nn.Mish),
    "hardswish": _activation(nn.Hardswish),
    "hardsigmoid": _read_hardsigmoid,
    **dict.fromkeys(("elu", "celu"), _read_elu),
    "_prelu_kernel": _read_prelu,
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max", "hardtanh"), _read_clamp),
    **dict.fromkeys(("maximum", "minimum"), _read_clamp),
    "_to_copy": _read_cast,
    **dict.fromkeys(("mean", "sum", *_each_size("avg_pool", "adaptive_avg_pool")), _read_average),
    **dict.fromkeys(("amax", "max", *_each_size("max_pool", "adaptive_max_pool")), _read_maximum),
    **{f"{name}_with_indices": _read_maximum for name in _each_size("max_pool")},
    **dict.fromkeys(("amin", "min"), _read_minimum),
}
WHOLE = RULES.keys() - {"max", "min"}
"""The calls to record as they are. `max` of two tensors is composed of `maximum`."""

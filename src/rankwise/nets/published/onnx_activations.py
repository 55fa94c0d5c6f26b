"""Recognising GELU and Mish where an older opset has written them out as several nodes."""

import math
from typing import Any

import torch
from torch import Tensor

from rankwise.nets.published.onnx_network import Description

X = "x"
"""In a formula, the activation's input. A tuple is an operator and its inputs."""
_CUBIC = ("Add", X, ("Mul", 0.044715, ("Mul", X, ("Mul", X, X))))
_GATES = {
    "none": ("Add", ("Erf", ("Div", X, math.sqrt(2))), 1.0),
    "tanh": ("Add", ("Tanh", ("Mul", math.sqrt(2 / math.pi), _CUBIC)), 1.0),
}
FORMULAS: list[tuple[str, Description, Any]] = [
    ("Mish", {}, ("Mul", X, ("Tanh", ("Softplus", X)))),
    *(
        ("Gelu", {"approximate": kind}, ("Mul", a, ("Mul", b, c)))
        for kind, gate in _GATES.items()
        for a, b, c in ((0.5, X, gate), (X, 0.5, gate), (gate, X, 0.5))
    ),
]
"""Each activation's operator and attributes, with one way to write it out."""


def with_whole_activations(
    nodes: list[Description], constants: dict[str, Tensor], output: str
) -> list[Description]:
    """Replace each group of nodes that computes one of `FORMULAS` by that activation's node.

    A constant must be the formula's exactly, in its own dtype. The group's inner nodes stay only if
    `output` still needs them.
    """
    makers = {name: node for node in nodes for name in node["outputs"]}

    def inputs_of(formula: Any, name: str) -> list[set[str]]:
        """For each way in which the value `name` fits `formula`, list the values that are X."""
        if formula == X:
            return [{name}]
        if isinstance(formula, float):
            return [set()] if _is_number(constants.get(name), formula) else []
        (op, *parts), node = formula, makers.get(name)
        if not node or node["op"] != op or node["attributes"] or len(node["inputs"]) != len(parts):
            return []
        given = node["inputs"]
        if len(parts) == 1:
            return inputs_of(parts[0], given[0])
        return [
            left | right
            for a, b in ([given] if op == "Div" else [given, given[::-1]])
            for left in inputs_of(parts[0], a)
            for right in inputs_of(parts[1], b)
        ]

    wanted, kept = {output}, []
    for node in reversed(nodes):
        if wanted.isdisjoint(node["outputs"]):
            continue
        whole = (
            node | {"op": op, "attributes": dict(attributes), "inputs": [*found]}
            for op, attributes, formula in FORMULAS
            for found in inputs_of(formula, node["outputs"][0])
            if len(found) == 1
        )
        kept.append(next(whole, node))
        wanted.update(kept[-1]["inputs"])
    return kept[::-1]


def _is_number(value: Tensor | None, number: float) -> bool:
    """Tell whether `value` is a single float, and is `number` as its dtype rounds that."""
    if value is None or value.shape not in ((), (1,)) or not value.is_floating_point():
        return False
    return bool(value == torch.tensor(number, dtype=value.dtype))

"""Appending operations to a graph, in the few forms from which every covered call is built."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.bounds.certificates.operations import (
    Affine,
    Concatenation,
    Operation,
    Rescale,
    Reshape,
    Selection,
    Shape,
    Sum,
)
from rankwise.bounds.certificates.origins import Operand
from rankwise.bounds.certificates.recording import Call, Constant
from rankwise.bounds.certificates.relaxations import RelaxedActivation, curve_of

Fixed = Callable[[], Tensor]
"""Gives a constant. In a graph that is trained through, it follows the weights."""


class NotCovered(Exception):
    """A call has no certificate in the way in which it is used."""


def require(condition: Any) -> None:
    """Raise `NotCovered` unless `condition` holds."""
    if not condition:
        raise NotCovered


class Builder:
    """A growing list of operations. Its methods take and return the numbers of their values.

    Attributes:
        like: An empty tensor with the dtype and the device in which the operations compute.
        calls: The recorded calls, by the number of their value in the recording.
        places: For each recorded value that has been read, its number here.
    """

    def __init__(self, in_shape: Shape, like: Tensor, calls: dict[int, Call]) -> None:
        self.operations: list[Operation] = []
        self.shapes, self.like, self.calls, self.places = [in_shape], like, calls, {0: 0}

    def zeros(self, value: int) -> Tensor:
        """Return one sample of zeros in the shape of a value."""
        return self.like.new_zeros(1, *self.shapes[value])

    def append(self, operation: Operation, *sources: int) -> int:
        """Append an operation on the values `sources`, and return the number of its own value."""
        is_affine = isinstance(operation, Affine)
        output = operation.offset() if is_affine else operation(*map(self.zeros, sources))  # type: ignore[attr-defined]
        operation.sources, operation.shape = list(sources), tuple(output.shape[1:])
        self.operations.append(operation)
        self.shapes.append(operation.shape)
        return len(self.operations)

    def reshaped(self, value: int, shape: Shape) -> int:
        """Give a value this shape. One number for each sample is held as a column."""
        shape = shape or (1,)
        if self.shapes[value] == shape:
            return value
        return self.append(Reshape(shape, self.zeros(value)), value)

    def value(self, operand: Any, shape: Shape | None = None) -> int:
        """Append the steps that assemble an `Operand` from its sources, and return its number.

        It is broadcast to any `shape` of as many axes. One that mixes the samples raises
        `NotCovered`.
        """
        require(isinstance(operand, Operand) and operand.shape is not None)
        value, *others = parts = [self.places[source] for source in operand.sources]
        if others:
            flat = [self.reshaped(each, (math.prod(self.shapes[each]),)) for each in parts]
            value = self.append(Concatenation(1), *flat)
        if operand.places is not None:
            index, fill = (each.view(operand.shape or 1) for each in (operand.places, operand.fill))
            value = self.append(Selection(index, self.zeros(value), fill), value)
        if shape is None or shape == operand.shape:
            return self.reshaped(value, operand.shape)
        require(len(shape) == len(operand.shape))
        index = torch.arange(math.prod(operand.shape)).view(operand.shape).expand(shape)
        return self.append(Selection(index, self.zeros(value)), value)

    def fixed(self, constant: Any) -> Fixed:
        """Return a function that gives a `Constant` or a number as a tensor in the graph's dtype.

        Anything that depends on the samples raises `NotCovered`.
        """
        if isinstance(constant, Constant):
            return lambda: constant.read().to(self.like)
        require(isinstance(constant, int | float))
        number = self.like.new_tensor(constant)
        return lambda: number

    def broadcast(self, constant: Any, shape: Shape) -> Fixed:
        """Return a function that gives a constant, without any batch axis, for samples of `shape`.

        Raises `NotCovered` if it depends on the samples, or differs from one sample to the next.
        """
        read = self.fixed(constant)
        if read().ndim <= len(shape):
            return read
        require((read() == read()[0]).all())
        return lambda: read()[0]

    def rescaled(
        self,
        value: int,
        scale: Fixed | float = 1,
        shift: Fixed | float = 0,
        centre: Fixed | float = 0,
    ) -> int:
        """Append (x − centre)·scale + shift."""
        a, b, c = (each if callable(each) else self.fixed(each) for each in (centre, scale, shift))
        return self.append(Rescale(lambda: (a(), b(), c()), self.zeros(value)), value)

    def activated(self, value: int, activation: nn.Module) -> int:
        """Append one of torch's standard activations.

        Returns the number of its value, or raises `NotCovered` for any other module.
        """
        if (curve := curve_of(activation)) is None:
            raise NotCovered
        return self.append(RelaxedActivation(activation, curve), value)

    def summed(self, first: int, second: int, sign: int = 1) -> int:
        """Append the sum of two values, or with `sign` −1 their difference."""
        return self.append(Sum(sign), first, second)

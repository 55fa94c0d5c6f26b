"""Checking that a forward pass makes the same calls on batches of several sizes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.bounds.certificates.graph import needed_values
from rankwise.bounds.certificates.origins import Operand
from rankwise.bounds.certificates.recording import Constant, Recording
from rankwise.bounds.certificates.rules import WHOLE
from rankwise.errors import InputError


def require_same_calls(model: nn.Module, batches: Sequence[Tensor]) -> None:
    """Record `model` on each of `batches`, and raise `InputError` unless the calls are the same.

    Equal outputs would not do, since two passes can agree on the samples and differ near them.
    Only the sizes of `batches` are compared. So a pass that takes another path only at some other
    size is missed, as in `-z if len(x) == 7 else z`.
    """
    first = Recording(model, batches[0], WHOLE, frozen=True)
    wanted = _calls(first)
    for batch in batches[1:]:
        found = _calls(Recording(model, batch, WHOLE, frozen=True))
        if not _same(wanted, found, (len(batches[0]), len(batch))):
            raise InputError(
                f"The forward pass of {type(model).__name__} depends on the size of the batch, or "
                f"changes each time: it takes other steps for {len(batch):,} than for "
                f"{len(batches[0])} samples. For a certificate, treat all batches alike."
            )


def _calls(recording: Recording) -> list[Any]:
    """List a recording's result, and the function and arguments of each call that leads to it."""
    calls = {i: recording.calls[i] for i in needed_values(recording.result, recording.calls)}
    listed = [(i, c.name, c.function, c.dtype, [*c.arguments.values()]) for i, c in calls.items()]
    return [recording.result, listed]


def _same(a: Any, b: Any, sizes: tuple[int, int]) -> bool:
    """Tell whether parts of two recordings, on batches of these `sizes`, mean the same."""
    if type(a) is not type(b):
        return False
    if isinstance(a, Operand):
        return _squeezed(a).equals(_squeezed(b))
    if isinstance(a, Constant):
        x, y = a.read(), b.read()
        if x.shape != y.shape and (x.shape[:1], y.shape[:1]) == (sizes[:1], sizes[1:]):
            return _equal(x, x[:1].expand_as(x)) and _equal(y, x[:1].expand(len(y), *x.shape[1:]))
        return _equal(x, y)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(_same(x, y, sizes) for x, y in zip(a, b, strict=True))
    return bool(a == b)


def _equal(x: Tensor, y: Tensor) -> bool:
    """Tell whether two tensors have the same shape and entries, counting NaN as equal to NaN."""
    return x.shape == y.shape and bool(torch.all((x == y) | (x.isnan() & y.isnan())))


def _squeezed(operand: Operand) -> Operand:
    """Drop the axes of size 1 from an operand's shape, as a single sample may have lost its own."""
    if operand.shape is None:
        return operand
    return operand._replace(shape=tuple(size for size in operand.shape if size != 1))

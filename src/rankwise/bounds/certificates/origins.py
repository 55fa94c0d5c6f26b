"""Where each entry of a tensor comes from, while a forward pass runs.

A *value* is the input, or the result of a call that computes something. Every entry of every value
gets a serial number, and the memory that holds it gets a shadow that holds those numbers. A view
sees the shadow as it sees the memory, and a call that only moves entries is run on the numbers too.
So reshapes, slices, padding, concatenation and changes in place need no rules of their own.
"""

from bisect import bisect_right
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rankwise.bounds.certificates.operations import Shape
from rankwise.errors import InputError


class Operand(NamedTuple):
    """A tensor that depends on the samples, as an arrangement of the entries of earlier values."""

    sources: list[int]
    """Those values' numbers. 0 is the input."""
    shape: Shape | None
    """Of one sample. None unless each row holds only its own sample's entries, arranged alike."""
    places: Tensor | None = None
    """Each entry's place in the sources, flattened and joined, or −1. None keeps their order."""
    fill: Tensor | None = None
    """The constants that stand where `places` is −1."""

    def equals(self, other: "Operand") -> bool:
        """Tell whether two operands arrange the same entries in the same way."""
        return all(
            a.equal(b) if isinstance(a, Tensor) and isinstance(b, Tensor) else a == b
            for a, b in zip(self, other, strict=True)
        )


class Origins:
    """The serial numbers of all entries that depend on a batch of samples. A constant has 0."""

    def __init__(self, samples: int) -> None:
        self.samples = samples
        self._starts = [1]
        """Each value's first serial number, and then the next free one."""
        self._shadows: WeakKeyDictionary[object, tuple[torch.dtype, Tensor]] = WeakKeyDictionary()

    def follows(self, x: object) -> bool:
        """Tell whether x is a tensor whose memory holds anything that depends on the samples."""
        if not isinstance(x, Tensor) or not torch._C._has_storage(x):
            return False
        return x.untyped_storage() in self._shadows

    def numbers(self, x: Tensor) -> Tensor:
        """Return the serial numbers of x's entries, in float64, as a view of its shadow."""
        if not self.follows(x):
            return torch.zeros(x.shape, dtype=torch.float64)
        dtype, shadow = self._shadows[x.untyped_storage()]
        if dtype != x.dtype or x.is_neg():
            raise InputError("it reads a tensor's bytes as another type")
        return shadow.as_strided(x.shape, x.stride(), x.storage_offset())

    def assign(self, x: Tensor, numbers: Tensor) -> None:
        """Record that x now holds the entries with these serial numbers."""
        if not self.follows(x):
            size = x.untyped_storage().nbytes() // x.element_size()
            self._shadows[x.untyped_storage()] = x.dtype, torch.zeros(size, dtype=torch.float64)
        self.numbers(x).copy_(numbers)

    def add_value(self, x: Tensor) -> int:
        """Give new serial numbers to the entries of x, and return the number of this value."""
        self._starts.append(self._starts[-1] + x.numel())
        value = len(self._starts) - 2
        self.assign(x, self._numbers_of(value).view(x.shape))
        return value

    def _numbers_of(self, value: int) -> Tensor:
        """The serial numbers of a value's entries, in order."""
        return torch.arange(*self._starts[value : value + 2], dtype=torch.float64)

    def sample_shape(self, x: Tensor) -> Shape | None:
        """Return one sample's shape in x, or None if x has no row for each sample.

        A single sample may have lost its axis, as by `squeeze()`.
        """
        if x.shape[:1] == (self.samples,):
            return tuple(x.shape[1:])
        return tuple(x.shape) if self.samples == 1 else None

    def operand(self, x: Tensor) -> Operand | None:
        """Describe x by the values that it comes from, or return None if it is all constants."""
        if not self.follows(x) or not (numbers := self.numbers(x).flatten()).any():
            return None
        shape = self.sample_shape(x)
        first = bisect_right(self._starts, int(numbers[0])) - 1
        if first >= 0 and numbers.equal(self._numbers_of(first)):
            return Operand([first], shape)
        starts = torch.tensor(self._starts)
        owners = torch.bucketize(numbers.long(), starts, right=True) - 1
        sources = [
            each for each in dict.fromkeys(owners.unique_consecutive().tolist()) if each >= 0
        ]
        if shape is None:
            return Operand(sources, None)
        widths = (starts.diff() // self.samples).clamp_min(1)
        numbers, owners = numbers.long().view(self.samples, -1), owners.view(self.samples, -1)[0]
        varies, places = owners >= 0, numbers[0] - starts[owners]
        wanted = numbers[0] + torch.arange(self.samples)[:, None] * widths[owners] * varies
        fill = x.detach().cpu().reshape(self.samples, -1).masked_fill(varies, 0)
        apart = numbers.equal(wanted) and (places < widths[owners])[varies].all()
        if not apart or (fill != fill[0]).any():
            return Operand(sources, None)
        offsets = torch.zeros_like(widths)
        offsets[sources] = widths[sources].cumsum(0) - widths[sources]
        index = (offsets[owners] + places).where(varies, -1)
        if index.equal(torch.arange(int(widths[sources].sum()))):
            return Operand(sources, shape)
        return Operand(sources, shape, index, fill[0])

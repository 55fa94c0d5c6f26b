"""Collecting the results of a pass over many chunks."""

from collections.abc import Iterable

from torch import Tensor


def joined(parts: Iterable[Tensor], rows: int) -> Tensor:
    """Concatenate `parts` into a tensor of so many `rows`, freeing each before the next is made.

    Small results that are kept between large chunks fragment the heap, so that a pass over a
    streamed set would take memory in proportion to its size.
    """
    parts = iter(parts)
    first = next(parts)
    whole, done = first.new_empty(rows, *first.shape[1:]), len(first)
    whole[:done] = first
    for part in parts:
        whole[done : done + len(part)] = part
        done += len(part)
    return whole

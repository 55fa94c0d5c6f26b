"""Parts of an objective that stay in fp32 under mixed precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


@contextmanager
def no_autocast(like: Tensor) -> Iterator[None]:
    """Switch autocast off on the device of `like`."""
    with torch.autocast(like.device.type, enabled=False):
        yield


def widen(x: Tensor) -> Tensor:
    """Half types become fp32; fp32 and fp64 stay as they are."""
    return x.to(torch.promote_types(x.dtype, torch.float32))

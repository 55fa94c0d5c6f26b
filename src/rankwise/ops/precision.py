"""Parts of an objective that stay in fp32 under mixed precision."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor


def no_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """Switch autocast off on the device of `like`."""
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def widen(x: Tensor) -> Tensor:
    """Half types become fp32; fp32 and fp64 stay as they are."""
    return x.to(torch.promote_types(x.dtype, torch.float32))

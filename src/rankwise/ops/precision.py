"""Parts of an objective that stay in fp32 under mixed precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn

HALVED_LAYERS = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d
"""Autocast rounds their inputs."""


def no_autocast(like: Tensor) -> AbstractContextManager[Any]:
    """Return a context in which autocast is off on the device of `like`."""
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


@contextmanager
def no_tf32() -> Iterator[None]:
    """Switch TF32 off for a block, so that fp32 arithmetic has its full precision on a GPU.

    TF32 keeps 10 of fp32's 23 bits. cuDNN's convolutions use it by default, and matrix products
    do after `torch.set_float32_matmul_precision("high")`.

    torch has an older and a newer set of switches. Setting the older sets both, and reading them
    raises once a user has set the newer.
    """
    backends: Any = torch.backends
    newer = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
    before = [switch.fp32_precision for switch in newer]
    convolutions, products = True, "highest"
    with suppress(RuntimeError):
        convolutions = backends.cudnn.allow_tf32
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    backends.cudnn.allow_tf32 = False
    backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = "ieee"
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        backends.cudnn.allow_tf32 = convolutions
        torch.set_float32_matmul_precision(products)
        for switch, value in zip(newer, before, strict=True):
            if switch.fp32_precision != value:
                switch.fp32_precision = value


@contextmanager
def first_layer_in_fp32(network: nn.Module) -> Iterator[None]:
    """Within the block, run the network's first dense layer or convolution without autocast.

    bf16 has steps of 0.03 between 4 and 8, so it would round a small attack away.
    """
    first, paused = True, ExitStack()

    def begin(*_: Any) -> None:
        """Note that a forward pass has begun, so the next layer is its first."""
        nonlocal first
        first = True

    def pause(_: Any, inputs: tuple[Any, ...]) -> None:
        """Switch autocast off if the layer about to run is the pass's first."""
        nonlocal first
        if first and inputs and inputs[0].dtype == torch.float32:
            paused.enter_context(no_autocast(inputs[0]))
        first = False

    with ExitStack() as hooks:
        hooks.enter_context(network.register_forward_pre_hook(begin))
        for layer in network.modules():
            if isinstance(layer, HALVED_LAYERS):
                hooks.enter_context(layer.register_forward_pre_hook(pause))
                resume = layer.register_forward_hook(lambda *_: paused.close(), always_call=True)
                hooks.enter_context(resume)
        yield


def widen(x: Tensor) -> Tensor:
    """Cast a half-precision tensor to fp32, and leave fp32 and fp64 as they are."""
    return x.to(torch.promote_types(x.dtype, torch.float32))

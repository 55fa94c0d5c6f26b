"""Refusing a network that is too large to train, before its weights fill the memory."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from rankwise.processes import check_memory

FLOATS_FOR_A_WEIGHT = 4
"""The weight, its gradient, and Adam's two moments."""


@contextmanager
def weights_within_memory() -> Iterator[None]:
    """Count the parameters that the block creates, and raise `InputError` once they are too many.

    torch's layers register a parameter before they fill it, so its memory is not yet in use.
    """
    weights = 0

    def count(module: nn.Module, name: str, parameter: nn.Parameter | None) -> None:
        """Add a new parameter to the total, and check that the total fits in memory."""
        nonlocal weights
        if parameter is not None and not nn.parameter.is_lazy(parameter):
            weights += parameter.numel()
            if parameter.numel() > 1_000_000:  # finding the memory's size takes a while
                check_memory(FLOATS_FOR_A_WEIGHT * weights, f"A size of {weights:,} weights")

    with register_module_parameter_registration_hook(count):
        yield

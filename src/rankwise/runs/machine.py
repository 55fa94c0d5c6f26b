"""The threads that a run uses, and the record of its machine."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

PACKAGES = ("rankwise", "torch", "pytorch-lightning", "hydra-core", "numpy", "scikit-learn")


@contextmanager
def cpu_threads(count: int | None, sharers: int = 1) -> Iterator[None]:
    """Have torch use `count` threads in the block, or else one of `sharers` parts of its usual."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count or max(before // sharers, 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def software() -> dict[str, Any]:
    """The versions of Python, the system and the main packages."""
    versions = {package: version(package) for package in PACKAGES}
    return {"python": platform.python_version(), "platform": platform.platform(), **versions}


def environment(device: "torch.device", precision: str | None = None) -> dict[str, Any]:
    """The `software`, with the device, precision and threads that torch uses."""
    import torch

    return software() | {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": precision or "32-true",
        "threads": torch.get_num_threads(),
    }

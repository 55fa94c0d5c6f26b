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
    """Have torch use `count` CPU threads within the block.

    Without a `count`, its present number is divided among `sharers` processes.
    """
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
    """Return a record of the software's versions, the device, the precision and torch's threads."""
    import torch

    return software() | {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": precision or "32-true",
        "threads": torch.get_num_threads(),
    }

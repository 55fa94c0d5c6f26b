"""The device, precision and threads that a run uses, and the record of them."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import torch

from rankwise.errors import InputError
from rankwise.settings.run import DeviceSettings

PACKAGES = ("rankwise", "torch", "pytorch-lightning", "hydra-core", "numpy", "scikit-learn")


def choose_device(trainer: DeviceSettings) -> torch.device:
    count = torch.cuda.device_count()
    if trainer.accelerator == "cpu" or (trainer.accelerator == "auto" and count == 0):
        return torch.device("cpu")
    if (index := max(trainer.indices)) >= count:
        raise InputError(
            f"trainer.accelerator={trainer.accelerator} asks for GPU {index}, and torch sees "
            f"{count} GPUs. Use trainer.accelerator=cpu, or check trainer.devices and your "
            "PyTorch build."
        )
    return torch.device("cuda", trainer.indices[0])


def choose_precision(requested: str, device: torch.device) -> str:
    """The precision that Lightning will really use."""
    if requested == "auto" and device.type == "cuda":
        # Cards before Ampere only emulate bf16, slowly.
        native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if native_bf16 else "16-mixed"
    if requested == "16-mixed" and device.type == "cpu":
        return "bf16-mixed"
    return "32-true" if requested in ("auto", "32") else requested


@contextmanager
def cpu_threads(count: int | None, sharers: int = 1) -> Iterator[None]:
    """`count` threads, or else this process's share of those that torch would use."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or max(before // sharers, 1))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def environment(device: torch.device, precision: str | None = None) -> dict[str, Any]:
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{package: version(package) for package in PACKAGES},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": precision or "32-true",
        "threads": torch.get_num_threads(),
    }

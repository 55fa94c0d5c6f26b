"""Choosing a device, and keeping a GPU busy: nothing here makes the host wait for it."""

import logging
import os
from functools import cache

import torch
from torch import Tensor, nn

from rankwise.errors import InputError, first_line
from rankwise.settings.trainer import DeviceSettings

log = logging.getLogger(__name__)

RESIDENT_SHARE = 0.4
"""A training set stays on the GPU if it takes at most this share of the free memory."""


def choose_device(trainer: DeviceSettings) -> torch.device:
    """The device that the `trainer.*` keys ask for: the first of their GPUs, or the CPU.

    Where the GPU does not work, `auto` falls back to the CPU, and any other choice is refused.
    """
    if trainer.accelerator == "cpu":
        return torch.device("cpu")
    count, auto = torch.cuda.device_count(), trainer.accelerator == "auto"
    if auto and count == 0:
        return torch.device("cpu")
    if (index := max(trainer.indices)) >= count:
        raise InputError(
            f"trainer.accelerator={trainer.accelerator} asks for GPU {index}, and torch sees "
            f"{count} GPUs. Use trainer.accelerator=cpu, or check trainer.devices and your "
            "PyTorch build."
        )
    # Trying a GPU takes some of its memory for good, so each DDP rank tries only its own.
    own = trainer.indices[int(os.environ.get("LOCAL_RANK", 0)) % len(trainer.indices)]
    if (problem := gpu_problem(own)) is None:
        return torch.device("cuda", trainer.indices[0])
    if not auto:
        raise InputError(f"{problem} Or use trainer.accelerator=cpu.")
    _warn_once(f"Running on the CPU. {problem}")
    return torch.device("cpu")


@cache
def gpu_problem(index: int) -> str | None:
    """Why torch cannot use GPU `index`, as a message, or None if it can.

    torch also counts cards that its CUDA cannot use, so this runs one tiny kernel.
    """
    cause = "CUDA does not start, as happens with an older driver"
    if torch.cuda.is_available():
        try:
            torch.ones(1, device=torch.device("cuda", index)).add(1).item()
        except Exception as error:  # torch has several types for these
            cause = first_line(error).rstrip(".")
        else:
            return None
    return (
        f"torch cannot use GPU {index}: {cause}. If the card is free, install a PyTorch build "
        "that suits it and its driver."
    )


def usable_gpus() -> list[int]:
    """The indices of the GPUs on which torch can run a kernel."""
    return [index for index in range(torch.cuda.device_count()) if gpu_problem(index) is None]


@cache
def _warn_once(message: str) -> None:
    """Log a warning, unless this process has logged the same one before."""
    log.warning(message)


def choose_precision(requested: str, device: torch.device) -> str:
    """The precision that Lightning will really use on `device` for the `requested` one.

    `auto` is bf16 on a GPU that has it, fp16 on an older one, and fp32 on a CPU. On a CPU, fp16
    becomes bf16.
    """
    if requested == "auto" and device.type == "cuda":
        # Cards before Ampere only emulate bf16, slowly. `is_bf16_supported` asks the current one.
        native_bf16 = torch.version.hip or torch.cuda.get_device_capability(device)[0] >= 8
        return "bf16-mixed" if native_bf16 else "16-mixed"
    if requested == "16-mixed" and device.type == "cpu":
        return "bf16-mixed"
    return "32-true" if requested in ("auto", "32") else requested


def move_if_it_fits(samples: Tensor, device: torch.device) -> Tensor:
    """Move `samples` to a GPU if they take at most `RESIDENT_SHARE` of its free memory."""
    if device.type != "cuda":
        return samples
    free, _ = torch.cuda.mem_get_info(device)
    return samples.to(device) if samples.nbytes <= RESIDENT_SHARE * free else samples


def to_device_async(values: Tensor, device: torch.device) -> Tensor:
    """Copy `values` to `device` through pinned memory, so as not to wait for the GPU's queue."""
    if values.device == device:
        return values
    return values.pin_memory().to(device, non_blocking=True)


def gather(samples: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    """Take these `rows` of `samples` and move them to `device`, without waiting for a GPU."""
    return to_device_async(samples[to_device_async(rows, samples.device)], device)


def has_only_known_layers(nets: nn.Module) -> bool:
    """Whether every module is torch's or ours. A user's own `forward` could do anything."""
    return all(type(each).__module__.startswith(("torch.", "rankwise.")) for each in nets.modules())


def use_channels_last(nets: nn.Module) -> None:
    """Switch `nets` to the channels-last memory layout, in which convolutions are faster.

    A network with a user's own module is left alone, since that may `view` its feature maps.
    """
    if has_only_known_layers(nets):
        nets.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

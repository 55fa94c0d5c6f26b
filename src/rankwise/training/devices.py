"""Choosing a device, and keeping a GPU busy: nothing here makes the host wait for it."""

import logging
from collections.abc import Callable
from copy import deepcopy

import torch
from torch import Tensor, nn

from rankwise.errors import InputError, first_line
from rankwise.settings.trainer import DeviceSettings

log = logging.getLogger(__name__)

RESIDENT_SHARE = 0.4
"""A training set stays on the GPU if it takes at most this share of the free memory."""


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


def resident(samples: Tensor, device: torch.device) -> Tensor:
    if device.type != "cuda":
        return samples
    free, _ = torch.cuda.mem_get_info(device)
    return samples.to(device) if samples.nbytes <= RESIDENT_SHARE * free else samples


def send(values: Tensor, device: torch.device) -> Tensor:
    """A copy from ordinary memory would wait for the GPU's queue to empty."""
    if values.device == device:
        return values
    return values.pin_memory().to(device, non_blocking=True)


def gather(samples: Tensor, rows: Tensor, device: torch.device) -> Tensor:
    return send(samples[send(rows, samples.device)], device)


def use_channels_last(nets: nn.Module) -> None:
    """Unless there is a user's own module among them, which may `view` its feature maps."""
    if all(type(each).__module__.startswith(("torch.", "rankwise.")) for each in nets.modules()):
        nets.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def compile_in_place(network: nn.Module, example: Tensor) -> None:
    """After a trial on a copy, forward and backward, so that a failure costs only the speed."""
    try:
        _compiled_forward(deepcopy(network))(example).sum().backward()
    except Exception as error:
        log.warning("Running without torch.compile, which failed: %s", first_line(error))
    else:
        network.forward = _compiled_forward(network)


def uncompile(network: nn.Module) -> None:
    """Compiled code cannot be differentiated twice, as measuring a network needs."""
    network.__dict__.pop("forward", None)


def _compiled_forward(network: nn.Module) -> Callable[[Tensor], Tensor]:
    """`Module.compile` would pass over torch's own containers, and capture nothing."""
    return torch.compile(lambda x: type(network).forward(network, x), dynamic=False)

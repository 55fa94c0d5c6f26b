"""`checkpoint.pt`: tensors and plain containers only, so it is never unpickled as code."""

import io
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import InputError
from rankwise.record.files import atomic_write
from rankwise.record.folder import RunFolder, check_format
from rankwise.record.migrate import migrated_checkpoint
from rankwise.record.result import FORMAT

Checkpoint = dict[str, Any]


def write_checkpoint(folder: RunFolder, checkpoint: Checkpoint) -> None:
    """Replace the run's `checkpoint.pt`, atomically."""
    content = io.BytesIO()  # torch's own writer would not say that the disk is full
    torch.save({"format": FORMAT, **checkpoint}, content)
    with atomic_write(folder.checkpoint_file) as file:
        file.write(content.getbuffer())


def read_checkpoint(folder: RunFolder) -> Checkpoint:
    """Read the run's `checkpoint.pt` onto the CPU, as today's format, or raise `InputError`."""
    path = folder.checkpoint_file
    if not path.is_file() and folder.facts_file.is_file():
        raise InputError(
            f"{folder.path} has no network, as model.generate was false. Name another."
        )
    if not path.is_file():
        raise InputError(f"{folder.path} has no {path.name}. Restore it, or train again.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive raises anything from EOFError to KeyError
        raise InputError(
            f"{path} is damaged, or holds more than tensors ({type(error).__name__}). "
            "Restore it, or train again with another out=."
        ) from None
    check_format(checkpoint.get("format") if isinstance(checkpoint, dict) else None, path)
    return migrated_checkpoint(checkpoint)


def load_weights(nets: nn.Module, weights: dict[str, Tensor], source: RunFolder) -> None:
    """Load the `weights` of the run in `source` into `nets`.

    Raises `InputError`, naming the weight, if one is missing, extra or of another shape.
    """
    ours = {name: tuple(tensor.shape) for name, tensor in nets.state_dict().items()}
    theirs = {name: tuple(tensor.shape) for name, tensor in weights.items()}
    for name in {**ours, **theirs}:
        if ours.get(name) != theirs.get(name):
            raise InputError(
                f"The weights in {source.path} do not fit this model: `{name}` is "
                f"{theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here. "
                f"Use the data and network sizes in {source.config_file}."
            )
    nets.load_state_dict(weights)

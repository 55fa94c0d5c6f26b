"""Giving a network from elsewhere its samples in the shape and the channels that it takes.

Images keep their channels if the network and its weights fit them: any number in an array, and
opacity if every file has it. Otherwise they are put on white and made RGB, or else grey. Attacks
move the converted pixels.

An array or a floating-point TIFF that goes beyond [0, 1] stays as it is if it lies within
`data.range`. Without that key, it stays as it is unless it is `uint16` or holds whole numbers from
0 to 255.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.data.splits import Splits, is_image
from rankwise.errors import InputError
from rankwise.models.classifier.attack import value_range
from rankwise.models.classifier.trained.settings import Settings
from rankwise.nets.layers import Shape
from rankwise.nets.preparation import Standardize
from rankwise.record.notes import shareable


class ChannelsLast(nn.Module):
    """Permutes images from (n, channels, rows, columns) to (n, rows, columns, channels)."""

    def forward(self, x: Tensor) -> Tensor:
        """Move the channels of a batch of images from the second axis to the last."""
        return x.permute(0, 2, 3, 1)


def possible_shapes(data: Splits) -> list[Shape]:
    """The shapes in which a network may take the samples: their own, then colour and grey."""
    if not is_image(data.shape) or data.shape[0] > 4 or not isinstance(data.test.x, Tensor):
        return [data.shape]
    return list(dict.fromkeys((channels, *data.shape[1:]) for channels in (data.shape[0], 3, 1)))


def in_channels(data: Splits, channels: int) -> Splits:
    """Convert images to that many channels. Attacks then move the pixels that the network gets."""
    from rankwise.data.files.reading.images import with_channels

    if not is_image(data.shape) or data.shape[0] == channels:
        return data
    ends = value_range(data)
    train, validation, test = (
        replace(part, x=torch.from_numpy(with_channels(part.x.numpy(), channels, ends)))
        for part in (data.train, data.validation, data.test)
    )
    note = f"Made the images {'grey' if channels == 1 else 'RGB'}, as the network takes them."
    return replace(
        data,
        train=train,
        validation=validation,
        test=test,
        layout=data.layout and {**data.layout, "shape": list(test.x.shape[1:])},
        notes=(*data.notes, shareable(note)),
    )


def wants_channels_last(taken: Sequence[int] | None, shape: Shape) -> bool:
    """Whether the shape that a network takes is the images' (rows, columns, channels)."""
    return is_image(shape) and shape != tuple(taken or shape) == (*shape[1:], shape[0])


def input_steps(model: Settings, shape: Shape, channels_last: bool) -> list[nn.Module]:
    """List the layers that reshape and normalise samples of this `shape` for the network.

    They apply `model.input_shape`, `model.mean` and `model.std`. With `channels_last`, they move
    the channels to the last axis and do not reshape. A shape that does not fit raises `InputError`.
    """
    taken = tuple(model.input_shape or shape)
    if math.prod(taken) != math.prod(shape):
        raise InputError(
            f"model.input_shape={list(taken)} does not fit samples of shape {shape}."
            + " It only reshapes; data.image_size=[rows,columns] resizes." * is_image(shape)
        )
    if channels_last:
        return [*_normalisation(model, shape), ChannelsLast()]
    reshape: list[nn.Module] = [nn.Flatten(), nn.Unflatten(1, taken)] if taken != shape else []
    return reshape + _normalisation(model, taken)


def _normalisation(model: Settings, shape: Shape) -> list[nn.Module]:
    """The layer that applies `model.mean` and `model.std`, if either is set.

    It is part of the network, so that ε keeps the data's units.
    """

    def for_channels(name: str, value: Any) -> Tensor:
        """The setting `model.NAME` as a tensor of one value, or of one for each channel."""
        values = torch.tensor(value, dtype=torch.float32).reshape(-1, *[1] * (len(shape) - 1))
        if len(values) not in (1, shape[0]):
            raise InputError(f"model.{name} has {len(values)} values. Give 1, or {shape[0]}.")
        return values

    if model.mean is None and model.std is None:
        return []
    mean, std = for_channels("mean", model.mean or 0.0), for_channels("std", model.std or 1.0)
    return [Standardize(mean, std)]

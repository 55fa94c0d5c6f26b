"""Inception v3 (Szegedy et al., 2016) as in the TensorFlow graph of 2015-12-05, which defines FID.

Layers bear the names that they have in the standard weights file. That graph differs from the
ImageNet classifier of the same name in its resizing, its pooling and its 1,008 classes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = 299
FEATURES = 2048
CLASSES = 1008


class Conv(NamedTuple):
    """A convolution with batch norm and ReLU. It keeps the grid's size if it is `padded`."""

    name: str
    width: int
    kernel: tuple[int, int] = (1, 1)
    stride: int = 1
    padded: bool = True


Step = Conv | list[Conv] | Callable[[Tensor], Tensor]
"""The convolutions of a list share an input, and their outputs are concatenated."""

ROW_3, COLUMN_3, SQUARE_3, ROW_7, COLUMN_7 = (1, 3), (3, 1), (3, 3), (1, 7), (7, 1)
average = partial(
    functional.avg_pool2d, kernel_size=3, stride=1, padding=1, count_include_pad=False
)
maximum = partial(functional.max_pool2d, kernel_size=3, stride=1, padding=1)
halve = partial(functional.max_pool2d, kernel_size=3, stride=2)


def _chain(branch: str, *layers: tuple[int, tuple[int, int]], halved: bool = False) -> list[Step]:
    """Numbered convolutions, each given by its width and kernel. The last may halve the grid."""
    convs = [Conv(f"{branch}_{at}", *layer) for at, layer in enumerate(layers, start=1)]
    return [*convs[:-1], convs[-1]._replace(stride=2, padded=False) if halved else convs[-1]]


def _grid_35(pooled: int) -> list[list[Step]]:
    return [
        [Conv("branch1x1", 64)],
        _chain("branch5x5", (48, (1, 1)), (64, (5, 5))),
        _chain("branch3x3dbl", (64, (1, 1)), (96, SQUARE_3), (96, SQUARE_3)),
        [average, Conv("branch_pool", pooled)],
    ]


def _grid_17(width: int) -> list[list[Step]]:
    point, row, column = (width, (1, 1)), (width, ROW_7), (width, COLUMN_7)
    return [
        [Conv("branch1x1", 192)],
        _chain("branch7x7", point, row, (192, COLUMN_7)),
        _chain("branch7x7dbl", point, column, row, column, (192, ROW_7)),
        [average, Conv("branch_pool", 192)],
    ]


def _grid_8(pool: Step) -> list[list[Step]]:
    def fork(name: str) -> list[Conv]:
        return [Conv(f"{name}a", 384, ROW_3), Conv(f"{name}b", 384, COLUMN_3)]

    return [
        [Conv("branch1x1", 320)],
        [Conv("branch3x3_1", 384), fork("branch3x3_2")],
        [*_chain("branch3x3dbl", (448, (1, 1)), (384, SQUARE_3)), fork("branch3x3dbl_3")],
        [pool, Conv("branch_pool", 192)],
    ]


STEM: list[Step] = [
    Conv("Conv2d_1a_3x3", 32, SQUARE_3, stride=2, padded=False),
    Conv("Conv2d_2a_3x3", 32, SQUARE_3, padded=False),
    Conv("Conv2d_2b_3x3", 64, SQUARE_3),
    halve,
    Conv("Conv2d_3b_1x1", 80),
    Conv("Conv2d_4a_3x3", 192, SQUARE_3, padded=False),
    halve,
]
BLOCKS: dict[str, list[list[Step]]] = {
    "Mixed_5b": _grid_35(32),
    "Mixed_5c": _grid_35(64),
    "Mixed_5d": _grid_35(64),
    "Mixed_6a": [
        [Conv("branch3x3", 384, SQUARE_3, stride=2, padded=False)],
        _chain("branch3x3dbl", (64, (1, 1)), (96, SQUARE_3), (96, SQUARE_3), halved=True),
        [halve],
    ],
    "Mixed_6b": _grid_17(128),
    "Mixed_6c": _grid_17(160),
    "Mixed_6d": _grid_17(160),
    "Mixed_6e": _grid_17(192),
    "Mixed_7a": [
        _chain("branch3x3", (192, (1, 1)), (320, SQUARE_3), halved=True),
        _chain(
            "branch7x7x3", *[(192, k) for k in ((1, 1), ROW_7, COLUMN_7, SQUARE_3)], halved=True
        ),
        [halve],
    ],
    "Mixed_7b": _grid_8(average),
    "Mixed_7c": _grid_8(maximum),
}


class Unit(nn.Module):
    def __init__(self, channels: int, spec: Conv) -> None:
        super().__init__()
        padding = (spec.kernel[0] // 2, spec.kernel[1] // 2) if spec.padded else (0, 0)
        self.conv = nn.Conv2d(channels, spec.width, spec.kernel, spec.stride, padding, bias=False)
        self.bn = nn.BatchNorm2d(spec.width, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x)).relu_()


class Branches(nn.Module):
    """Parallel sequences of steps, with `width` output channels in all."""

    def __init__(self, channels: int, branches: list[list[Step]]) -> None:
        super().__init__()
        self.branches = branches
        self.width = sum(self._build(channels, steps) for steps in branches)

    def _build(self, channels: int, steps: list[Step]) -> int:
        for step in steps:
            if not callable(step):
                specs = step if isinstance(step, list) else [step]
                for spec in specs:
                    self.add_module(spec.name, Unit(channels, spec))
                channels = sum(spec.width for spec in specs)
        return channels

    def follow(self, steps: list[Step], x: Tensor) -> Tensor:
        for step in steps:
            if isinstance(step, Conv):
                x = self.get_submodule(step.name)(x)
            elif isinstance(step, list):
                x = torch.cat([self.get_submodule(spec.name)(x) for spec in step], dim=1)
            else:
                x = step(x)
        return x

    def mix(self, x: Tensor) -> Tensor:
        return torch.cat([self.follow(steps, x) for steps in self.branches], dim=1)


class Inception(Branches):
    """RGB levels (n, 3, h, w) → pool-3 features (n, 2048) and logits (n, 1008).

    The logits leave out the bias, as those of the original Inception Score do.
    """

    def __init__(self) -> None:
        super().__init__(3, [STEM])
        self.blocks: list[Branches] = []
        for name, branches in BLOCKS.items():
            self.blocks.append(Branches((self.blocks or [self])[-1].width, branches))
            self.add_module(name, self.blocks[-1])
        self.fc = nn.Linear(FEATURES, CLASSES)

    def forward(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        x = resize_from_corner(levels, SIDE) / 128 - 1
        x = self.follow(STEM, x.contiguous(memory_format=torch.channels_last))
        for block in self.blocks:
            x = block.mix(x)
        features = x.mean((2, 3))
        return features, features @ self.fc.weight.T


def resize_from_corner(x: Tensor, side: int) -> Tensor:
    """TensorFlow 1's bilinear resizing: output i reads position i · old / new, unfiltered."""
    for axis, shape in ((3, (side,)), (2, (side, 1))):
        old = x.shape[axis]
        position = torch.arange(side, device=x.device, dtype=x.dtype) * (old / side)
        below = position.long()
        above = (below + 1).clamp(max=old - 1)
        share = (position - below).reshape(shape)
        x = x.index_select(axis, below).lerp(x.index_select(axis, above), share)
    return x

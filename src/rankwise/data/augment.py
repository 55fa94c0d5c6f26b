"""`data.augment`: random crops, shifts, flips and warps of training images.

`crop` pads each side with zeros by an eighth of the image and cuts out a random window. `shift`
moves the image by up to a sixteenth and repeats its edge, and `flip` mirrors half of the images.
`warp` and `strong_warp` turn, stretch and bend them.
"""

from collections.abc import Collection
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate, pad

from rankwise.data.streamed import Streamed
from rankwise.ops.precision import no_autocast
from rankwise.seeding import derive_seed, torch_stream

WARP_LIMITS = (0.25, 0.15, 0.15, 0.2, 0.12, 0.12)
"""Of a warp's turn in radians, two log stretches, shear, and two shifts in half sides."""
KNOTS = 5
"""A warp bends an image through a square of so many knots a side."""
WARPS = {"warp": (1.0, 0.06), "strong_warp": (1.15, 0.085)}
"""The `reach` and the `bend` of each."""


def training_batch(
    x: Tensor | Streamed, rows: Tensor, augment: Collection[str], stream: torch.Generator
) -> Tensor:
    """The batch at `rows` of `x`, with the augmentations of the step that `stream` belongs to.

    Nothing is drawn from `stream`, so the step's other noise is that of a run on plain tensors.
    """
    if not augment and isinstance(x, Tensor):
        return x[rows]
    seed = derive_seed(stream.initial_seed(), "batch", *rows.tolist())
    batch = x.drawn(rows, seed) if isinstance(x, Streamed) else x[rows]
    for name in (name for name in WARPS if name in augment):
        batch = warp(batch, torch_stream(seed, name), *WARPS[name])
    if "crop" in augment:
        batch = crop(batch, torch_stream(seed, "crop"))
    if "shift" in augment:
        batch = shift(batch, torch_stream(seed, "shift"))
    return flip(batch, torch_stream(seed, "flip")) if "flip" in augment else batch


def crop(images: Tensor, stream: torch.Generator) -> Tensor:
    """Pad each side with zeros, by an eighth of the image, and cut out a window of the old size."""
    n, channels, height, width = images.shape
    above, beside = (max(round(side / 8), 1) for side in (height, width))
    tops, lefts = (
        torch.randint(2 * m + 1, (n, 1, 1, 1), generator=stream) for m in (above, beside)
    )
    rows = (tops + torch.arange(height)[:, None]).to(images.device)
    columns = (lefts + torch.arange(width)).to(images.device)
    padded = pad(images, (beside, beside, above, above))
    strips = padded.gather(2, rows.expand(n, channels, height, padded.shape[3]))
    return strips.gather(3, columns.expand(images.shape))


def shift(images: Tensor, stream: torch.Generator) -> Tensor:
    """Move each image by whole pixels, up to a sixteenth of each side, and repeat its edge."""
    n, _, height, width = images.shape
    above, beside = height // 16, width // 16
    tops, lefts = (
        torch.randint(2 * m + 1, (n,), generator=stream).to(images.device) for m in (above, beside)
    )
    padded = pad(images, (beside, beside, above, above), mode="replicate")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    return windows[torch.arange(n, device=images.device), :, tops, lefts]


def warp(images: Tensor, stream: torch.Generator, reach: float, bend: float) -> Tensor:
    """Turn, stretch, shear, shift and smoothly bend each image, as handwriting varies.

    `reach` multiplies `WARP_LIMITS`, and `bend` is the spread of a knot's move, in half sides.
    """
    n, _, height, width = images.shape
    draws = (2 * torch.rand(n, len(WARP_LIMITS), generator=stream) - 1) * torch.tensor(WARP_LIMITS)
    turn, across, down, shear, right, lower = reach * draws.T
    cos, sin, across, down = turn.cos(), turn.sin(), across.exp(), down.exp()
    rows = across * cos, shear - across * sin, right, down * sin, down * cos, lower
    bends = bend * torch.randn(n, 2, KNOTS**2, generator=stream)
    weights = torch.cat([torch.stack(rows, 1).reshape(n, 2, 3), bends], 2)
    with no_autocast(weights):
        grid = (weights @ _warp_basis(height, width)).transpose(1, 2).reshape(n, height, width, 2)
    return grid_sample(images, grid.to(images), padding_mode="border", align_corners=False)


@cache
def _warp_basis(height: int, width: int) -> Tensor:
    """Rows that hold for each pixel its two coordinates, 1, and the weight of each knot."""
    places = affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)
    knots = torch.eye(KNOTS**2).reshape(-1, 1, KNOTS, KNOTS)
    weights = interpolate(knots, (height, width), mode="bicubic", align_corners=True)
    return torch.cat([places.reshape(-1, 2).T, torch.ones(1, height * width), weights.flatten(1)])


def flip(images: Tensor, stream: torch.Generator) -> Tensor:
    """Mirror each image from left to right, with probability ½."""
    mirrored = torch.rand(len(images), 1, 1, 1, generator=stream) < 0.5
    return torch.where(mirrored.to(images.device), images.flip(3), images)

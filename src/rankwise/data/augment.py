"""`data.augment`: random crops and flips of training images."""

from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn.functional import pad

from rankwise.data.streamed import Streamed
from rankwise.seeding import derive_seed, torch_stream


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
    if "crop" in augment:
        batch = crop(batch, torch_stream(seed, "crop"))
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


def flip(images: Tensor, stream: torch.Generator) -> Tensor:
    """Mirror each image from left to right, with probability ½."""
    mirrored = torch.rand(len(images), 1, 1, 1, generator=stream) < 0.5
    return torch.where(mirrored.to(images.device), images.flip(3), images)

"""Passing images through a feature network, a few at a time."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from rankwise.errors import InputError
from rankwise.ops.precision import no_autocast, no_tf32

BATCH_IMAGES = 32


@dataclass(frozen=True)
class Provenance:
    """The network, weights and resizing behind features, which compare only if these are equal."""

    name: str
    network: str
    weights: str = field(compare=False)
    weights_sha256: str
    standard_weights: bool
    resizing: str

    @property
    def warnings(self) -> list[str]:
        """A warning, in a list, if the weights are not the standard ones."""
        if self.standard_weights:
            return []
        return [
            f"{self.weights} is not the standard weights file of {self.name}, so the image scores "
            "may not compare with published ones."
        ]


@dataclass(frozen=True)
class FeatureNetwork:
    """A network whose `module` maps RGB levels in [0, 255] to features, and to logits or None."""

    module: nn.Module
    provenance: Provenance
    device: torch.device


@dataclass(frozen=True)
class Features:
    """Images' feature vectors and any logits, in one fp32 row for each image, on the CPU."""

    vectors: Tensor
    logits: Tensor | None
    provenance: Provenance

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: slice | Tensor) -> "Features":
        logits = None if self.logits is None else self.logits[rows]
        return replace(self, vectors=self.vectors[rows], logits=logits)


@torch.no_grad()
def extract(network: FeatureNetwork, batches: Iterable[Tensor]) -> Features:
    """Compute the features of image batches of shape (n, 1 or 3, h, w), in [0, 1] or as uint8.

    Returns their `Features`. Raises `InputError` for another shape, for no images at all, or for
    pixels or features that are not numbers.
    """
    vectors, logits = [], []
    for batch in batches:
        if batch.ndim != 4 or batch.shape[1] not in (1, 3):
            raise InputError(
                f"Image scores need grey or RGB images, but a sample has shape "
                f"{tuple(batch.shape[1:])}. Give it the shape (1 or 3, rows, columns)."
            )
        for start in range(0, len(batch), BATCH_IMAGES):
            levels = quantise(batch[start : start + BATCH_IMAGES].to(network.device))
            with no_autocast(levels), no_tf32():  # either would shift the scores
                vector, logit = network.module(levels.expand(-1, 3, -1, -1))
            if not vector.isfinite().all():
                raise InputError(
                    f"The weights in {network.provenance.weights} give features that are not "
                    "finite. Use the standard weights."
                )
            # A view, such as a transformer's class token, would keep its whole base alive.
            vectors.append(vector.to("cpu", copy=True))
            if logit is not None:
                logits.append(logit.cpu())
    if not vectors:
        raise InputError("There are no images to score. Raise the number of samples.")
    return Features(torch.cat(vectors), torch.cat(logits) if logits else None, network.provenance)


def quantise(images: Tensor) -> Tensor:
    """Map images in [0, 1] or uint8 to whole levels from 0 to 255, as floats. NaN is refused.

    That makes real and generated images alike.
    """
    if images.dtype == torch.uint8:
        return images.float()
    if images.isnan().any():
        raise InputError(
            "Some images to be scored contain NaN. If a model made them, it has diverged: train it "
            "again with a lower learning rate or a higher precision."
        )
    return (images.float().clamp(0, 1) * 255).round()


def file_sha256(path: Path) -> str:
    """Return the SHA-256 checksum of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

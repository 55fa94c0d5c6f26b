"""A small classifier of the user's own training images, as a feature network."""

import hashlib
import io
import logging
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from rankwise.data.splits import as_floats
from rankwise.metrics.images.features import FeatureNetwork, Provenance, quantise
from rankwise.record.cache import cache_path, read_cached, write_cached
from rankwise.seeding import global_stream

log = logging.getLogger(__name__)

STEPS, BATCH, RATE, FEATURES = 1500, 64, 3e-3, 64
VERSION = b"1"
"""Part of a cached file's name. Raise it when the network or its training changes."""


class FeatureClassifier(nn.Module):
    """A small CNN from pixel levels to the features of its last hidden layer, and its logits."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.channels = channels
        self.body = nn.Sequential(
            *(nn.Conv2d(channels, 16, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.AdaptiveMaxPool2d(7), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 7 * 7, FEATURES), nn.ReLU()),
        )
        self.head = nn.Linear(FEATURES, classes)

    def forward(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hidden features and the logits of images with pixel levels in [0, 255]."""
        pixels = levels[:, : self.channels] / 255
        features = self.body(pixels.contiguous(memory_format=torch.channels_last))
        return features, self.head(features)


def trained_classifier(images: Tensor, labels: Tensor, device: torch.device) -> FeatureNetwork:
    """Train a feature network on labelled images, or load it from the user's cache folder.

    The result follows from the images and labels alone.
    """
    digest = hashlib.sha256(VERSION + repr(tuple(images.shape)).encode())
    for each in (images, labels):
        digest.update(each.contiguous().numpy().data)
    path = cache_path("classifiers", f"{digest.hexdigest()[:24]}.pt")
    with global_stream(0, "classifier features"):
        module = FeatureClassifier(images.shape[1], int(labels.max()) + 1)
        module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if stored := read_cached(path):
            module.load_state_dict(torch.load(io.BytesIO(stored), weights_only=True))
        else:
            log.info("Training a classifier for the image scores.")
            _train(module, images, labels)
            _save(module, path)
    weights = b"".join(each.contiguous().numpy().tobytes() for each in module.state_dict().values())
    provenance = Provenance(
        "classifier",
        f"a small classifier of the training images, its last {FEATURES} features",
        "trained here",
        hashlib.sha256(weights).hexdigest(),
        standard_weights=True,
        resizing="none",
    )
    return FeatureNetwork(module.eval().requires_grad_(False).to(device), provenance, device)


@torch.enable_grad()
def _train(module: FeatureClassifier, images: Tensor, labels: Tensor) -> None:
    """Train the classifier in place with Adam, on random batches of the images."""
    steps = min(STEPS, len(images))
    optimizer = torch.optim.Adam(module.parameters(), RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for rows in torch.randint(len(images), (steps, BATCH)):
        optimizer.zero_grad()
        logits = module(quantise(as_floats(images[rows])))[1]
        nn.functional.cross_entropy(logits, labels[rows]).backward()
        optimizer.step()
        schedule.step()


def _save(module: FeatureClassifier, path: Path) -> None:
    """Write the classifier's weights to the cache, if that can be written."""
    torch.save(module.state_dict(), content := io.BytesIO())
    with suppress(OSError):  # without a cache it is only slower
        write_cached(path, content.getvalue())

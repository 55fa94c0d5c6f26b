"""The feature networks by name."""

import torch

from rankwise.errors import InputError
from rankwise.metrics.images.dinov2 import load_dinov2
from rankwise.metrics.images.features import FeatureNetwork
from rankwise.metrics.images.inception_weights import load_inception

NETWORKS = {"inception": load_inception, "dinov2": load_dinov2}


def load_features(
    name: str,
    weights: str | None = None,
    size: int | None = None,
    device: torch.device | str = "cpu",
) -> FeatureNetwork:
    """Load a feature network by name, with the `weights` at a path or else its standard ones.

    `size` is the side to which images are resized. Whatever is missing raises `InputError`.
    """
    if name not in NETWORKS:
        raise InputError(f"There is no feature network {name!r}. Choose {' or '.join(NETWORKS)}.")
    with torch.random.fork_rng(devices=[]):
        module, provenance = NETWORKS[name](weights, size)
    module = module.eval().requires_grad_(False).to(device, torch.float32)
    return FeatureNetwork(module, provenance, torch.device(device))

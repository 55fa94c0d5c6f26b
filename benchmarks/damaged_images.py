"""What each image score notices: real MNIST digits, damaged in five ways, against other real ones.

    python benchmarks/damaged_images.py [classifier] [dinov2] [inception] [--samples 1000]

The damage is the same for every network, and the first row has none.
"""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rankwise.data import mnist
from rankwise.metrics.images import extract, image_scores, load_features
from rankwise.metrics.images.classifier import trained_classifier
from rankwise.seeding import torch_stream

DAMAGE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "None": lambda x, y: x,
    "Upside down": lambda x, y: x.flip(2),
    "Halves of two digits": lambda x, y: torch.cat([x[:, :, :14], x.roll(1, 0)[:, :, 14:]], 2),
    "Blur, 3 × 3": lambda x, y: avg_pool2d(x, 3, stride=1, padding=1),
    "Noise, σ = 0.02": lambda x, y: x + 0.02 * torch.randn(x.shape, generator=torch_stream(0, "")),
    "Only the digit 3": lambda x, y: x[y == 3],
}
SHOWN = ("fd_", "fid", "kid", "precision", "recall", "confident_share", "inception_score")
DINOV2_SIZE = 56


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["classifier", "dinov2"])
    parser.add_argument("--samples", type=int, default=1000)
    options = parser.parse_args()
    data, n = mnist(0), options.samples
    x, y = data.train.x, data.train.labels
    held_out = data.test.x[torch.randperm(len(data.test), generator=torch_stream(0, "rows"))[:n]]
    for name in options.networks:
        if name == "classifier":
            network = trained_classifier(x, y, torch.device("cpu"))
        else:
            network = load_features(name, None, DINOV2_SIZE if name == "dinov2" else None)
        real = extract(network, [held_out])
        for damage, change in DAMAGE.items():
            damaged = extract(network, [change(x[: 12 * n], y[: 12 * n])[:n]])
            scores = image_scores(real, damaged, torch_stream(0, "scores"))
            shown = [k for k in scores if k.startswith(SHOWN) and not k.endswith(("std", "splits"))]
            print(f"{damage:22}", *(f"{key} {scores[key]:.3g} " for key in shown), flush=True)


if __name__ == "__main__":
    main()

"""A user's own networks and data, for the tests of `model.pick`."""

import numpy as np
import torch
from torch import nn


class Counting(nn.Module):
    """Remembers all that it has met, even in evaluation mode, and trains differently for it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("met", torch.tensor(0.0))

    def forward(self, x):
        self.met += len(x)
        return x + 1e-4 * self.met.sin() * self.training


def normalised(running=True):
    norm = nn.BatchNorm2d(3, track_running_stats=running)
    layers = nn.Conv2d(1, 3, 3, 2), norm, nn.ReLU(), nn.Flatten(), nn.Dropout(0.1), nn.Linear(27, 2)
    return nn.Sequential(Counting(), *layers)


def blobs(n, seed=0):
    """Noisy 8 × 8 images, which are a little brighter on the left in class 1."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 0.7, (n, 1, 8, 8)), rng.integers(2, size=n)
    x[..., :4] += 0.25 * y[:, None, None, None]
    return x.astype(np.float32), y


class Shaken(torch.utils.data.TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return (x + 0.04 * torch.rand_like(x)).clamp(0, 1), y


def from_file(path="rows.npz", shaken=False):
    """The file's last four rows are the validation split, and the test split is always the same."""
    with np.load(path) as file:
        x, y = torch.tensor(file["x"]), torch.tensor(file["y"])
    test = tuple(map(torch.tensor, blobs(8, seed=1))) if x.ndim > 2 else (x[:8] + 50, y[:8])
    parts = {"train": (x[:-4], y[:-4]), "validation": (x[-4:], y[-4:]), "test": test}
    return {name: Shaken(*part) if shaken else part for name, part in parts.items()}


def random_labels(seed):
    from rankwise.data import two_spirals

    x = two_spirals(seed, 200, 4, 4, 360, 3, 0.3).train.x
    return x, np.random.default_rng(seed).integers(2, size=len(x))

"""Networks, data and an attack as a user would write them, for the commands that run on a GPU."""

import torch
from torch import nn


class Recurrent(nn.Module):
    """Reads a sample's features as a sequence."""

    def __init__(self, out_shape, cell="LSTM"):
        super().__init__()
        self.cell, self.head = getattr(nn, cell)(1, 6, batch_first=True), nn.Linear(6, *out_shape)

    def forward(self, x):
        return self.head(self.cell(x.flatten(1)[:, :, None])[0][:, -1])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 2, 4, 4), nn.BatchNorm2d(2), nn.ReLU())
        self.block = nn.Conv2d(2, 2, 3, padding=1)
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(18, 10))

    def forward(self, x):
        h = self.stem(x)
        return self.head(h + self.block(h))


class FirstFeature(nn.Module):
    """Its one logit is x₁, and next to nothing of `kink(x₂)`. It has no parameters."""

    def __init__(self, kink, device):
        super().__init__()
        self.kink, self.weight = kink, torch.tensor([1e-6], device=device)
        self.register_buffer("bias", torch.zeros(1, device=device))

    def forward(self, x):
        return x.float()[:, :1] + self.weight * self.kink(x[:, 1:]) + self.bias


def normalised(out_shape):
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, *out_shape))


class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 120

    def __getitem__(self, index):
        return torch.rand(1, 16, 16, generator=torch.Generator().manual_seed(index)), index % 2


def noisy(x, epsilon):
    return x + epsilon * torch.randn_like(x).sign()


def cycle(latents, generated, encoder):
    return (encoder(generated) - latents).square().mean()

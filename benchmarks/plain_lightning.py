"""The baseline: one cell of Table 4.1 as a bare Lightning script with a DataLoader.

    python benchmarks/plain_lightning.py 5,10,2 SPECTRAL_NORM EPSILON SEED

It has no logger, checkpoints or evaluation. It prints the seconds that the job took after its
imports, which a Hydra multirun pays only once.
"""

import sys
import time
from itertools import pairwise

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.parametrizations import spectral_norm
from torch.utils.data import DataLoader, TensorDataset

from rankwise.data import two_spirals
from rankwise.settings.data import SpiralSettings


class Classifier(pl.LightningModule):
    def __init__(self, hidden: list[int], normalise: bool, epsilon: float) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([2, *hidden, 2]):
            layer = nn.Linear(inputs, outputs)
            layers += [spectral_norm(layer) if normalise else layer, nn.ELU()]
        self.net, self.epsilon = nn.Sequential(*layers[:-1]), epsilon

    def attacked(self, x: Tensor, y: Tensor) -> Tensor:
        if self.epsilon == 0:
            return x
        x = x.clone().requires_grad_()
        (gradient,) = torch.autograd.grad(cross_entropy(self.net(x), y), x)
        return (x + self.epsilon * gradient.sign()).detach()

    def training_step(self, batch: list[Tensor]) -> Tensor:
        x, y = batch
        return cross_entropy(self.net(self.attacked(x, y)), y)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def main(hidden: str, normalise: str, epsilon: str, seed: str) -> None:
    started = time.monotonic()
    pl.seed_everything(int(seed))
    s = SpiralSettings()
    data = two_spirals(int(seed), s.n_train, s.n_validation, s.n_test, s.angle, s.scale, s.noise)
    model = Classifier(
        [int(size) for size in hidden.split(",")], normalise == "true", float(epsilon)
    )
    trainer = pl.Trainer(max_epochs=150, accelerator="cpu", barebones=True)
    trainer.fit(model, DataLoader(TensorDataset(data.train.x, data.train.labels), 50, shuffle=True))
    print(time.monotonic() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])

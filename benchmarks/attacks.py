"""Our APGD beside its authors' own (the extra `autoattack`) and PGD, on one MNIST network.

python benchmarks/attacks.py
"""

import time
from collections.abc import Callable
from functools import partial

import torch
from pyautoattack.autopgd_base import APGDAttack, APGDAttack_targeted
from torch import Tensor, nn

from rankwise.attacks import apgd, fgsm, pgd
from rankwise.data import mnist
from rankwise.data.splits import Split

SIZES = {"inf": 0.1, "2": 1.5}
IMAGES, TARGETS = 2000, 2


def trained(data: Split) -> nn.Module:
    """One hidden layer of 64, for three epochs against FGSM."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ELU(), nn.Linear(64, 10))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(3):
        for rows in torch.randperm(len(data)).split(100):
            x, y = data.x[rows], data.labels[rows]
            loss = nn.functional.cross_entropy(model(fgsm(model, x, y, 0.1, clip=(0, 1))), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return model.eval().requires_grad_(False)


def attacks(model: nn.Module, norm: str) -> dict[str, Callable[[Tensor, Tensor], Tensor]]:
    ours = {"epsilon": SIZES[norm], "norm": norm, "clip": (0, 1)}
    theirs = {"eps": SIZES[norm], "norm": f"L{norm}"}
    plain = APGDAttack(model, **theirs).perturb
    targeted = APGDAttack_targeted(model, n_target_classes=TARGETS, **theirs).perturb
    return {
        "PGD, 10 steps": partial(pgd, model, **ours),
        "PGD, 100 steps": partial(pgd, model, steps=100, **ours),
        "APGD": partial(apgd, model, **ours),
        "APGD, library": plain,
        "with targets": partial(apgd, model, targets=TARGETS, **ours),
        # The second attacks only what the first has left unbroken, and so unmoved.
        "with targets, library": lambda x, y: targeted(plain(x, y), y),
    }


def main() -> None:
    torch.set_num_threads(1)
    data = mnist(0)
    model, x, y = trained(data.train), data.test.x[:IMAGES], data.test.labels[:IMAGES]
    print(f"clean {(model(x).argmax(1) != y).float().mean():.2%}")
    for norm, epsilon in SIZES.items():
        for name, attack in attacks(model, norm).items():
            start = time.process_time()
            error = (model(attack(x, y)).argmax(1) != y).float().mean()
            seconds = time.process_time() - start
            print(f"l{norm} {epsilon} {name:22} {error:.2%} {seconds:5.1f} s", flush=True)


if __name__ == "__main__":
    main()

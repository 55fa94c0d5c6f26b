"""A residual network with BatchNorm, and a plain PyTorch script that trains it on MNIST.

    python resnet.py FOLDER_OF_IDX_FILES resnet.pt [STEPS]

It knows nothing of rankwise. docs/extending.md takes the weights to a robustness table.
"""

import gzip
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

MEAN, STD = 0.1307, 0.3081


def stage(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
    )


class ResNet(nn.Module):
    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.stem = nn.Sequential(stage(1, width // 2, 2), nn.ReLU(), stage(width // 2, width, 2))
        self.block = nn.Sequential(stage(width, width), nn.ReLU(), stage(width, width))
        self.head = nn.Linear(width * 7 * 7, 10)

    def forward(self, x: Tensor) -> Tensor:
        h = self.stem(x).relu()
        return self.head((h + self.block(h)).relu().flatten(1))


def read(path: Path, header: int) -> Tensor:
    return torch.frombuffer(bytearray(gzip.decompress(path.read_bytes())), dtype=torch.uint8)[
        header:
    ]


def main(folder: str, output: str, steps: str = "600") -> None:
    torch.manual_seed(0)
    images = read(Path(folder, "train-images-idx3-ubyte.gz"), 16).reshape(-1, 1, 28, 28)
    labels = read(Path(folder, "train-labels-idx1-ubyte.gz"), 8).long()
    network = ResNet()
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for rows in torch.randint(len(images), (int(steps), 64)):
        logits = network((images[rows] / 255 - MEAN) / STD)
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, labels[rows]).backward()
        optimizer.step()
    torch.save(network.state_dict(), output)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Training convolutions on one CPU thread: channels-last, bf16 and compiling, against none of them.

    python benchmarks/layouts.py

It needs MNIST and CIFAR-10. Times are of the training alone, and of a second run, so that they
leave out any compiling.
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path
from unittest import mock

import torch

from rankwise.cli.main import main as cli

SMALL = "data.n_train=3200 data.n_validation=64 data.n_test=64 figures=false logger=none threads=1"
RUNS = {
    "LWGAN, MNIST": "data=mnist model=lwgan steps=8",
    "all_conv, CIFAR-10": "data=cifar10 model=all_conv epochs=2",
    "small_cnn, MNIST": "data=mnist model=small_cnn epochs=4",
    "The same with intervals": "data=mnist model=small_cnn epochs=2 loss=interval attack=pgd "
    "attack.epsilon=0.1 evaluation.effort=0 evaluation.attacked_train_samples=64",
}


def seconds(keys: str) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        quiet = ["trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]
        if cli(["train", *keys.split(), *SMALL.split(), *quiet, f"out={folder}"]):
            raise SystemExit(1)
        return json.loads(Path(folder, "result.json").read_text())["training_seconds"]


def main() -> None:
    for name, keys in RUNS.items():
        variants = {"channels-last": keys}
        if torch.cpu._is_avx512_bf16_supported():
            variants["and bf16"] = f"{keys} trainer.precision=bf16-mixed"
        if "lwgan" in keys:
            variants["and compiled"] = f"{keys} trainer.compile=true"
        times = {variant: [seconds(each), seconds(each)][1] for variant, each in variants.items()}
        with mock.patch("rankwise.training.devices.use_channels_last"):
            baseline = seconds(keys)
        ratios = (f"{variant} {baseline / time:.2f} ×" for variant, time in times.items())
        print(f"{name}, against {baseline:.1f} s:", ", ".join(ratios), flush=True)


if __name__ == "__main__":
    main()

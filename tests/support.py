"""Helpers that several test files share."""

import gzip
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch

ROOT = Path(__file__).parent.parent

REAL_DATA = os.environ.get("RANKWISE_DATA")

# A whole run in a fraction of a second, still with an unrolled start and a projected end.
TINY = [
    "steps=12",
    "log_every=4",
    "batch_size=16",
    "model.hidden=[16,16]",
    "model.unroll_steps=5",
    "data.n_train=200",
    "data.n_validation=80",
    "data.n_test=80",
    "figures=false",
    "logger=none",
    "trainer.accelerator=cpu",
]

# Or drawing the refined samples takes most of a tiny run on photographs.
TINY_REFINER = [
    "model.refine_widths=[1]",
    "model.refine_patch=4",
    "model.refine_updates=1",
    "model.refine_levels=2",
]

TINY_CLASSIFIER = [
    "data=two_spirals",
    "model=nn_5_10_2",
    "data.n_train=120",
    "data.n_test=100",
    "epochs=4",
    "log_every=4",
    "model.lr=0.02",
    "evaluation.fresh_samples=500",
    "evaluation.rademacher_draws=0",
    "figures=false",
    "logger=none",
    "trainer.accelerator=cpu",
]


def overrides(*extra, base=TINY):
    """`base`, with `extra` added or in place of the same keys, and any warm-up cut short."""
    by_key = {text.partition("=")[0]: text for text in map(str, [*base, *extra])}
    models = by_key.get("model", "lwgan").removeprefix("model=").split(",")
    has_warm_up = set(models) <= {"lwgan", "iwgan", "wae"} and by_key.get("size") != "size=paper"
    if "model.unroll_steps" in by_key and has_warm_up:
        by_key.setdefault("model.autoencoder_steps", "model.autoencoder_steps=6")
    return list(by_key.values())


def without(*keys, base=TINY):
    return [text for text in base if text.partition("=")[0] not in keys]


def result(run):
    return json.loads((Path(run) / "result.json").read_text())


def checkpoint(run):
    return torch.load(Path(run) / "checkpoint.pt", weights_only=True)


def assert_same_run(a, b):
    ours, theirs = checkpoint(a)["weights"], checkpoint(b)["weights"]
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    assert (a / "metrics.csv").read_bytes() == (b / "metrics.csv").read_bytes()
    assert result(a)["metrics"] == result(b)["metrics"]


def interrupting(module):
    """Within this context, Ctrl-C arrives when the module logs its first row."""
    summarise = module.summarise
    return mock.patch.object(
        module, "summarise", lambda *given: signal.raise_signal(signal.SIGINT) or summarise(*given)
    )


def call(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def spawn(*arguments, **options):
    command = [sys.executable, "-m", "rankwise", *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def wait_until(process, condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_step(process, run, step):
    wait_until(process, lambda: (run / "result.json").exists() and result(run)["step"] >= step)


def wandb_files(command, run, *options):
    """What W&B's own reader finds in a run's W&B folder."""
    leet = [sys.executable, "-m", "wandb", "leet", command, str(run / "wandb"), *options]
    return json.loads(subprocess.run(leet, capture_output=True, check=True).stdout)


def idx_bytes(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(np.uint8).tobytes()


def write_mnist(folder, compress=True, seed=0):
    """Random images in MNIST's four files; returns the arrays by file name."""
    rng = np.random.default_rng(seed)
    arrays = {}
    for prefix, n in (("train", 240), ("t10k", 60)):
        arrays[f"{prefix}-images-idx3-ubyte"] = rng.integers(256, size=(n, 28, 28))
        arrays[f"{prefix}-labels-idx1-ubyte"] = np.arange(n) % 10
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        content = gzip.compress(idx_bytes(array)) if compress else idx_bytes(array)
        (folder / (f"{name}.gz" if compress else name)).write_bytes(content)
    return arrays


def from_array(values, seed, labels=None, **options):
    """An array or a DataFrame as `Splits` of tensors. The arguments are `prepare_array`'s."""
    from rankwise.data.files import prepare_array
    from rankwise.data.tensors import to_splits

    return to_splits(prepare_array(values, seed, labels, **options))

"""Store tiny runs in the installed release's format, for later releases to be tested against.

    python tests/released/store_runs.py tests/released/format_2

Run it once for each released format, and never again for an old one. It writes the commands to
`commands.json`, what each run computed to `expected.npz`, and the run folders and their `inputs/`
to `runs.zip`. Every stored path is relative.
"""

import contextlib
import json
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from torch import nn

import rankwise
from rankwise.cli.main import main

QUIET = "figures=false logger=none trainer.accelerator=cpu threads=1"
GENERATIVE = f"{QUIET} steps=12 log_every=4 batch_size=16 model.unroll_steps=5"
POINTS = f"{GENERATIVE} model.hidden=[8,8] data.n_train=100 data.n_validation=40 data.n_test=40"
IMAGES = "data=file data.path=inputs/images.npz"
TABLE = "data.path=inputs/table.csv data.label=kind"
CLASSIFIER = f"{QUIET} epochs=2 batch_size=16 log_every=4 evaluation.pgd_steps=2"
SPIRALS = (
    f"{CLASSIFIER} data=two_spirals data.n_train=80 data.n_validation=40 data.n_test=40 "
    "model.lr=0.02 evaluation.fresh_samples=200 evaluation.rademacher_draws=0"
)
COMMANDS = {
    "lwgan": f"train data=s_curve model=lwgan {POINTS}",
    "iwgan": f"train data=swiss_roll model=iwgan {POINTS}",
    "wgan_gp": f"train data=ring model=wgan_gp {POINTS}",
    "nested": "dimension inputs/table.csv data.label=kind model.latent_dim=3 model.hidden=[8,8] "
    f"model.critic.hidden=[8] {GENERATIVE}",
    "wae": f"train {IMAGES} model=wae model.width=2 model.latent_dim=3 {GENERATIVE}",
    "classifier": f"train model=nn_5_10_2 attack=pgd attack.epsilon=0.5 attack.steps=2 {SPIRALS}",
    "all_conv": f"train {IMAGES} data.label=y model=all_conv model.width=2 {CLASSIFIER}",
    "trained": f"evaluate data=file {TABLE} model.weights=inputs/weights.pt "
    "model.net._target_=rankwise.nets.mlp model.net.hidden=[4] "
    "attack.epsilon=0.1 evaluation.pgd_steps=2 trainer.accelerator=cpu",
    "sweep": f"train -m model=nn_5_10_2 attack=fgsm attack.epsilon=0.1,0.5 {SPIRALS} "
    "hydra.launcher.workers=1 hydra.launcher.max_stack=64",
    "interrupted": f"train data=hyperplane model=lwgan checkpoint_seconds=0 {POINTS}",
}
SAMPLE_SHAPES = {"classifier": (2,), "sweep": (2,), "all_conv": (1, 8, 8), "trained": (4,)}
INTERRUPT_AT = 5


def write_inputs(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, 120))
    table = {"a": u, "b": v, "c": u * v, "d": 50 + 20 * u**2, "kind": np.where(u > v, "up", "down")}
    pd.DataFrame(table).round(3).to_csv(folder / "table.csv", index=False)
    y = np.arange(120) % 2
    x = rng.integers(128, size=(120, 8, 8)) + 127 * y[:, None, None] * np.eye(8)
    np.savez(folder / "images.npz", x=x.astype(np.uint8), y=y)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2))
    torch.save(network.state_dict(), folder / "weights.pt")


def run_interrupted(arguments):
    """Ctrl-C arrives while the checkpoint of step `INTERRUPT_AT` is written; one more follows."""
    save = torch.save

    def saving(checkpoint, file):
        save(checkpoint, file)
        if checkpoint["step"] == INTERRUPT_AT:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(torch, "save", saving):
        assert main(arguments) == 130


def outputs(folder):
    run = rankwise.load(folder)
    if shape := SAMPLE_SHAPES.get(folder.parts[0]):
        x = np.random.default_rng(0).uniform(0, 1, (16, *shape)).astype(np.float32)
        x = x if len(shape) > 1 else 40 * x - 20
        logits = run.network(torch.from_numpy(x)).detach().numpy()
        return {"x": x, "logits": logits, "classes": run.predict(x)}
    samples = run.sample(8, seed=1)
    if run.config["model"]["name"] == "wgan_gp":
        return {"samples": samples}
    codes = run.encode(samples)
    return {"samples": samples, "codes": codes, "decoded": run.decode(codes)}


def store(target):
    write_inputs(Path("inputs"))
    commands = {name: [*text.split(), f"out={name}"] for name, text in COMMANDS.items()}
    expected = {}
    for name, arguments in commands.items():
        if name == "interrupted":
            run_interrupted(arguments)
            assert main([*arguments[:-1], "out=uninterrupted"]) == 0
            continue
        assert main(arguments) == 0
        for result in sorted(Path(name).rglob("result.json")):
            found = outputs(result.parent)
            expected |= {f"{result.parent.as_posix()}:{key}": found[key] for key in found}
    np.savez_compressed(target / "expected.npz", **expected)
    lines = {name: " ".join(arguments) for name, arguments in commands.items()}
    (target / "commands.json").write_text(json.dumps(lines, indent=2) + "\n")
    # Pages are large and can be written again, and Hydra's own files hold absolute paths.
    for page in list(Path().rglob("report.html")):
        page.unlink()
    for folder in list(Path().rglob(".hydra")):
        shutil.rmtree(folder)
    shutil.make_archive(str(target / "runs"), "zip")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        store(target)

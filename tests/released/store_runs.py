"""Store tiny runs in the installed release's format, for later releases to be tested against.

    python tests/released/store_runs.py tests/released/format_3

Run it once for each released format, and never again for an old one. It writes the commands to
`commands.json`, what each run computed and the samples of its splits to `expected.npz`, and the run
folders and their `inputs/` to `runs.zip`. Every stored path is relative. The commands below made
format 2; replace them with ones that cover what a new format adds.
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

import rankwise
from rankwise.cli.main import main
from rankwise.models.parts import build_data
from rankwise.models.stored import stored_settings
from rankwise.record.folder import RunFolder
from rankwise.runs.checkpoint import read_checkpoint

QUIET = "figures=false logger=none trainer.accelerator=cpu threads=1"
GENERATIVE = f"{QUIET} steps=12 log_every=4 batch_size=16 model.unroll_steps=5"
CLASSIFIER = (
    f"{QUIET} model=nn_5_10_2 epochs=3 batch_size=16 log_every=4 model.lr=0.02 "
    "evaluation.pgd_steps=2 evaluation.rademacher_draws=0"
)
DIRTY = "data=file data.path=inputs/dirty.csv data.label=kind data.scale=columns"
CLEAN = "data=file data.path=inputs/clean.csv data.label=kind"
COMMANDS = {
    "dirty": f"train {DIRTY} attack=pgd attack.epsilon=0.1 attack.steps=2 {CLASSIFIER}",
    "clean": f"train {CLEAN} data.n_test=12 seed=3 {CLASSIFIER}",
    "table": "train data=file data.path=inputs/people.csv data.categorical=auto model=lwgan "
    f"model.latent_dim=3 model.hidden=[8,8] {GENERATIVE}",
    "quantized": f"train {CLEAN} data.clean=false model.quantize=true model.bit_price=0.1 "
    + CLASSIFIER,
    "blurred": "dimension inputs/dots.npz model.generate=true model.latent_dim=3 "
    f"model.components=32 model.hidden=[8,8] model.critic.hidden=[8] {GENERATIVE}",
    "interrupted": f"train {DIRTY} checkpoint_seconds=0 {CLASSIFIER}",
    "search": f"train -m hydra/sweeper=optuna {CLEAN} {CLASSIFIER} attack=fgsm "
    "attack.epsilon=interval(0.01,0.3) optimized_metric=test_error hydra.sweeper.n_trials=3 "
    "hydra.launcher.workers=1",
}
INTERRUPT_AT = 5


def labelled_table(rng, rows):
    u, v, w = rng.uniform(-1, 1, (3, rows))
    kind = np.where(u + 0.3 * rng.normal(size=rows) > v, "up", "down")
    return pd.DataFrame({"a": u, "b": v, "c": u * v, "d": w, "kind": kind}).round(3)


def dirty_table(rng):
    """50 patients with 4 rows each, then 20 repeated rows. Three rows lie far, and 5 have a gap."""
    table = labelled_table(rng, 200)
    table["d"] = (50 + 20 * table["d"]).round(2)
    table.insert(0, "patient_id", 1000 + np.arange(200) // 4)
    table.loc[[30, 90, 150], "a"] = [80.0, -95.0, 120.0]
    table.loc[[41, 62, 103, 144, 185], "b"] = np.nan
    return pd.concat([table, table[:20]])


def people_table(rng):
    age = rng.integers(20, 70, 120)
    return pd.DataFrame(
        {
            "age": age,
            "salary": (900 * age + rng.normal(0, 4000, 120)).round(2),
            "hours": rng.uniform(10, 45, 120).round(1),
            "town": rng.choice(["north", "south", "west"], 120),
            "retired": age > 60,
        }
    )


def shifted_dots():
    """One white pixel at any of 16 × 16 places. Only a blur shows that this is a surface."""
    return 255 * np.eye(256, dtype=np.uint8).reshape(-1, 16, 16)


def write_inputs(folder):
    folder.mkdir()
    rng = np.random.default_rng(0)
    dirty_table(rng).to_csv(folder / "dirty.csv", index=False)
    labelled_table(rng, 200).to_csv(folder / "clean.csv", index=False)
    people_table(rng).to_csv(folder / "people.csv", index=False)
    np.savez_compressed(folder / "dots.npz", x=shifted_dots())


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
    if hasattr(run, "predict"):
        x = np.random.default_rng(0).uniform(-1, 1, (16, 4)).astype(np.float32)
        if "dirty" in run.config["data"]["path"]:
            x[:, 3] = 50 + 20 * x[:, 3]
        logits = run.network(torch.from_numpy(x)).detach().numpy()
        return {"x": x, "logits": logits, "classes": run.predict(x)}
    samples = run.sample(8, seed=1)
    codes = run.encode(samples)
    found = {"samples": samples, "codes": codes, "decoded": run.decode(codes)}
    if run.config["data"]["categorical"]:
        found["table_csv"] = np.array(run.sample_table(8, seed=1).to_csv(index=False))
    return found


def splits(folder):
    """Each split's samples as the networks saw them, its labels, and its rows of the file."""
    config = json.loads((folder / "result.json").read_text())["config"]
    data = build_data(stored_settings(config), read_checkpoint(RunFolder(folder))["facts"])
    positions, first_rows = np.unique(data.origin.samples, return_index=True)
    rows, found = first_rows[positions >= 0], {}
    for name in ("train", "validation", "test"):
        split = getattr(data, name)
        found[f"{name}_x"] = split.x.numpy()
        found[f"{name}_rows"], rows = rows[: len(split)], rows[len(split) :]
        if split.y is not None:
            found[f"{name}_y"] = split.y.numpy()
    return found


def store(target):
    write_inputs(Path("inputs"))
    commands = {name: [*text.split(), f"out={name}"] for name, text in COMMANDS.items()}
    expected = {}
    for name, arguments in commands.items():
        if name == "interrupted":
            run_interrupted(arguments)
            name, arguments = "uninterrupted", [*arguments[:-1], "out=uninterrupted"]
        assert main(arguments) == 0
        for result in sorted(Path(name).rglob("result.json")):
            found = outputs(result.parent) | splits(result.parent)
            expected |= {f"{result.parent.as_posix()}:{key}": found[key] for key in found}
    np.savez_compressed(target / "expected.npz", **expected)
    lines = {name: " ".join(arguments) for name, arguments in commands.items()}
    (target / "commands.json").write_text(json.dumps(lines, indent=2) + "\n")
    # Pages are large and can be written again, and Hydra's own files hold absolute paths.
    for page in list(Path().rglob("report.html")):
        page.unlink()
    for folder in list(Path().rglob(".hydra")):
        shutil.rmtree(folder)
    for result in Path().rglob("result.json"):  # as if the runs had been moved from that folder
        result.write_text(result.read_text().replace(json.dumps(str(Path.cwd())), '"elsewhere"'))
    shutil.make_archive(str(target / "runs"), "zip")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        store(target)

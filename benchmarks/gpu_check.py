"""Try everything that runs differently on a CUDA GPU, and write figures and pictures to a folder.

    python benchmarks/gpu_check.py [PART ...] [--out runs/gpu-check] [--batch data_batch_1.bin]

Each part takes under ten minutes, and its figures go to `PART.txt`. The last two parts need one
batch file of CIFAR-10's binary version, by default the first under `RANKWISE_DATA`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from rankwise.data.cifar import RECORD, TEST_FILE, TRAINING_FILES
from rankwise.processes import usable_cores

ROOT = Path(__file__).resolve().parent.parent
TEST_IMAGES, TEST_WORKERS, TRIAL_STEPS = 1000, 8, 300


def python(*arguments: object) -> str:
    """Run Python in the repository, and return its output. A failure raises."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, text=True, stdout=subprocess.PIPE).stdout


def train(out: Path, *keys: str) -> float:
    """The seconds that one whole `rankwise train` takes on the GPU."""
    started = time.monotonic()
    python(
        "-m", "rankwise", "train", *keys, "trainer.accelerator=cuda", "logger=none", f"out={out}"
    )
    return time.monotonic() - started


def result(run: Path) -> dict[str, Any]:
    return json.loads((run / "result.json").read_text())


def cifar_keys(batch: Path, scratch: Path) -> list[str]:
    """Keys for CIFAR-10 in small: the batch's last images are the test set."""
    content, cut = batch.read_bytes(), -TEST_IMAGES * RECORD
    (scratch / TRAINING_FILES[0]).write_bytes(content[:cut])
    (scratch / TEST_FILE).write_bytes(content[cut:])
    return ["data=cifar10", f"data.root={scratch}"]


def tests(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    workers = min(usable_cores(), TEST_WORKERS)
    yield python("-m", "pytest", "tests/devices", "-q", f"-n{workers}", "--dist=worksteal")


def speed(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    yield python("benchmarks/steps.py", "--gpu")


def sweep(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    grid = ["-m", "data=s_curve", "model.lambda3=0.01,0.03,0.1,0.3", "seed=range(3)"]
    for name, most in (("stacked", 12), ("one_by_one", 1)):
        seconds = train(scratch / name, *grid, f"hydra.launcher.max_stack={most}")
        runs = sorted(file.parent for file in (scratch / name).glob("*/result.json"))
        ranks = [result(run)["metrics"]["intrinsic_dimension"] for run in runs]
        yield f"{len(runs)} LWGAN jobs, {name}: {seconds:.0f} s, with the ranks {ranks}"


def verifier(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    run, keys = scratch / "run", ["model=small_cnn", "loss=interval", "attack=pgd", "epochs=5"]
    seconds = train(run, *cifar_keys(options.batch, scratch), *keys, "attack.epsilon=2/255")
    python("-m", "rankwise", "evaluate", run, "trainer.accelerator=cpu")
    (again,) = (run / "evaluations").glob("*.json")
    yield f"small_cnn was trained on intervals and certified in {seconds:.0f} s."
    for device, record in (("GPU", result(run)), ("CPU", json.loads(again.read_text()))):
        errors = (record["metrics"][f"{kind}test_error"] for kind in ("", "pgd_", "certified_"))
        yield "Measured on the {}: clean {:.2%}, PGD {:.2%}, certified {:.2%}".format(
            device, *errors
        )


def images(options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    """A short trial gives the speed, so that the schedule can end when the time does.

    Each step also trains the refiner, so the time covers it.
    """
    keys = [*cifar_keys(options.batch, scratch), "model=lwgan", "size=paper"]
    train(scratch / "trial", *keys, f"steps={TRIAL_STEPS}", "model.unroll_steps=0", "figures=false")
    steps = round(options.seconds * TRIAL_STEPS / result(scratch / "trial")["training_seconds"])
    train(scratch / "run", *keys, f"steps={steps}", "evaluation.features=classifier")
    shutil.copytree(scratch / "run/figures", options.out / "images", dirs_exist_ok=True)
    record = result(scratch / "run")
    yield f"LWGAN at size=paper took {steps:,} steps in {record['training_seconds']:.0f} s."
    distances = (f"fd_classifier{ending}" for ending in ("", "_unrefined", "_real"))
    for name in ("latent_rank", "reconstruction_error", "near_copies", *distances):
        yield f"{name}: {record['metrics'][name]:.3g}"


PARTS = {part.__name__: part for part in (tests, speed, sweep, verifier, images)}


def main() -> None:
    data = Path(os.environ.get("RANKWISE_DATA", "."), "cifar-10-batches-bin", TRAINING_FILES[0])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check"))
    parser.add_argument("--batch", type=Path, default=data)
    parser.add_argument("--seconds", type=float, default=180, help="for training on images")
    options = parser.parse_args()
    names = options.parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    if {"verifier", "images"} & set(names) and not options.batch.is_file():
        parser.error(f"{options.batch} is not there. Name a CIFAR-10 batch file with --batch.")
    if not torch.cuda.is_available():
        raise SystemExit("torch sees no CUDA GPU.")
    options.out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in names:
        lines = [f"{name}, on {torch.cuda.get_device_name()} with torch {torch.__version__}"]
        try:
            with tempfile.TemporaryDirectory() as scratch:
                lines += PARTS[name](options, Path(scratch))
        except subprocess.CalledProcessError as error:
            failed.append(name)
            lines += [error.stdout, str(error)]
        (options.out / f"{name}.txt").write_text("\n".join(lines) + "\n")
        print(*lines, sep="\n", flush=True)
    if failed:
        raise SystemExit(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()

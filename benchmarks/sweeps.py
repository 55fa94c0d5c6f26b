"""Times sweeps against stated baselines, in one run, on the CPU and with W&B offline.

    python benchmarks/sweeps.py [table] [scaling] [lwgan] [--out FOLDER]

Run it on an idle machine. Every sweep starts with an empty compiler cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import psutil
from memory import peak_bytes

from rankwise.processes import cores

RANKWISE = [sys.executable, "-m", "rankwise"]
ENVIRONMENT = {
    **os.environ,
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "CUDA_VISIBLE_DEVICES": "",
}

TABLE_JOBS = 120
# Like the table: each depth equally often, half with spectral norms, and mostly under attack.
BASELINE_JOBS = [
    ("5,10,2", "true", "0.5"),
    ("5,10,2,5", "false", "1.0"),
    ("5,10,2,5", "true", "0"),
    ("5,10,2,5,8", "false", "1.5"),
]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of the resident memory of all its processes together."""


def cost(*arguments: object) -> Cost:
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = psutil.Popen(
            [*RANKWISE, *map(str, arguments)],
            env={**ENVIRONMENT, "TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache},
            stdout=output,
            stderr=output,
        )
        peak = peak_bytes(process, every=0.5)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
        return Cost(time.monotonic() - started, peak / 1e9)


def table(out: Path) -> None:
    script, seconds = Path(__file__).with_name("plain_lightning.py"), []
    for seed, job in enumerate(BASELINE_JOBS):
        command = [sys.executable, str(script), *job, str(seed), str(out)]
        done = subprocess.run(
            command,
            env={**ENVIRONMENT, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            check=True,
        )
        seconds.append(float(done.stdout.split()[-1]))
    baseline = TABLE_JOBS * fmean(seconds)
    sweep = cost("reproduce", "table_4_1", f"out={out / 'table_4_1'}")
    print(f"Table 4.1, {TABLE_JOBS} jobs: {sweep.seconds:.0f} s and {sweep.gigabytes:.2f} GB")
    print(
        f"  Baseline jobs took {[round(s) for s in seconds]} s, so all would take {baseline:.0f} s"
    )
    print(f"  {baseline / sweep.seconds:.1f} × one baseline job at a time")
    print(
        f"  {baseline / cores() / sweep.seconds:.1f} × one on each core, if those scaled perfectly"
    )


def scaling(out: Path) -> None:
    grid = [
        "data=two_spirals",
        "model=nn_5_10_2",
        "attack=fgsm",
        "attack.epsilon=0,0.5,1,1.5",
        "epochs=10",
    ]
    few, many = (
        cost("train", "-m", *grid, f"seed=range({seeds})", f"out={out / f'seeds_{seeds}'}")
        for seeds in (8, 80)
    )
    print(
        f"10 epochs: 32 jobs {few.seconds:.0f} s; 320 {many.seconds:.0f} s, {many.gigabytes:.2f} GB"
    )
    print(f"  Ten times the jobs take {many.seconds / few.seconds:.1f} × the time")


def lwgan(out: Path) -> None:
    """At a fifth of the usual schedule, which gives the fixed costs more weight."""
    grid = [
        "train",
        "-m",
        "model.lambda3=0,0.001,0.01,0.1",
        "seed=0,1,2",
        "steps=600",
        "model.unroll_steps=160",
    ]
    serial = cost(*grid, "hydra/launcher=basic", "threads=1", f"out={out / 'lwgan_serial'}")
    sweep = cost(*grid, f"out={out / 'lwgan'}")
    print(f"LWGAN, 4 λ3 × 3 seeds, 600 steps: {sweep.seconds:.0f} s and {sweep.gigabytes:.2f} GB")
    print(
        f"  {serial.seconds / sweep.seconds:.2f} × in turn on one thread ({serial.seconds:.0f} s)"
    )


def main() -> None:
    parts = {part.__name__: part for part in (table, scaling, lwgan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.out:
            options.out.mkdir(parents=True)
        for name in options.parts:
            parts[name](options.out or Path(scratch))
            sys.stdout.flush()


if __name__ == "__main__":
    main()

"""Times whole commands against stated baselines, in one run, on the CPU and with W&B offline.

    python benchmarks/sweeps.py [single] [table] [large] [lwgan] [release] [--out FOLDER]
    python benchmarks/sweeps.py page large_page

Run it on an idle machine. `release` needs the repository's history. `page` and `large_page` give
the CPU time of keeping the page current, as a share of that of Table 4.1's 120 and 1,200 jobs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple
from unittest import mock

import psutil
from memory import peak_bytes

from rankwise.processes import usable_cores

ENVIRONMENT = {
    **os.environ,
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "CUDA_VISIBLE_DEVICES": "",
}
FIRST_RELEASE = "34a6b1c"

# Like the table: each depth, half with spectral norms, and mostly under attack.
BASELINE_JOBS = [
    ("5,10,2", "true", "0.5"),
    ("5,10,2,5", "false", "1.0"),
    ("5,10,2,5", "true", "0"),
    ("5,10,2,5,8", "false", "1.5"),
]
JOBS_PER_SEED = 24


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of the resident memory of all its processes together."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s and {self.gigabytes:.2f} GB"


def cost(command: str, out: Path, cache: Path, **environment: str) -> Cost:
    """Of `rankwise COMMAND`, with all its caches in the folder `cache`."""
    caches = dict.fromkeys(("XDG_CACHE_HOME", "TORCHINDUCTOR_CACHE_DIR"), str(cache))
    with tempfile.TemporaryFile("w+") as output:
        started = time.monotonic()
        process = psutil.Popen(
            [sys.executable, "-m", "rankwise", *command.split(), f"out={out}"],
            env=ENVIRONMENT | caches | environment,
            stdout=output,
            stderr=output,
        )
        peak = peak_bytes(process, every=0.5)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
        return Cost(time.monotonic() - started, peak / 1e9)


@cache
def bare_seconds() -> float:
    """Of one job of Table 4.1 in a bare Lightning loop."""
    script, seconds = Path(__file__).with_name("plain_lightning.py"), []
    for seed, job in enumerate(BASELINE_JOBS):
        command = [sys.executable, str(script), *job, str(seed)]
        environment = ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        seconds.append(float(done.stdout.split()[-1]))
    print(f"Bare jobs took {[round(s) for s in seconds]} s, or {fmean(seconds):.1f} s each")
    return fmean(seconds)


def against_bare(name: str, jobs: int, found: Cost) -> None:
    ratio = jobs * bare_seconds() / found.seconds
    print(f"{name}: {found}\n  {ratio:.1f} × one bare job at a time")
    if jobs > 1:
        print(f"  {ratio / usable_cores():.1f} × one on each core, if those scaled perfectly")


def single(out: Path) -> None:
    command = "train data=two_spirals model=nn_5_10_2 attack=fgsm attack.epsilon=0.5"
    for seed, name in enumerate(("empty cache", "second time")):
        found = cost(f"{command} seed={seed}", out / str(seed), out / "cache")
        against_bare(f"One spirals run, {name}", 1, found)


def table(out: Path) -> None:
    for first, name in ((0, "empty cache"), (5, "second time")):
        command = f"reproduce table_4_1 seed=range({first},{first + 5})"
        found = cost(command, out / str(first), out / "cache")
        against_bare(f"Table 4.1 with five seeds, {name}", 5 * JOBS_PER_SEED, found)


def large(out: Path) -> None:
    found = cost("reproduce table_4_1 seed=range(50)", out / "runs", out / "cache")
    against_bare("Table 4.1 with 50 seeds", 50 * JOBS_PER_SEED, found)


def page(out: Path, seeds: int = 5) -> None:
    """Runs the sweep in this process, where the page's writer counts its own CPU time."""
    from rankwise.cli.main import main as rankwise
    from rankwise.processes import collect_garbage_seldom
    from rankwise.report.page.live import LivePage
    from rankwise.report.page.write import PageWriter

    def timed(method):
        def call(self, *arguments, **options):
            method(self, *arguments, **options)
            calls.setdefault(method.__name__, []).append((time.monotonic(), self))

        return call

    calls: dict[str, list] = {}
    collect_garbage_seldom()
    cpu, started = sum(os.times()[:4]), time.monotonic()
    with (
        mock.patch.dict(os.environ, ENVIRONMENT),
        mock.patch.object(LivePage, "stop", timed(LivePage.stop)),
        mock.patch.object(PageWriter, "render", timed(PageWriter.render)),
        mock.patch.object(PageWriter, "write", timed(PageWriter.write)),
        tempfile.TemporaryFile("w+") as output,
        redirect_stdout(output),
        redirect_stderr(output),
    ):
        if rankwise(["reproduce", "table_4_1", f"seed=range({seeds})", f"out={out}"]):
            output.seek(0)
            sys.exit(output.read())
    cpu, spent = sum(os.times()[:4]) - cpu, calls["stop"][0][1].budget.spent
    print(
        f"Table 4.1, {seeds * JOBS_PER_SEED:,} jobs: {time.monotonic() - started:.0f} s, and "
        f"{cpu:.0f} s of CPU time\n  Keeping the page current took {spent:.2f} s of that, or "
        f"{spent / cpu:.1%}"
    )
    for name, part in (("write", "The progress"), ("render", "The whole page")):
        gaps = sorted(later[0] - earlier[0] for earlier, later in pairwise(calls[name]))
        print(f"  {part} changed {len(gaps)} times, typically after {median(gaps):.1f} s")


def large_page(out: Path) -> None:
    page(out, seeds=50)


def lwgan(out: Path) -> None:
    grid = "train -m model.lambda3=0,0.001,0.01,0.1 seed=0,1,2"
    serial = cost(f"{grid} hydra/launcher=basic threads=1", out / "serial", out / "cache")
    sweep = cost(grid, out / "sweep", out / "cache")
    print(f"LWGAN, 4 λ₃ × 3 seeds: {sweep}")
    print(f"  {serial.seconds / sweep.seconds:.2f} × in turn on one thread ({serial})")


def release(out: Path) -> None:
    root, package = Path(__file__).parents[1], out / "old" / "src" / "rankwise"
    (out / "old").mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=root)
    subprocess.run(["tar", "x"], input=archive, cwd=out / "old", check=True)
    for name in ("conf", "experiments"):
        (out / "old" / name).rename(package / name)
    subprocess.run([sys.executable, "-m", "compileall", "-q", package], check=True)
    command = "train data=s_curve model=lwgan"
    old = cost(command, out / "then", out / "cache", PYTHONPATH=str(package.parent))
    new = cost(command, out / "now", out / "cache")
    print(f"make run: {new}\n  {old.seconds / new.seconds:.2f} × {FIRST_RELEASE} ({old})")


def main() -> None:
    parts = {
        part.__name__: part for part in (single, table, large, page, large_page, lwgan, release)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.out:
            options.out.mkdir(parents=True)
        for name in options.parts:
            parts[name](Path(options.out or scratch, name))
            sys.stdout.flush()


if __name__ == "__main__":
    main()

"""Times `rankwise report` on 120 and on 1,200 runs, against reading the same folders.

    python benchmarks/reports.py

The folders are copies of one short run of each family, with a full-size history and preview, and
with other settings written into their records. With Chromium on the PATH, the page is timed too.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from playwright.sync_api import sync_playwright

RANKWISE = [sys.executable, "-m", "rankwise"]
FAMILIES = {
    "LWGAN": (
        "model.lambda3",
        ["steps=120", "model.unroll_steps=0", "data.n_validation=1000", "evaluation.repeats=1"],
    ),
    "classifier": (
        "attack.epsilon",
        [
            "data=two_spirals",
            "model=nn_5_10_2",
            "attack=fgsm",
            "steps=50",
            "evaluation.rademacher_draws=0",
        ],
    ),
}
BASELINE = """
import csv, json, pathlib, sys
for run in pathlib.Path(sys.argv[1]).glob("*/"):
    json.loads((run / "result.json").read_text()), list(csv.reader((run / "metrics.csv").open()))
"""


def seconds(*command: object) -> float:
    started = time.monotonic()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.monotonic() - started


def multiply(source: Path, folder: Path, key: str, runs: int) -> None:
    """Four values of `key`, five seeds, and as many learning rates as it takes."""
    record = json.loads((source / "result.json").read_text())
    group, name = key.split(".")
    for rate, value, seed in product(range(1, runs // 20 + 1), (0, 0.01, 0.1, 1), range(5)):
        run = folder / f"lr-{rate}_{name}-{value}_seed-{seed}"
        shutil.copytree(source, run, ignore=shutil.ignore_patterns("*.pt"))
        record["config"][group][name] = record["metrics"]["eval_epsilon"] = value
        record["config"]["model"]["lr"], record["config"]["seed"] = rate / 1e4, seed
        (run / "result.json").write_text(json.dumps(record))


def browser_seconds(page_file: Path) -> dict[str, float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page, found = browser.new_page(offline=True), {}
        for name, action in {
            "open": lambda: page.goto(page_file.as_uri()),
            "sort": lambda: page.locator("#runs-table th button").last.dispatch_event("click"),
            "filter": lambda: page.fill("#filter", "seed=0"),
            "choose": lambda: page.locator("#runs-table input").last.dispatch_event("click"),
        }.items():
            started = time.monotonic()
            action()
            page.evaluate(
                "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
            )
            found[name] = time.monotonic() - started
            page.wait_for_timeout(1000)
        return found


def main() -> None:
    for family, (key, settings) in FAMILIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            source, costs = Path(scratch, "source"), []
            quiet = ["log_every=1", "figures=false", "logger=none", f"out={source}"]
            seconds(*RANKWISE, "train", *settings, *quiet)
            for runs in (120, 1200):
                folder = Path(scratch, str(runs))
                multiply(source, folder, key, runs)
                baseline = seconds(sys.executable, "-c", BASELINE, folder)
                taken = seconds(*RANKWISE, "report", folder)
                costs.append((taken, (folder / "report.html").stat().st_size / 1e6))
                print(
                    f"{family}, {runs} runs: {taken:.1f} s ({taken / baseline:.0f} × only reading "
                    f"the records), {costs[-1][1]:.1f} MB"
                )
                if shutil.which("chromium"):
                    found = browser_seconds(folder / "report.html")
                    print("  In Chromium:", ", ".join(f"{k} {s:.1f} s" for k, s in found.items()))
            time_ratio, size_ratio = (many / few for few, many in zip(*costs, strict=True))
            print(f"  Ten times the runs: {time_ratio:.1f} × the time, {size_ratio:.1f} × the size")


if __name__ == "__main__":
    main()

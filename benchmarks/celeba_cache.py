"""Peak memory while 200,000 images are prepared from a zip, against two baselines.

    python benchmarks/celeba_cache.py [--images N] [--out FOLDER]

Memory is the resident set summed over a job's processes, which counts the touched pages of mapped
files, dirty or not. The JPEGs are small, to keep the run short: a prepared image takes 12,288 bytes
whatever its source. The run needs 2.7 GB of disk, and its plain baseline 3 GB of memory.
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
from memory import peak_bytes
from PIL import Image

from rankwise.data.faces import celeba
from rankwise.processes import usable_cores

LIMIT_BYTES = 2e9
ZIP = "img_align_celeba.zip"
JOBS = {
    "imports": "Baseline: the imports alone",
    "plain": "Baseline: a plain loop that fills one array",
    "prepare": "rankwise, first open",
    "reopen": "rankwise, later open",
}


def write_source(root: Path, n: int) -> None:
    jpegs = []
    for level in range(256):
        Image.new("RGB", (66, 80), (level, 99, 255 - level)).save(buffer := io.BytesIO(), "JPEG")
        jpegs.append(buffer.getvalue())
    with zipfile.ZipFile(root / ZIP, "w") as archive:
        for at in range(n):
            archive.writestr(f"img_align_celeba/{at + 1:06}.jpg", jpegs[at % 256])
    lines = (f"{at + 1:06}.jpg {max(0, 10 * at // n - 7)}\n" for at in range(n))
    (root / "list_eval_partition.txt").write_text("".join(lines))


def plain_loop(root: Path) -> None:
    with zipfile.ZipFile(root / ZIP) as archive:
        names = archive.namelist()
        images = np.empty((len(names), 3, 64, 64), np.uint8)
        for row, name in zip(images, names, strict=True):
            square = Image.open(io.BytesIO(archive.read(name))).crop((0, 7, 66, 73))
            row[:] = np.asarray(square.resize((64, 64))).transpose(2, 0, 1)


def measure(job: str, root: Path) -> tuple[int, float, float]:
    """Peak bytes, sampled every 20 ms, then seconds of wall clock and of CPU."""
    started, cpu_before = time.perf_counter(), children_cpu()
    process = psutil.Popen([sys.executable, __file__, "--job", job, "--out", str(root)])
    peak = peak_bytes(process)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, job)
    return peak, time.perf_counter() - started, children_cpu() - cpu_before


def children_cpu() -> float:
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=200_000)
    parser.add_argument("--out", type=Path, help="where to make the temporary folder")
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job == "plain":
        plain_loop(options.out)
    elif options.job in ("prepare", "reopen"):
        print(celeba(0, str(options.out)).notes[0], file=sys.stderr)
    if options.job:
        return
    with tempfile.TemporaryDirectory(dir=options.out) as folder:
        write_source(Path(folder), options.images)
        measured = {job: measure(job, Path(folder)) for job in JOBS}
    print(f"{options.images:,} images, {usable_cores()} cores\n")
    print("| Job | Peak memory | Wall clock | CPU |\n| --- | --- | --- | --- |")
    for job, (peak, wall, cpu) in measured.items():
        print(f"| {JOBS[job]} | {peak / 1e9:.2f} GB | {wall:.0f} s | {cpu:.0f} s |")
    if measured["prepare"][0] >= LIMIT_BYTES:
        sys.exit(f"Preparing took more than {LIMIT_BYTES / 1e9:.0f} GB.")


if __name__ == "__main__":
    main()

"""`rankwise dimension` beside TwoNN, MLE and DANCo, with one set of defaults.

    python benchmarks/dimension.py [PART ...] [--seed S] [--out FOLDER]

Each case runs on one thread. Results are kept in --out, so a second process with the same folder
shares the work, and a repeat only prints. `real` needs MNIST, in $RANKWISE_DATA or by download.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import psutil
import skdim
from memory import peak_bytes
from PIL import Image
from problems import CALIBRATION, HELD_OUT, problems
from shapes import other_shapes
from sklearn.datasets import load_sample_image

import rankwise

Case = tuple[str, int | None, Callable[[], dict]]  # a name, the true dimension, and how to run it

ROBUST_MANIFOLDS = ("M13a_Scurve", "M4_Nonlinear", "M1_Sphere")
QUICK = ["model.generate=false"]
OTHERS = ("TwoNN", "MLE", "DANCo")


def by_estimator(x: np.ndarray, seed: int, danco: bool = False) -> dict:
    started = time.monotonic()
    model = rankwise.IntrinsicDimension(random_state=seed).fit(x)
    found = {"metrics": model.metrics_, "warnings": model.warnings_, **model.metrics_["classical"]}
    found["seconds"] = time.monotonic() - started
    if danco:  # it simulates a sample for each dimension up to D, and no truth here is above 10
        x = np.random.default_rng(seed).permutation(np.unique(x, axis=0))[:1000]
        found["DANCo"] = skdim.id.DANCo(D=min(x.shape[1], 14), random_state=seed).fit(x).dimension_
    return found


def by_command(*arguments: object) -> dict:
    """The whole command, with its peak memory."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", "rankwise", *map(str, arguments), f"out={folder}/run"]
        started = time.monotonic()
        process = psutil.Popen(command, stdout=output, stderr=output)
        peak = peak_bytes(process)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read())
        stored = json.loads(Path(folder, "run/result.json").read_text())
    return {
        **{key: stored[key] for key in ("metrics", "warnings")},
        **stored["metrics"]["classical"],
        "seconds": time.monotonic() - started,
        "GB": peak / 1e9,
    }


def benchmark_manifolds(seed: int) -> dict[str, tuple[np.ndarray, int]]:
    source = skdim.datasets.BenchmarkManifolds(random_state=seed)
    truth = source.truth["Intrinsic Dimension"]
    return {name: (x, int(truth[name])) for name, x in source.generate(n=2500).items()}


def manifolds(seed: int) -> Iterator[Case]:
    for name, (x, truth) in benchmark_manifolds(seed).items():
        yield name, truth, partial(by_estimator, x, seed)


def shapes(seed: int) -> Iterator[Case]:
    for name, (x, truth) in other_shapes(seed).items():
        yield name, truth, partial(by_estimator, x, seed)


def calibration(seed: int) -> Iterator[Case]:
    for name, x, truth in problems(CALIBRATION, seed, rounds=4):
        yield name, truth, partial(by_estimator, x, seed)


def held_out(seed: int) -> Iterator[Case]:
    for name, x, truth in problems(HELD_OUT, seed, rounds=4):
        yield name, truth, partial(by_estimator, x, seed, danco=True)


def robustness(seed: int) -> Iterator[Case]:
    """Noise has 1% of the data's root-mean-square radius in every column."""
    rng, sources = np.random.default_rng(seed), benchmark_manifolds(seed)
    for name in ROBUST_MANIFOLDS:
        x, truth = sources[name]
        radius = np.sqrt(x.var(0).sum())
        outliers = x.mean(0) + 20 * radius * rng.normal(size=(5, x.shape[1]))
        for change, changed in {
            "rotated": x @ np.linalg.qr(rng.normal(size=(100, x.shape[1]))).Q.T,
            "noisy": x + 0.01 * radius * rng.normal(size=x.shape),
            "dirty": rng.permutation(np.concatenate([x, x[: len(x) // 20], outliers])),
        }.items():
            yield f"{name}_{change}", truth, partial(by_estimator, changed, seed)
    gaussian = rng.normal(size=(2500, 12)) @ rng.normal(size=(12, 12))
    yield "correlated_gaussian", 12, partial(by_estimator, gaussian, seed)
    yield "ring", 1, partial(by_command, "train", "data=ring", *nested(seed))


def nested(seed: int) -> list[str]:
    return [
        "model=lwgan_nested",
        "model.generate=false",
        "logger=none",
        "figures=false",
        f"seed={seed}",
    ]


def real(seed: int) -> Iterator[Case]:
    def photograph(name: str, top: int, left: int) -> dict:
        picture = load_sample_image(name)[top:, left:]
        with tempfile.TemporaryDirectory() as folder:
            for i, j in np.ndindex(30, 30):
                Image.fromarray(picture[i:, j:][:64, :64]).save(f"{folder}/{i}_{j}.png")
            return by_command("dimension", folder, *QUICK, f"seed={seed}")

    yield "shifted_flower", 2, partial(photograph, "flower.jpg", 180, 280)
    yield "shifted_temple", 2, partial(photograph, "china.jpg", 210, 230)
    for digit in (1, 2):
        command = ["train", "data=mnist", f"data.digit={digit}", *nested(seed)]
        yield f"digit_{digit}", None, partial(by_command, *command)


def scale(seed: int) -> Iterator[Case]:
    def table(rows: int) -> dict:
        rng = np.random.default_rng(seed)
        x = np.tanh(rng.normal(size=(rows, 5)) @ rng.normal(size=(5, 50)) / 3)
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(x).add_prefix("c").to_parquet(f"{folder}/x.parquet")
            return by_command("dimension", f"{folder}/x.parquet", *QUICK, f"seed={seed}")

    def counts() -> dict:
        """Poisson counts, whose log-rates are a curved function of six numbers."""
        rng = np.random.default_rng(seed)
        hidden = np.tanh(rng.normal(size=(20_000, 6)) @ rng.normal(size=(6, 30)) / 3)
        rates = np.exp(rng.normal(0.5, 1, 2000) + hidden @ rng.normal(size=(30, 2000)) / 5)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/x.npy", rng.poisson(rates).astype(np.int32))
            return by_command(
                "dimension", f"{folder}/x.npy", "data.transform=log1p", *QUICK, f"seed={seed}"
            )

    yield "100000_rows", 5, partial(table, 100_000)
    yield "1000000_rows", 5, partial(table, 1_000_000)
    yield "counts", 6, counts


def results(cases: Iterator[Case], folder: Path, seed: int) -> Iterator[dict]:
    for name, truth, run in cases:
        path = folder / f"{name}_{seed}.json"
        if not path.exists():
            path.touch()  # another process passes over it
            try:
                path.write_text(json.dumps(run(), default=float))
            except BaseException:
                path.unlink()
                raise
        if text := path.read_text():
            found = json.loads(text)
            low, high = found["metrics"]["dimension_range"]
            row = {"case": name, "truth": truth, "ours": found["metrics"]["intrinsic_dimension"]}
            row |= {"low": low, "high": high}
            row["grade"] = found["metrics"]["dimension_grade"]
            yield row | {k: found[k] for k in (*OTHERS, "seconds", "GB") if k in found}


def score(table: pd.DataFrame) -> None:
    for method in table.columns.intersection(["ours", *OTHERS]):
        errors = (table[method].round() - table.truth).abs() / table.truth
        print(f"{method}: {sum(errors == 0)} of {len(table)} exact, mean error {fmean(errors):.1%}")
    exact, held = table.ours == table.truth, table.truth.between(table.low, table.high)
    print(
        f"The range holds the truth in {sum(held)}, and its median width is "
        f"{(table.high - table.low).median():g}. Median time: {table.seconds.median():.1f} s."
    )
    for grade, graded in exact.groupby(table.grade):
        print(f"Graded {grade}: {len(graded)}, of which {sum(graded)} are exact.")


def main() -> None:
    scored = (manifolds, shapes, calibration, held_out)
    parts = {part.__name__: part for part in (*scored, robustness, real, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seed", type=int, default=6, help="seeds 0 to 6 served in development")
    parser.add_argument("--out", type=Path, default=Path("runs/dimension_benchmark"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in options.parts:
        table = pd.DataFrame(results(parts[name](options.seed), options.out, options.seed))
        print(table.round(1).to_string(index=False), flush=True)
        if parts[name] in scored:
            score(table)


if __name__ == "__main__":
    main()

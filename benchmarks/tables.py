"""Generated tables, beside a Gaussian mixture, a Gaussian copula and CTGAN.

    python benchmarks/tables.py [--seed 0 1 2] [--model lwgan] [--table NAME ...] [KEY=VALUE ...]

It takes scikit-learn's four tables, `titanic`, `pbc` and `taxis` from `RANKWISE_DATA/tables`, and
any CSV file of your own whose label is named `target`. For each seed, every method is given the
same 70% of the rows, and is scored on the others. Figures are means over the seeds. CTGAN runs if
it is installed.
"""

import argparse
import contextlib
import io
import os
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn import datasets
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture

import rankwise
from rankwise.cli.main import main as cli
from rankwise.metrics.tables import Columns, detection_auc, gaussian_copula, prediction_score

SKLEARN = ("breast_cancer", "wine", "diabetes", "digits")
FILES = {
    "titanic": ("survived", ["alive"]),
    "pbc": ("status", ["rownames", "id"]),
    "taxis": ("payment", ["pickup", "dropoff"]),
}
"""Each one's label, and the columns that are left out: a copy of the label, IDs and dates."""
DRAWS, DETECTED_ROWS = 3, 1000
"""Scores are means over so many generated tables, and detection takes at most so many rows."""


def load(name: str) -> pd.DataFrame:
    if name in SKLEARN:
        return getattr(datasets, f"load_{name}")(as_frame=True).frame
    if name not in FILES:
        return pd.read_csv(name)
    label, left_out = FILES[name]
    table = pd.read_csv(Path(os.environ.get("RANKWISE_DATA", "."), "tables", f"{name}.csv"))
    return table.drop(columns=left_out).rename(columns={label: "target"})


def categories(table: pd.DataFrame) -> list[str]:
    few = ["target"] if table["target"].nunique() <= 20 else []
    return [name for name in table if name in few or table[name].dtype.kind not in "iuf"]


def as_columns(table: pd.DataFrame, like: pd.DataFrame) -> Columns:
    text = categories(like)
    return {
        name: table[name].astype(object).fillna("").astype(str).to_numpy(object)
        if name in text
        else table[name].to_numpy(float, na_value=np.nan)
        for name in like
    }


def ours(
    train: pd.DataFrame, test: pd.DataFrame, n: int, seed: int, overrides: list[str]
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Generated rows, and what the reconstruction errors of `train` and `test` show."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        train.to_csv(path := Path(folder, "table.csv"), index=False)
        generated = ",".join(dict.fromkeys([*categories(train), "target"]))
        data = ["data=file", f"data.path={path}", f"data.categorical=[{generated}]", f"seed={seed}"]
        quiet = ["logger=none", "figures=false", "trainer.enable_progress_bar=false"]
        if cli(["train", *data, *quiet, *overrides, f"out={folder}/run"]):
            raise SystemExit(1)
        run, members = rankwise.load(f"{folder}/run"), np.load(f"{folder}/run/split.npz")["train"]
    rows = pd.concat([train.iloc[members], test])
    x, scale = rows[run.columns].fillna(train[run.columns].median()), run._layout.units.scale
    errors = np.linalg.norm((x.to_numpy(float) - run.reconstruct(x)) / scale, axis=1)
    drawn, metrics = run.sample_table(n), run.metrics
    return drawn, {
        "membership_auc": roc_auc_score(np.arange(len(rows)) >= len(members), errors),
        "error / PCA's": metrics["reconstruction_error"] / metrics["reconstruction_error_pca"],
        "networks replaced": "autoencoder" in metrics,
        "rules broken": broken_rules(train, drawn, metrics["table_rules"]),
    }


def broken_rules(real: pd.DataFrame, drawn: pd.DataFrame, found: list[str]) -> int:
    """Count the real orders of two columns that are broken, and the `found` fixed columns."""
    numeric = [name for name in real if name not in [*categories(real), "target"]]
    x, y = (rows[numeric].to_numpy(float, na_value=np.nan) for rows in (real, drawn))
    ordered = [~(rows[:, :, None] > rows[:, None, :]).any(0) for rows in (x, y)]
    both = pd.DataFrame(as_columns(pd.concat([real, drawn.astype(object)]), real)).replace("", None)
    whole = [rule.split(" fixes ") for rule in found if " fixes " in rule]
    pairs = {(cause, effect) for cause, effects in whole for effect in effects.split(", ")}
    pairs &= {*permutations(real, 2)}
    unfixed = sum(both.groupby(a)[b].nunique().max() > 1 for a, b in pairs)
    return int((ordered[0] & ~ordered[1]).sum() + unfixed)


def mixture(train: pd.DataFrame, n: int, seed: int) -> pd.DataFrame:
    """Of 1 to 10 components by BIC, on standardised numbers and the categories' indicators."""
    text = categories(train)
    parts = {name: pd.get_dummies(train[name]) if name in text else train[[name]] for name in train}
    x = np.hstack([part.fillna(part.median()).to_numpy(float) for part in parts.values()])
    centre, scale = x.mean(0), x.std(0) + 1e-12
    x = (x - centre) / scale
    fits = [GaussianMixture(k, reg_covar=1e-4, random_state=seed).fit(x) for k in (1, 2, 5, 10)]
    drawn = min(fits, key=lambda fit: fit.bic(x)).sample(n)[0] * scale + centre
    drawn, ends = (
        np.random.default_rng(seed).permutation(drawn),
        np.cumsum([p.shape[1] for p in parts.values()]),
    )
    blocks = zip(parts.items(), np.split(drawn, ends[:-1], axis=1), strict=True)
    return pd.DataFrame(
        {k: part.columns[b.argmax(1)] if k in text else b[:, 0] for (k, part), b in blocks}
    )


def ctgan(train: pd.DataFrame, n: int, seed: int, epochs: int) -> pd.DataFrame:
    from ctgan import CTGAN

    torch.manual_seed(seed)
    model = CTGAN(epochs=epochs)
    train = train.fillna(train.mode().iloc[0])  # it takes no gaps
    model.fit(train.astype(dict.fromkeys(categories(train), object)), categories(train))
    return model.sample(n)


def scores(train: Columns, test: Columns, drawn: Columns) -> dict[str, float]:
    size, held = len(train["target"]), min(len(test["target"]), DETECTED_ROWS)
    tables = [{k: v[i * size : (i + 1) * size] for k, v in drawn.items()} for i in range(DRAWS)]
    firsts = [{k: v[:held] for k, v in each.items()} for each in (test, *tables)]
    score = np.mean([prediction_score(each, test, "target") for each in tables])
    return {
        "detection_auc": np.mean([detection_auc(firsts[0], each).value for each in firsts[1:]]),
        "share of the real score": score / prediction_score(train, test, "target"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", nargs="*", default=["lwgan", "lwgan_nested"])
    parser.add_argument("--table", nargs="*", default=[*SKLEARN, *FILES], help="names or CSV files")
    parser.add_argument("--ctgan-epochs", type=int, default=300, help="0 leaves it out")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    for name in options.table:
        whole, found = load(name), defaultdict(list)
        for seed in options.seed:
            table, cut = whole.sample(frac=1, random_state=seed), round(0.7 * len(whole))
            train, n = table[:cut], DRAWS * cut
            real, test = as_columns(train, table), as_columns(table[cut:], table)
            for model in options.model:
                keys = [f"model={model}", *options.overrides]
                drawn, more = ours(train, table[cut:], n, seed, keys)
                found[model].append(scores(real, test, as_columns(drawn, table)) | more)
            if options.ours_only:
                continue
            peers = {
                "mixture": as_columns(mixture(train, n, seed), table),
                "copula": gaussian_copula(real, n, np.random.default_rng(seed)),
            }
            if options.ctgan_epochs and find_spec("ctgan"):
                peers["CTGAN"] = as_columns(ctgan(train, n, seed, options.ctgan_epochs), table)
            for peer, columns in peers.items():
                found[peer].append(scores(real, test, columns))
        means = pd.DataFrame({method: pd.DataFrame(rows).mean() for method, rows in found.items()})
        print(f"{name}: {len(whole):,} rows, {whole.shape[1]} columns")
        print(means.T.to_string(float_format="{:.3f}".format, na_rep=""), flush=True)


if __name__ == "__main__":
    main()

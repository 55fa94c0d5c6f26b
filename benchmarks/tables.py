"""Generated tables, beside a Gaussian mixture, a Gaussian copula and CTGAN.

    python benchmarks/tables.py [--seed 0] [--model lwgan] [--table FILE.csv] [KEY=VALUE ...]

It takes scikit-learn's four tables, and any of your own whose label is named `target`. Every method
is given the same 70% of the rows, and is scored on the others. CTGAN runs if it is installed.
"""

import argparse
import contextlib
import io
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn import datasets
from sklearn.mixture import GaussianMixture

import rankwise
from rankwise.cli.main import main as cli
from rankwise.metrics.tables import Columns, detection_auc, gaussian_copula, prediction_score

TABLES = ("breast_cancer", "wine", "diabetes", "digits")
DRAWS = 5
"""Scores are means over so many generated tables."""


def categories(table: pd.DataFrame) -> list[str]:
    few = ["target"] if table["target"].nunique() <= 20 else []
    return [name for name in table if name in few or table[name].dtype.kind not in "iuf"]


def as_columns(table: pd.DataFrame, like: pd.DataFrame) -> Columns:
    text = categories(like)
    return {
        name: table[name].astype(str).to_numpy(object)
        if name in text
        else table[name].to_numpy(float)
        for name in like
    }


def ours(train: pd.DataFrame, n: int, seed: int, overrides: list[str]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        train.to_csv(path := Path(folder, "table.csv"), index=False)
        data = ["data=file", f"data.path={path}", "data.categorical=auto", f"seed={seed}"]
        quiet = ["logger=none", "figures=false", "trainer.enable_progress_bar=false"]
        if cli(["train", *data, *quiet, *overrides, f"out={folder}/run"]):
            raise SystemExit(1)
        return rankwise.load(f"{folder}/run").sample_table(n)


def mixture(train: pd.DataFrame, n: int, seed: int) -> pd.DataFrame:
    """Of 1 to 10 components by BIC, on standardised numbers and the categories' indicators."""
    text = categories(train)
    parts = {name: pd.get_dummies(train[name]) if name in text else train[[name]] for name in train}
    x = np.hstack([part.to_numpy(float) for part in parts.values()])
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
    model.fit(train.astype(dict.fromkeys(categories(train), object)), categories(train))
    return model.sample(n)


def report(name: str, train: Columns, test: Columns, drawn: Columns) -> None:
    size, held = len(train["target"]), len(test["target"])
    tables = [{k: v[i * size : (i + 1) * size] for k, v in drawn.items()} for i in range(DRAWS)]
    auc = [detection_auc(test, {k: v[:held] for k, v in each.items()}).value for each in tables]
    score = np.mean([prediction_score(each, test, "target") for each in tables])
    real = prediction_score(train, test, "target")
    print(
        f"  {name:14}AUC {np.mean(auc):.3f}  score {score:.3f}, {score / real:.1%} of {real:.3f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", nargs="*", default=["lwgan", "lwgan_nested"])
    parser.add_argument("--table", nargs="*", default=TABLES, help="names, or CSV files")
    parser.add_argument("--ctgan-epochs", type=int, default=300, help="0 leaves it out")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    for name in options.table:
        known = name in TABLES
        table = (
            getattr(datasets, f"load_{name}")(as_frame=True).frame if known else pd.read_csv(name)
        )
        table, seed = table.sample(frac=1, random_state=options.seed), options.seed
        cut = round(0.7 * len(table))
        train, n = table[:cut], DRAWS * cut
        real, test = as_columns(train, table), as_columns(table[cut:], table)
        print(f"{name}: {len(table):,} rows, {table.shape[1]} columns", flush=True)
        for model in options.model:
            drawn = ours(train, n, seed, [f"model={model}", *options.overrides])
            report(model, real, test, as_columns(drawn, table))
        report("mixture", real, test, as_columns(mixture(train, n, seed), table))
        report("copula", real, test, gaussian_copula(real, n, np.random.default_rng(seed)))
        if options.ctgan_epochs and find_spec("ctgan"):
            drawn = ctgan(train, n, seed, options.ctgan_epochs)
            report("CTGAN", real, test, as_columns(drawn, table))


if __name__ == "__main__":
    main()

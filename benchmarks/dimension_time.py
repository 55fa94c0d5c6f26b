"""The CPU time of `rankwise dimension FILE model.generate=false`, over that of TwoNN and MLE.

    python benchmarks/dimension_time.py [--rounds N]

The baseline is a script that loads the same 3,000 × 40 table and runs scikit-dimension's two
estimators. Both are whole processes, with their imports, on one thread and taken in turn. The
second table has no negative value, so its square roots are measured too.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from statistics import median

import numpy as np
import pandas as pd

BASELINE = """
import pandas, skdim
x = pandas.read_csv("x.csv").to_numpy()
print(skdim.id.TwoNN().fit(x).dimension_, skdim.id.MLE().fit(x).dimension_)
"""
COMMAND = ("-m", "rankwise", "dimension", "x.csv", "model.generate=false")


def cpu_seconds(folder: str, *arguments: str) -> float:
    """The user and system time of one Python process in `folder`."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, rng = parser.parse_args().rounds, np.random.default_rng(0)
    x = np.tanh(rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 40)) / 3)
    x += 0.01 * rng.normal(size=x.shape)
    for name, values in {"signed": x, "positive": x + 2}.items():
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(values).add_prefix("c").to_csv(f"{folder}/x.csv", index=False)
            times = [
                (cpu_seconds(folder, *COMMAND), cpu_seconds(folder, "-c", BASELINE))
                for _ in range(rounds)
            ]
        ours, theirs = map(median, zip(*times, strict=True))
        print(f"{name}: {ours:.1f} s against {theirs:.1f} s, a ratio of {ours / theirs:.2f}")


if __name__ == "__main__":
    main()

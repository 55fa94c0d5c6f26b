"""Run an experiment's grid as a sweep, and print the table that docs/results.md shows.

    python experiments/tabulate.py experiments/toy_dimensions.yaml runs/toy_dimensions

Finished runs in the folder are not trained again. Further arguments go to `rankwise train`.
"""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

import yaml


def setting(config: dict[str, Any], key: str) -> Any:
    value: Any = config
    for part in key.split("."):
        value = value[part]
    return value["name"] if isinstance(value, dict) else value


def table(experiment: dict[str, Any], results: list[dict[str, Any]]) -> list[list[Any]]:
    """One row for each setting, with its seeds in order and medians over them."""
    grid, ((published_key, published),) = experiment["grid"], experiment["published"].items()
    keys = [key for key, values in grid.items() if len(values) > 1 and key != "seed"]
    groups = defaultdict(list)
    for result in sorted(results, key=lambda result: result["config"]["seed"]):
        groups[tuple(grid[key].index(setting(result["config"], key)) for key in keys)].append(
            result
        )

    columns = ["published", "found", "warned", "w1 / floor", "reconstruction error", "PCA's"]
    rows = [[*keys, *columns], ["---"] * (len(keys) + len(columns))]
    for _, runs in sorted(groups.items()):
        config, metrics = runs[0]["config"], [run["metrics"] for run in runs]
        rows.append(
            [
                *(setting(config, key) for key in keys),
                published[setting(config, published_key)],
                " ".join(str(m["intrinsic_dimension"]) for m in metrics),
                f"{sum(bool(run['warnings']) for run in runs)} of {len(runs)}",
                f"{median(m['w1'] / m['w1_floor'] for m in metrics):.2f}",
                f"{median(m['reconstruction_error'] for m in metrics):.3f}",
                f"{median(m['reconstruction_error_pca'] for m in metrics):.3f}",
            ]
        )
    return rows


def main(path: str, out: str, *extra: str) -> None:
    experiment = yaml.safe_load(Path(path).read_text(encoding="utf-8"))
    grid = [
        f"{key}={','.join(map(json.dumps, values))}".replace('"', "")
        for key, values in experiment["grid"].items()
    ]
    train = [sys.executable, "-m", "rankwise", "train", "-m", *grid, *extra, f"out={out}"]
    if status := subprocess.call(train, stdout=sys.__stderr__):
        sys.exit(status)
    results = [json.loads(file.read_bytes()) for file in Path(out).glob("*/result.json")]
    for row in table(experiment, results):
        print("|", " | ".join("all" if cell is None else str(cell) for cell in row), "|")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

"""`optimized_metric`: the number by which a search judges a finished run."""

import math
import re

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import flatten
from rankwise.settings.hints import hint

NOT_FROM_THE_TEST_SPLIT = "validation|train|^bound|^rank|^dimension"


def value_of(folder: RunFolder, name: str) -> float:
    """A final metric, or else a column of metrics.csv at the weights that the run ended with."""
    final = _final(folder)
    last = final.get("best_step") or math.inf
    rows = [row for row in folder.read_history() if row["step"] <= last]
    values = {key: value for row in rows for key, value in row.items()} | final
    if name not in values:
        columns = ", ".join(key for key in values if key not in final and key != "step")
        raise InputError(
            f"optimized_metric={name} is not in {folder.path}. {hint(name, values)}".strip()
            + f"\n  Final metrics: {', '.join(final)}\n  Columns of metrics.csv: {columns}\n"
            "Repeat the command with one of these and the same out=. No trial is trained again."
        )
    return math.nan if (value := values[name]) is None else float(value)


def uses_test_data(folder: RunFolder, name: str) -> bool:
    on_test = folder.read_result().config["evaluation"].get("split", "test") == "test"
    return on_test and name in _final(folder) and not re.search(NOT_FROM_THE_TEST_SPLIT, name)


def _final(folder: RunFolder) -> dict[str, float | None]:
    metrics = flatten(folder.read_result().metrics).items()
    return {key: value for key, value in metrics if value is None or isinstance(value, int | float)}

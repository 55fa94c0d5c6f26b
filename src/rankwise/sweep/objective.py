"""`optimized_metric`: the number by which a search judges a finished run."""

import math
import re

from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.record.bracket import Dependence, chooses_by_test_data, without_bracket
from rankwise.record.folder import RunFolder
from rankwise.record.identity import flatten
from rankwise.settings.hints import hint

NOT_FROM_THE_TEST_SPLIT = "validation|train|^bound|^rank|^dimension"


def metric_value(folder: RunFolder, name: str) -> float:
    """Read a run's final metric `name`, or that column of metrics.csv at its final weights.

    A null value gives NaN. A name that the run lacks is refused, with a list of those it has.
    """
    final = _final_metrics(folder)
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
    """Whether a run's metric `name` comes from the test split, which choosing by it would spoil."""
    config = folder.read_result().config
    if family_of(config).settings.LABELLED:
        return chooses_by_test_data(config, name)
    on_test = config["evaluation"].get("split", "test") == "test"
    return (
        on_test and name in _final_metrics(folder) and not re.search(NOT_FROM_THE_TEST_SPLIT, name)
    )


def withdraw_bracket(folder: RunFolder, name: str) -> None:
    """Remove a finished run's error bracket if a search by the metric `name` makes it untrue.

    A job that knew the metric has done so itself. This is for one that had finished before.
    """
    result = folder.read_result()
    if chooses_by_test_data(result.config, name) and not result.dependence:
        result.dependence = Dependence.CHOSEN
        result.metrics = without_bracket(result.metrics, Dependence.CHOSEN)
        with folder.claim():
            folder.write_result(result)


def _final_metrics(folder: RunFolder) -> dict[str, float | None]:
    """Read a run's numeric final metrics by dotted name, the withdrawn ones included."""
    stored = dict(folder.read_result().metrics)
    metrics = flatten(stored.pop("withdrawn", {}) | stored).items()  # a search may still use them
    return {key: value for key, value in metrics if value is None or isinstance(value, int | float)}

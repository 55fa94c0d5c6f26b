"""What every run that `rankwise.load` returns has in common."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rankwise.record.result import Result, data_label

if TYPE_CHECKING:
    from rankwise.data.splits import Splits


class Run:
    """A finished run, as `rankwise.load` returns it: a `GenerativeRun` or a `ClassifierRun`.

    Methods take array-likes and return NumPy arrays, with the data in its own units. Bad input
    raises `rankwise.InputError`, which is a `ValueError`.

    Attributes:
        path: The run's folder.
        config: The settings that the run used, as nested dicts.
        metrics: The final metrics, by their names in `result.json`.
        warnings: A sentence for each reason to doubt the result.

    Example:
        >>> import rankwise
        >>> run = rankwise.load("runs/spirals")
        >>> run.path.name, run.config["model"]["name"]
        ('spirals', 'nn_5_10_2')
        >>> run.metrics["test_samples"] == run.config["data"]["n_test"]
        True
        >>> type(run.warnings)
        <class 'list'>
    """

    _read_data: "Callable[[str | None], Splits]"
    """Reads the run's data again, given any other `data.root`. `rankwise.load` sets it."""

    def __init__(self, result: Result, path: Path, facts: dict[str, Any]) -> None:
        self.path, self.config = path, result.config
        self.metrics, self.warnings = result.metrics, result.warnings
        self._data, self._layout = data_label(result), None
        if stored := facts.get("layout"):  # how a user's file was prepared
            from rankwise.data.files import Layout

            self._layout = Layout.from_plain(stored)

    def __repr__(self) -> str:
        return f"<{self.config['model']['name']} on {self._data}: {self.path}>"

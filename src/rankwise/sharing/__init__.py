"""What may go into a file that is made to be shared: the report, its exports, W&B and TensorBoard.

The rule: of the user's own data, such a file holds no row or image, nothing computed from a single
one, and no row's ID, unless `show_data=true`. A run's folder is the private record, and holds
everything. The rule is applied when that record is read, so it holds for runs of every release.

It lists what may pass, and withholds the rest: `previews` for what a model draws, `text` for notes
and errors, and `SUMMARY_FIGURES` for the PNG files. So a new data source, model or figure shares
nothing until it is listed. `report.runs.RunRow` is how the page and W&B get at all of them.
"""

from rankwise.record.result import Result

PUBLIC_SOURCES = frozenset(
    f"rankwise.data.{name}"
    for name in (
        *("celeba", "cifar10", "mnist"),
        *("grid", "hyperplane", "ring", "s_curve", "swiss_roll", "two_spirals"),
    )
)
"""The `_target_`s of the built-in data sets, which anyone can download or generate."""

SUMMARY_FIGURES = ("eigenvalues", "error_against_epsilon", "distance")
"""The files in `figures/` that show only measurements of a whole split or of the weights."""


def is_own_data(target: str | None, stand_in: bool) -> bool:
    """Whether a `data._target_` gives the user's private data, and not a built-in data set.

    Files that only stand in for a public set (`stand_in`) count as the user's.
    """
    return stand_in or target not in PUBLIC_SOURCES


def withholds_records(result: Result, show_data: bool | None = None) -> bool:
    """Whether a run's real rows and images must stay out of reports and loggers.

    They must if the data is the user's own, unless `show_data` is true. None means the run's own
    setting.
    """
    shown = result.config.get("show_data") if show_data is None else show_data
    return shown is not True and is_own_data(result.config["data"].get("_target_"), result.stand_in)

"""When a run has no bracket on its true error, and how its record says so."""

import re
from enum import StrEnum
from typing import Any

from rankwise.record.identity import Config

BRACKET = ("risk_lower", "risk_upper", "risk_samples", "risk_groups", "risk_lower_samples")
FROM_THE_SPLIT = re.compile(
    r"(adv_|pgd_|certified_)?(test_error|test_loss|gap|loss_gap)"
    r"|(subset_)?(safe|broken|unknown|untried)_samples"
)
"""The metrics that are measured on `evaluation.split`."""
FROM_THE_BRACKET = re.compile(r"risk_(lower|upper)|(adv_)?fresh_(error|loss|gap|loss_gap)")
"""Those that are measured on the bracket's samples, whichever split that is."""


class Dependence(StrEnum):
    """A known reason why the test samples are not independent draws that the network never met.

    `result.json` and `split.npz` store these values.
    """

    SHARED = "shared"
    SEEN = "seen"
    UNKNOWN_PAST = "unknown_past"
    FEW_GROUPS = "few_groups"
    TEST_WITHOUT_IDS = "test_without_ids"
    SERIES = "series"
    CLEANED = "cleaned"
    FIRST_ROWS = "first_rows"
    CHOSEN = "chosen"


WITHIN_TRAINING = (Dependence.SERIES, Dependence.FEW_GROUPS)
"""These make the training samples depend on each other too."""
NEW_TEST_DATA = "Measure it on new data: rankwise evaluate RUN data.test_path=FILE."
REASONS = {
    Dependence.SHARED: "Test samples repeat training samples, or share their IDs, so the test "
    "figures are too good. Remove them, or set data.group=none if those IDs do not matter.",
    Dependence.SEEN: "The network has already been trained on test samples, on copies of them or "
    f"on others with their IDs, so the test figures are too good. {NEW_TEST_DATA}",
    Dependence.UNKNOWN_PAST: "There is no record of which samples the network, or the run that it "
    "started from, was trained on, so they may be among the test samples. Train it anew.",
    Dependence.FEW_GROUPS: "The rows share so few IDs that none can be held out. Name the column "
    "whose rows belong together in data.group, or set data.group=none if they are independent.",
    Dependence.TEST_WITHOUT_IDS: "The training rows are grouped by an ID, and the test file lacks "
    "that column. Add it, or set data.group=none if the rows are independent.",
    Dependence.SERIES: "The windows of one series are not independent of each other. A file of "
    "many series gets a bracket if a column, such as series_id, tells them apart.",
    Dependence.CLEANED: "Repeated, far or incomplete rows were removed before this run's split, so "
    "its test rows are not like new data. A new run keeps them: train it again.",
    Dependence.FIRST_ROWS: "This run took the first samples of its test file, and not a random "
    f"draw. {NEW_TEST_DATA}",
    Dependence.CHOSEN: "A search has chosen among its trials by a test metric. Search by a "
    "validation metric, or test on a new file: rankwise evaluate RUN data.test_path=FILE.",
}


def without_bracket(metrics: dict[str, Any], cause: Dependence) -> dict[str, Any]:
    """Copy `metrics` with the limits on the true error (`BRACKET`) moved under `withdrawn`.

    The reason for `cause` is added as `no_bracket`.
    """
    withdrawn = {name: metrics[name] for name in BRACKET if name in metrics}
    kept = {name: value for name, value in metrics.items() if name not in BRACKET}
    return kept | {"no_bracket": REASONS[cause]} | ({"withdrawn": withdrawn} if withdrawn else {})


def chooses_by_test_data(config: Config, metric: str | None) -> bool:
    """Whether choosing a classifier by `metric` would use up the samples that limit its error.

    That is so if the metric is measured on the test split, or on the bracket's samples. It is False
    for no metric, and for a run that is no classifier's.
    """
    if not metric or "pgd_steps" not in config["evaluation"]:  # only a classifier is attacked
        return False
    on_test = config["evaluation"].get("split", "test") == "test"
    return bool(
        FROM_THE_BRACKET.fullmatch(metric) or (on_test and FROM_THE_SPLIT.fullmatch(metric))
    )

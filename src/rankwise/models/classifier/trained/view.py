"""A network from elsewhere: its errors under each attack, and why a bound does not apply to it."""

from collections.abc import Sequence

from rankwise.models.classifier import robustness
from rankwise.models.classifier.lines import closing_lines, refusal_lines
from rankwise.models.classifier.threats import limits_caption
from rankwise.report.runs import Answer, RunRow, View


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's main table of errors under attack, with the reasons why bounds do not apply."""
    refusals = dict.fromkeys(line for run in runs for line in refusal_lines(run.metrics))
    return Answer(list(refusals), robustness.table(runs, keys))


def conclude(runs: Sequence[RunRow], keys: Sequence[str]) -> list[str]:
    """The closing lines of a sweep: the reasons why bounds do not apply."""
    return [line.strip() for line in answer(runs, keys).lines]


VIEW = View(
    "trained",
    robustness.ERRORS,
    lines=closing_lines,
    answer=answer,
    panels=robustness.error_plots,
    run_panels=robustness.run_panels,
    caption=limits_caption,
    conclude=conclude,
    subject="networks trained elsewhere",
    outwards=robustness.OUTWARDS,
    summarised=False,
)

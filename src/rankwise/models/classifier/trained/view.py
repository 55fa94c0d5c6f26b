"""A network from elsewhere: its errors under each attack, and why a bound does not apply to it."""

from collections.abc import Sequence

from rankwise.models.classifier import robustness
from rankwise.models.classifier.lines import closing_lines, refusal_lines
from rankwise.models.classifier.threats import limits_caption
from rankwise.report.panels import Panel
from rankwise.report.runs import Answer, RunRow, View


def _refusals(runs: Sequence[RunRow]) -> list[str]:
    """The lines that say why bounds do not apply to these networks."""
    return list(dict.fromkeys(line for run in runs for line in refusal_lines(run.metrics)))


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's main table of errors under attack, with the reasons why bounds do not apply."""
    table = robustness.errors_by_attack(runs, keys) or robustness.table(runs, keys)
    return Answer(table=table, footnotes=_refusals(runs))


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The plot of the error against ε, and the table of all errors unless that is the answer."""
    tables = [robustness.table(runs, keys)] if robustness.errors_by_attack(runs, keys) else []
    return [*robustness.error_plots(runs, keys), *tables]


def conclude(runs: Sequence[RunRow], keys: Sequence[str]) -> list[str]:
    """The closing lines of a sweep: why bounds do not apply, and the errors at each ε."""
    errors = robustness.printed_errors(robustness.errors_by_attack(runs, keys))
    return [*map(str.strip, _refusals(runs)), *errors]


VIEW = View(
    "trained",
    robustness.ERRORS,
    lines=closing_lines,
    answer=answer,
    panels=panels,
    run_panels=robustness.run_panels,
    caption=limits_caption,
    conclude=conclude,
    subject="networks trained elsewhere",
    outwards=robustness.OUTWARDS,
    summarised=False,
)

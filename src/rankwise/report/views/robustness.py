"""One classifier under the attacks that `rankwise evaluate` has tried on it."""

from rankwise.report import plots
from rankwise.report.panels import Cell, Panel, Plot, Table
from rankwise.report.runs import RunRow
from rankwise.report.seeds import estimate
from rankwise.report.views.threats import attack_name, caption

ERRORS = {
    "test_error": "Clean error",
    "adv_test_error": "Error under attack",
    "pgd_test_error": "With the PGD check",
    "certified_test_error": "Certified error",
}


def robustness_panels(run: RunRow) -> list[Panel]:
    # Of two evaluations of the same thing, the later one counts.
    latest = {
        (attack_name(each), each.metrics["eval_epsilon"], each.metrics["split"]): each
        for each in run.evaluations()
    }
    if not latest:
        return []
    found = [latest[key] for key in sorted(latest)]
    metrics = [metric for metric in ERRORS if any(metric in each.metrics for each in found)]
    rows: list[list[Cell]] = [
        [attack, f"{size:.4g}", split, *(estimate([each], metric) for metric in metrics)]
        for (attack, size, split), each in zip(sorted(latest), found, strict=True)
    ]
    text = (
        f"{caption(found)} Intervals are 95% Wilson intervals. The PGD check counts a sample as "
        "wrong if either the attack or a separate, restarted PGD breaks it."
    )
    columns = ["Attack", "ε", "Split", *(ERRORS[metric] for metric in metrics)]
    traces = []
    for number, name in enumerate(dict.fromkeys((key[0], key[2]) for key in sorted(latest))):
        own = [latest[key] for key in sorted(latest) if (key[0], key[2]) == name]
        x = [each.metrics["eval_epsilon"] for each in own]
        y = [estimate([each], "adv_test_error") for each in own]
        traces.append(plots.series(", ".join(name), number, x, y))
    y_axis = plots.axis("Error under attack", tickformat=".1~%", rangemode="tozero")
    plot = Plot("Error against ε", plots.figure(traces, plots.axis("ε"), y_axis), caption(found))
    return [Table("Robustness", columns, rows, text), *([plot] if len(found) > 1 else [])]

"""The report's bracket, ranking of measures and medians, on made-up metrics with known answers."""

import csv
import json
import math
from itertools import product

import pytest

from pages import copy_run, page_data, panel, rows
from rankwise.models.classifier import predictors, robustness, view
from rankwise.models.classifier.cnn import view as cnn
from rankwise.report.runs import RunRow
from support import TINY_CLASSIFIER, result


def run(settings, **metrics):
    usual = {"eval_epsilon": settings.get("attack.epsilon", 0), "split": "test", "test_samples": 9}
    usual |= {"adv_gap": 0.0, "adv_test_error": 0.2, "pgd_test_error": 0.2, "risk_samples": 9}
    config = {"attack": {"name": "fgsm", "norm": "inf"}}
    return RunRow("run", "finished", "", {"seed": 0} | settings, usual | metrics, [], config)


def ranking(runs, keys):
    table = predictors.table(runs, keys, "adv_gap")
    return {row[0]: dict(zip(table.columns, row, strict=True)) for row in table.rows}


def test_one_setting_at_a_time_exposes_a_measure_that_only_follows_width():
    runs = [
        run(
            {"width": width, "lr": lr},
            adv_gap=(gap := (10 * width + lr) / 100),
            parameters=width,
            bits=1000 + 10 * width + lr,
            distance_from_init=10.0 * width - lr,
            bound_bartlett=-gap,
            bound_equation_1=1 + 1e-8 * lr,  # constant, but for rounding
            risk_upper=0.1 + gap,
            adv_train_error=0.1,
        )
        for width, lr in product((1, 2, 3), (1, 2))
    ]
    found = ranking(runs, ["width", "lr"])
    figures = ["τ, all runs", "τ, one at a time", "τ, width", "τ, lr"]
    # Of the 15 pairs of runs, 12 differ in width and 3 only in lr.
    expected = {
        "bits": [1, 1, 1, 1],
        "Parameters": [12 / math.sqrt(12 * 15), 0.5, 1, None],
        "Distance from initialisation": [(12 - 3) / 15, 0, 1, -1],
        "Bartlett et al.": [-1, -1, -1, -1],
        "Equation 1": [None] * 4,
        "risk_upper − training error (held out)": [1, 1, 1, 1],
    }
    assert list(found) == list(expected)
    for name, taus in expected.items():
        assert [found[name][column] for column in figures] == pytest.approx(taus)
    counts = ["Runs", "Groups", "Runs in groups", "Groups, width", "Groups, lr"]
    assert [found["bits"][column] for column in counts] == [6, 5, 6, 2, 3]


def test_the_robust_error_counts_what_only_the_verifier_broke():
    runs = [
        run({"model": "net", "attack.epsilon": 0}),
        run({"model": "net", "attack.epsilon": 1}, test_samples=10, broken_samples=5),
    ]
    (row,) = robustness.robust_errors(runs, ["model"]).rows
    assert [cell.value for cell in row[1:]] == [0.2, 0.5]


def test_seeds_are_not_a_setting():
    """Within each width the bound falls as the gap rises. One seed's bound is infinite."""
    bounds = {1: [3.0, 2.0, 1.0], 2: [None, 5.0, 4.0]}
    runs = [
        run({"width": w, "seed": s}, adv_gap=w + s / 10, bound_theorem_4_2_2=bounds[w][s])
        for w, s in product(bounds, range(3))
    ]
    found = ranking(runs, ["width"])["Theorem 4.2.2"]
    assert list(found.values())[1:] == pytest.approx([(9 - 6) / 15, 6, 1, 1, 6])
    assert predictors.table(runs[:3], [], "adv_gap") is None


def test_a_measure_is_judged_on_the_runs_that_have_it_and_whose_gap_varies():
    coded = [
        run({"a": a, "b": b}, adv_gap=gap, risk_upper_train=limit, certified_train_error=error)
        for a, b, gap, limit, error in [
            (0, 0, 0.01, 0.5, 0.4),
            (1, 0, 0.02, 0.3, 0.1),
            (0, 1, 0.03 - 0.02, 0.5, 0.4),  # the same gap as the first
        ]
    ]
    (found,) = ranking([*coded, run({"a": 2, "b": 0})], ["a", "b"]).values()
    assert list(found.values())[1:] == pytest.approx([1, 3, 1, 1, 2, 1, 1, None, 0])


@pytest.mark.parametrize("panels", [view.panels, cnn.panels, robustness.error_plots])
def test_the_band_covers_every_seeds_bracket(panels):
    brackets = {(0, 0): (0.1, 0.3), (0, 1): (0.15, 0.4), (1, 0): (0.3, 0.9), (1, 1): (0.2, 0.5)}
    runs = [
        run({"attack.epsilon": size, "seed": seed}, risk_lower=low, risk_upper=high)
        for (size, seed), (low, high) in brackets.items()
    ]
    plot = panels(runs, ["attack.epsilon"])[0]
    _, band = plot.marks
    assert (band.x, band.low, band.high) == ([0, 1], [0.1, 0.2], [0.4, 0.9])
    assert "no interval for their mean" in plot.caption
    assert "The band is the bracket" in panels(runs[::2], ["attack.epsilon"])[0].caption

    old = [run({"attack.epsilon": size, "seed": 2}) for size in (0, 1)]
    assert "without a bracket" in panels(runs + old, ["attack.epsilon"])[0].caption
    plot = panels(old, ["attack.epsilon"])[0]
    assert len(plot.marks) == 1
    assert "band" not in plot.caption


def test_figure_3b_takes_medians_over_all_other_settings():
    distances = {(1, 1): 5.0, (1, 2): 6.0, (1, 3): 70.0, (2, 1): 4.0, (2, 2): 1.0, (2, 3): 3.0}
    runs = [
        run(
            {"model.width": width, "lr": lr},
            parameters=100 * width,
            distance_from_init=distance,
            parameters_times_distance=100 * width * distance,
        )
        for (width, lr), distance in distances.items()
    ]
    (plot,) = [each for each in cnn.panels(runs, ["model.width", "lr"]) if "3b" in each.title]
    (line,) = plot.marks
    assert (line.x, line.y) == ([100, 200], [6, 3])


def test_the_limits_and_the_ranking_reach_the_page_and_the_exports(cli, train, tmp_path):
    source, folder = train("source", base=TINY_CLASSIFIER), tmp_path / "sweep"
    for k in (1, 2, 3):
        metrics = {"bits": 1000 * k, "risk_upper_train": k / 10, "adv_fresh_gap": k / 100}
        metrics["certified_train_error"] = 0.05
        copy_run(source, folder / str(k), metrics, **{"model.lr": k / 10})
    old = result(folder / "3")
    old["metrics"] = {k: v for k, v in old["metrics"].items() if not k.startswith("risk_")}
    (folder / "3/result.json").write_text(json.dumps(old))
    cli("summarize", folder)
    cli("report", folder, "--tables")

    def read(name):
        return list(csv.DictReader((folder / name).read_text(encoding="utf-8").splitlines()))

    upper = str(result(source)["metrics"]["risk_upper"])
    assert [row["risk_upper_mean"] for row in read("summary.csv")] == [upper, upper, ""]
    assert [row["risk_upper"] for row in read("tables/runs.csv")] == [upper, upper, ""]
    assert [row["risk_upper_train"] for row in read("tables/runs.csv")] == ["0.1", "0.2", ""]
    best = read("tables/which_measure_predicts_the_gap.csv")[0]
    assert (float(best["τ, all runs"]), float(best["τ, one at a time"])) == pytest.approx((1, 1))
    shown = rows(panel(page_data(folder)["reviews"][0]["panels"], "Which measure predicts the gap"))
    assert {row["Measure"]: row["τ, all runs"] for row in shown}["Parameters"] == "–"


def test_every_table_rounds_one_runs_limits_outwards(cli, train, tmp_path):
    source = train("source", "attack=fgsm", base=TINY_CLASSIFIER)
    limits = {"risk_lower": 0.12349, "risk_upper": 0.23451, "risk_upper_train": 0.34561}
    coded = {"bits": 100, "certified_train_error": 0.1}
    for lr in (0.1, 0.2):
        copy_run(source, tmp_path / f"sweep/{lr}", limits | coded, **{"model.lr": lr})
    printed = cli("summarize", "sweep").out
    cli("report", "sweep", "--tables")
    tables = (tmp_path / f"sweep/tables/{name}.tex" for name in ("runs", "errors_and_gaps"))
    for text in (printed, *(path.read_text() for path in tables)):
        assert all(shown in text for shown in ("0.1234", "0.2346", "0.3457"))
    assert "0.23451" in (tmp_path / "sweep/summary.csv").read_text()

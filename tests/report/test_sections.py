"""A folder of several data sets and kinds of model is reviewed one question at a time."""

import csv
import json
import math
import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pages import copy_run, curve_plots, own_text, page_data, rows
from rankwise.estimates import Estimate, metric_range
from rankwise.models import views
from rankwise.models.classifier import view as classifier
from rankwise.report.claims import Claim, verdicts
from rankwise.report.exports import terminal_lines
from rankwise.report.finding import find_runs
from rankwise.report.numbers import with_interval
from rankwise.report.panels import Plot, Table
from rankwise.report.plots import Axis, Series
from rankwise.report.review import filled, reviews
from rankwise.report.runs import RunRow, label
from rankwise.report.sections import sections
from rankwise.report.seeds import estimate, over_seeds
from support import TINY, TINY_CLASSIFIER, overrides, result, without

TITLES = [f"{name}.csv: {kind}" for name in "ab" for kind in ("classifiers", "generative models")]
COUNTS = ("data.n_train", "data.n_validation", "data.n_test")


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Two files, each with classifiers at two ε and two generators, and two unfinished runs."""
    from rankwise.cli.main import main

    home, rng = tmp_path_factory.mktemp("sections"), np.random.default_rng(0)
    for name, n, names in (("a", 200, ["ant", "ape"]), ("b", 150, ["bat", "bee"])):
        frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=names)
        frame.assign(kind=frame[names[0]] > 0).to_csv(home / f"{name}.csv", index=False)
    folder = home / "mixed"
    files = ["data=file", f"data.path={home}/a.csv,{home}/b.csv", "data.label=kind"]
    files += ["hydra.launcher.workers=1", f"out={folder}"]
    attacked = ["attack=fgsm", "attack.epsilon=0,0.3", "evaluation.effort=0"]
    for grid, base in ((attacked, TINY_CLASSIFIER), (["model=lwgan,wae"], TINY)):
        base = without(*COUNTS, "evaluation.fresh_samples", base=base)
        assert main(["train", "-m", *overrides(*files, *grid, base=base)]) == 0
    first, *_, last = sorted(folder.glob("*epsilon*"))
    other = {"model.name": "wide", "model.lr": 9.0, "batch_size": 7, "attack.name": "pgd"}
    other["sweep"] = None
    copy_run(first, folder / "failed", status="failed", error="It diverged.", **other)
    copy_run(last, folder / "killed", status="running", seed=1)
    return folder


def test_each_section_is_what_its_own_finished_runs_alone_would_give(mixed, tmp_path):
    found = reviews(find_runs(mixed, views()))
    assert [each.title for each in found] == TITLES
    for number, together in enumerate(found):
        assert len(together.runs) == 2
        for run in together.runs:
            shutil.copytree(run.path, tmp_path / str(number) / run.name)
        (alone,) = reviews(find_runs(tmp_path / str(number), views()))
        assert (together.notes, together.about) == (alone.notes, alone.about)
        assert together.warnings == alone.warnings
        assert [together.answer.table, *together.panels] == [
            replace(panel, caption=f"Data: {together.data_set}. {panel.caption}".strip())
            for panel in (alone.answer.table, *alone.panels)
        ]
    provisional = ["Provisional" in " ".join(each.answer.lines) for each in found]
    assert provisional == [True, False, True, False]
    real = [next(panel for panel in found[i].panels if panel.title == "Real") for i in (1, 3)]
    assert [each.x.title for each in real] == ["ant", "bat"]


def test_a_network_from_elsewhere_names_its_attack_only_where_that_tells_rows_apart(mixed):
    def columns(attacks, keys):
        copies = [
            replace(
                run,
                settings=run.settings | {"model.weights": f"{i}.pt"},
                config=run.config | {"attack": {"name": name, "norm": "inf"}},
            )
            for i, name in enumerate(attacks)
            for run in runs
        ]
        answer = views()["trained"].answer(copies, [*keys, "attack.epsilon"])
        assert attacks[0].upper() in answer.table.caption
        assert "over the seeds" not in views()["trained"].caption(copies)
        return answer.table.columns[:-2]

    runs = reviews(find_runs(mixed, views()))[0].runs
    assert columns(["pgd"], []) == ["Attack"]
    assert columns(["pgd", "pgd"], ["model.weights"]) == ["model.weights"]
    assert columns(["pgd", "fgsm"], ["model.weights"]) == ["model.weights", "Attack"]


def test_an_interval_of_a_distance_is_written_one_way_and_ends_at_zero():
    assert with_interval({"w1": 0.2, "w1_interval": [0.1, 0.3]}, "w1") == "0.2 [0.1, 0.3]"
    assert Estimate(0.3, (-1.5, 2.1)).clipped("w1_bar_test").interval == (0, 2.1)


def test_sections_keep_their_order_when_a_path_is_spelled_otherwise(mixed, tmp_path):
    for name, path in (("a", "a.csv"), ("b", "/resumed/elsewhere/b.csv")):
        copy_run(next(mixed.glob(f"*{name}.csv*epsilon-0")), tmp_path / name, **{"data.path": path})
    assert [each.title for each in reviews(find_runs(tmp_path, views()))] == ["a.csv", "b.csv"]


def test_a_terminal_gets_its_table_folded_to_its_width(monkeypatch):
    columns, cells = ["key", *"abcd"], [[name, *[1 / 3] * 4] for name in ("one", "two")]
    assert len(terminal_lines(columns, cells)) == 3
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "30")
    lines = terminal_lines(columns, cells)
    assert [line.split() for line in lines[::4]] == [["key", "a", "b"], ["key", "c", "d"]]
    assert lines[1] == lines[5] == "one  0.3333  0.3333"


def test_the_terminal_the_exports_and_wandb_are_divided_too(cli, mixed, tmp_path):
    from rankwise.runs.wandb_views import as_wandb

    parts = cli("summarize", mixed).out.split("== ")[1:]
    assert [part.partition(" ==")[0] for part in parts] == TITLES
    assert [("200 samples" in part, "150 samples" in part) for part in parts] == [
        *[(True, False)] * 2,
        *[(False, True)] * 2,
    ]
    assert not any("batch_size" in part or "null" in part for part in parts)

    cli("report", mixed, "--tables", "-o", tmp_path / "report.html")
    for name in "ab":
        stem = tmp_path / f"tables/robust_error_{name}_csv_classifiers"
        assert f"Data: {name}.csv." in stem.with_suffix(".tex").read_text(encoding="utf-8")
        (row,) = csv.DictReader(stem.with_suffix(".csv").read_text(encoding="utf-8").splitlines())
        metrics = result(next(mixed.glob(f"*{name}.csv*epsilon-0.3")))["metrics"]
        broken = metrics["broken_samples"] / metrics["test_samples"]
        expected = [broken, metrics["risk_lower"], metrics["risk_upper"]]
        assert [float(row[f"ε = 0.3{end}"]) for end in ("", " low", " high")] == expected

    keys = as_wandb(reviews(find_runs(mixed, views())))
    assert {"a_csv_classifiers/robust_error", "b_csv_classifiers/robust_error"} <= keys.keys()
    assert len({key.partition("/")[0] for key in keys}) == 4


def test_no_plot_on_the_page_mixes_the_files_and_all_legend_entries_differ(
    browse, cli, mixed, tmp_path
):
    cli("report", mixed, "-o", tmp_path / "report.html")
    page = browse(tmp_path)
    page.set_viewport_size({"width": 1280, "height": 800})
    for table in page.locator(":is(.answer, #evidence, #runs) .scroll").all():
        assert table.evaluate("box => box.scrollWidth <= box.clientWidth")
    note = page.locator("#runs-table .note", has_text="Killed").bounding_box()
    assert 0 < note["x"] < note["x"] + note["width"] <= 1280
    page.fill("#filter", "a.csv nn_5_10_2 finished")
    caption = page.inner_text("#runs-table figcaption")
    assert (caption.count("Threat model"), caption.count("at ε = 0 or 0.3 in")) == (1, 1)
    page.fill("#filter", "")
    page.click("#choose-shown")
    assert curve_plots(page) == {
        TITLES[0]: ["ε=0", "ε=0.3", "failed (failed)"],
        TITLES[1]: ["lwgan", "wae"],
        TITLES[2]: ["ε=0", "ε=0.3", "killed (killed)"],
        TITLES[3]: ["lwgan", "wae"],
    }
    data = page_data(tmp_path)
    for figure in (p["figure"] for r in data["reviews"] for p in r["panels"] if "figure" in p):
        names = [t["name"] for t in figure["data"] if t.get("name") and t.get("showlegend", True)]
        assert len(set(names)) == len(names)
    assert data["table"]["columns"][:6] == [
        *("run", "status", "data_set", "model", "attack.epsilon", "seed")
    ]


def test_runs_of_two_folders_are_two_curves(browse, cli, mixed, tmp_path):
    source = next(mixed.glob("*epsilon*"))
    for name, seed in (("one/x", 0), ("one/y", 1), ("two/x", 0), ("three/x", 2)):
        copy_run(source, tmp_path / name, seed=seed)
    cli("report", ".")
    assert list(curve_plots(browse(tmp_path)).values()) == [
        ["one: nn_5_10_2 (2 seeds)", "three: nn_5_10_2", "two: nn_5_10_2"]
    ]


def test_a_changed_file_is_named_by_its_version(mixed, tmp_path):
    source = next(mixed.glob("*a.csv*epsilon*"))
    for name, digest, begun in (("edited", "f" * 16, 200), ("first", "0" * 16, 100)):
        run = copy_run(source, tmp_path / name, **{"source.data_path": digest})
        os.utime(run / "config.yaml", (begun, begun))
    found = reviews(find_runs(tmp_path, views()))
    assert [(each.title, each.runs[0].name) for each in found] == [
        ("a.csv (version 1)", "first"),
        ("a.csv (version 2)", "edited"),
    ]


def row(settings, **metrics):
    return RunRow("run", "finished", "lwgan", {"data": "mnist", "seed": 0} | settings, metrics, [])


def test_what_makes_another_data_set():
    settings = [{}, {"data.n_train": 9}, {"data.augment": ["flip"]}, {"data.digit": 1}]
    settings += [{"data": "file", "data.path": path} for path in ("x/t.csv", "y/t.csv", "x/u.csv")]
    found = {each.title: len(each.runs) for each in sections([*map(row, settings)])}
    assert found == {"x/t.csv": 1, "y/t.csv": 1, "u.csv": 1, "mnist": 3, "mnist, digit=1": 1}


def test_a_claim_is_judged_on_each_data_set_unless_it_compares_them():
    runs = [
        row({"data.digit": digit, "k": k, "seed": seed}, y=(10 + seed) * digit + slope * k * noise)
        for digit, slope in ((1, 1), (2, -1))
        for k in (0, 1)
        for seed, noise in enumerate((0.9, 1, 1.1))
    ]
    found = verdicts(Claim("Rises", "rises", "y", key="k"), runs)
    assert [(each.claim, each.verdict) for each in found] == [
        ("Rises (mnist, digit=1)", "supported"),
        ("Rises (mnist, digit=2)", "contradicted"),
    ]
    (across,) = verdicts(Claim("Digits", "rises", "y", key="data.digit"), runs)
    assert (across.claim, across.verdict) == ("Digits", "supported")


def test_keys_with_one_short_name_keep_their_long_ones():
    settings = {"model.lr": 1, "optimizer.lr": 2, "attack.steps": 3, "attack.epsilon": 8 / 255}
    run = replace(row(settings), config={"steps": None})
    assert label(run, [*settings, "loss.beta"]) == (
        "model.lr=1, optimizer.lr=2, attack.steps=3, ε=8/255"
    )


def test_a_setting_with_only_epsilon_0_finished_has_a_figure_only_there(mixed):
    clean, attacked = reviews(find_runs(mixed, views()))[0].runs
    early = replace(clean, settings=clean.settings | {"model": "other"})
    table = classifier.answer([clean, attacked, early], ["model", "attack.epsilon"]).table
    assert table.columns == ["model", "ε = 0", "ε = 0.3"]
    assert table.rows[1] == ["other", table.rows[0][1], None]
    assert "A dash stands where no run has finished." in table.caption


def test_empty_panels_and_columns_are_left_out():
    def plot(*marks):
        return Plot("", marks, Axis("x"), Axis("y"))

    guide, drawn = Series("", 0, [0], [1], "level"), Series("", 0, [0], [0.0])
    empty = [plot(), plot(guide, Series("", 0, [0, 1], [None, math.inf])), Table("", ["a"], [])]
    full = [plot(guide, drawn), Table("", ["a", "b"], [[0, None]])]
    assert filled([*empty, *full]) == [full[0], Table("", ["a"], [[0]])]


def test_no_interval_leaves_a_metrics_range(mixed):
    signed = {"loss_gap", "adv_loss_gap", "generalization_gap", "w1_bar_train", "w1_bar_test"}
    for run in (each for review in reviews(find_runs(mixed, views())) for each in review.runs):
        numbers = {k for k, v in run.metrics.items() if type(v) in (int, float)}
        assert {name for name in numbers if metric_range(name) == (-math.inf, math.inf)} <= signed

    distances = ["w1", "fid", "kid", "mmd_codes", "distance_from_init", "bound_bartlett"]
    for name in (*distances, "reconstruction_error", "test_loss"):
        seeds = [row({}, **{name: value}) for value in (0.1, 0.9)]
        low, high = over_seeds(seeds, name).interval
        assert (low, high > 1) == (0, True)
        stored = {name: 0.1, f"{name}_interval": [-0.2, 0.4]}
        assert estimate([row({}, **stored)], name).interval == (0, 0.4)
        assert with_interval(stored, name) == "0.1 [0, 0.4]"
    assert Estimate(0.9, (0.6, 1.2)).as_metrics("near_copies")["near_copies_interval"] == [0.6, 1]
    assert Estimate(0.1, (-0.2, 0.4)).clipped("adv_gap").interval == (-0.2, 0.4)
    assert Estimate(-0.1, (-0.3, 0.1)).clipped("mmd_codes").interval == (-0.3, 0.1)


def test_the_dimension_map_names_classes_and_only_with_show_data_the_ids(cli, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(403, 3)) * np.where(np.arange(403)[:, None] < 200, [1, 0, 0], [1, 1, 0])
    x[200:] += [3, 0, 1]
    kinds = ["wire"] * 200 + ["sheet"] * 200 + ["secret"] * 3
    frame = pd.DataFrame(x, columns=[*"xyz"]).assign(kind=kinds)
    frame.insert(0, "id", [f"zqx{i}" for i in range(403)])
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "parts.csv", index=False)
    options = ["data.label=kind", "model.generate=false", "logger=none"]
    cli("dimension", "parts.csv", *options, "out=both/0")
    folder = tmp_path / "both"
    copy_run(folder / "0", folder / "1", {"dimension_range": [1, 7]}, seed=1)

    cli("report", folder)
    assert "(range 1 to 7), in 2 of 2 seeds" in own_text(folder)
    data = page_data(folder)
    assert "zqx" not in json.dumps(data)
    assert "secret" not in json.dumps(data)
    assert "Latent coordinates" not in rows(data["reviews"][0]["panels"][-1])[0]
    legend = ["dimension 1 (wire)", "dimension 2 (sheet)"]
    assert [trace["name"] for trace in data["runs"][0]["panels"][0]["figure"]["data"]] == legend

    run = find_runs(folder, views(), show_data=True).runs[0]
    marks = run.view.run_panels(run, run.preview())[0].marks
    assert [mark.name for mark in marks] == legend
    local = pd.read_csv(folder / "0/local_dimension.csv")
    assert [sorted(mark.notes) for mark in marks] == [
        sorted(f"id {each.id}, class {each.label}" for each in own.itertuples())
        for _, own in local.groupby("dimension")
    ]

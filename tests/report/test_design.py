"""A page and a summary say what was planned, what differs and what counts, in a real browser.

The runs are edited copies of those that the first release stored.
"""

import csv
import io
import json
import shlex
import shutil

import pytest

from pages import column, copy_run, curves, exported, page_data
from rankwise.sweep import launch
from support import ROOT, TINY, TINY_CLASSIFIER, overrides, result


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(ROOT / "tests/released/format_1/runs.zip", folder)
    return folder


def attacked(stored, target, epsilon, error, **changes):
    metrics = {"eval_epsilon": epsilon, "adv_test_error": error, "pgd_test_error": error}
    changes |= {"attack.epsilon": epsilon, "command": []}
    run = copy_run(stored / "classifier", target, metrics, **changes)
    (run / "preview.json").unlink()
    return run


def table_in(page, scope):
    return list(csv.DictReader(io.StringIO(exported(page, scope, "CSV"))))


def test_what_differs_is_named_and_a_copy_is_no_seed(browse, cli, stored, tmp_path):
    folder = tmp_path / "two"
    attacked(stored, folder / "a", 0.0, 0.05, **{"model.name": "plain", "model.hidden": [3]})
    attacked(stored, folder / "b0", 8 / 255, 0.15)
    attacked(stored, folder / "b1", 8 / 255, 0.25, seed=1)
    shutil.copytree(folder / "b1", folder / "b1 copy")
    assert "b1 copy (repeat)" in cli("summarize", folder).out
    summary = next(csv.DictReader((folder / "summary.csv").read_text().splitlines()))
    assert list(summary.items())[:4] == [
        ("model", "nn_5_10_2"),
        ("attack.epsilon", "0.03137254902"),
        ("count", "2"),
        ("unfinished", "0"),
    ]
    cli("report", folder)
    page = browse(folder)
    cells = page.locator(".answer tbody tr").first.locator("td").all_text_contents()
    assert cells[:3] == ["nn_5_10_2", "8/255", "2"]
    assert cells[4] == "0.2000 [0.0000, 0.8353]"
    assert "0.0313" not in page.locator("main").inner_text()
    bars = page.evaluate("DATA.reviews[0].panels[0].figure.data[0]")
    assert bars["y"][0] - bars["error_y"]["arrayminus"][0] == pytest.approx(0)
    assert column(page, 3) == ["finished"] * 3 + ["repeat"]
    assert "nn_5_10_2, ε=8/255 (2 seeds)" in [trace.get("name") for trace in curves(page)]

    everything = ["a", "b0", "b1", "b1 copy"]
    for text, names in {
        "evaluation.seed=0": everything,
        "attack.steps = 2, lr=0.02": everything,
        "data=two_spirals spectral_norm=True": everything,
        "adv_test_error < 0.2": ["a", "b0"],
        "adv_test_error<20%": ["a", "b0"],
        "adv_test_error >= 25 %": ["b1", "b1 copy"],
        "epsilon<8/255": ["a"],
        "epsilon == 8/255 seed != 1": ["b0"],
        "model.hidden=[5, 10, 2] 'b1 copy'": ["b1 copy"],
    }.items():
        page.fill("#filter", text)
        assert column(page, 2) == names, text
        assert page.locator("#filter-fault").is_hidden()
    for text in (
        "<20%",
        "sede=0",
        "seed<",
        "seed<few",
        "seed<0,2",
        "model>3",
        "0<seed<2",
        "seed=>1",
    ):
        page.fill("#filter", text)
        assert "not understood" in page.locator("#filter-fault").inner_text(), text
        assert page.locator("#filter-fault").is_visible()

    page.fill("#filter", "b0")
    page.select_option("#opened", label="a")
    page.goto("about:blank")
    page.go_back()
    assert len(column(page, 2)) == (1 if page.input_value("#filter") else 4)
    for back_within_the_page in (False, True):
        if back_within_the_page:
            page.click("nav a[href='#run']")
            page.select_option("#opened", label="a")
            page.go_back()
        page.wait_for_timeout(100)
        named = page.locator("#opened option:checked").text_content()
        assert ("plain" in page.locator("#run-details .about").text_content()) == (named == "a")


def test_files_are_named_and_the_command_works_anywhere(browse, cli, stored, tmp_path):
    shutil.copytree(stored / "inputs", tmp_path / "inputs")
    other = {"data.path": "other.csv", "source.data_path": "0" * 16, "steps": 1500}
    for name, changes in {"both/a": {}, "both/b": other, "one/a": {}}.items():
        (copy_run(stored / "nested", tmp_path / name, **changes) / "preview.json").unlink()
    copy_run(tmp_path / "one/a", tmp_path / "one/b", **{"data.path": "./inputs/table.csv"})
    cli("report", ".", "--tables")
    page = browse(tmp_path)
    other, table, one = page.locator(".answer").all_inner_texts()
    assert other.startswith("both: other.csv")
    assert table.startswith("both: table.csv")
    for part in ("inputs/table.csv", "lwgan_nested", "The range is the dimensions that"):
        assert part in one
    assert f"repeat={tmp_path}/" in page.locator("#command").text_content()
    names = {path.stem for path in (tmp_path / "tables").iterdir()}
    assert {"cross_check_both_other_csv", "cross_check_one", "runs"} <= names


def test_a_command_finds_its_file_after_the_run_has_moved(cli, stored, tmp_path, monkeypatch):
    shutil.copy(stored / "inputs/table.csv", tmp_path / "my table.csv")
    data = ["data=file", "data.path='my table.csv'", "data.label=kind", "model=nn_5_10_2"]
    quick = [*data, "steps=1", *TINY_CLASSIFIER[-4:]]
    elsewhere = stored / "elsewhere"
    cli("train", *quick, f"out={elsewhere}")
    monkeypatch.chdir(elsewhere)
    cli("report", ".")
    cli(
        *shlex.split(page_data(elsewhere)["runs"][0]["commands"][0]["text"])[1:],
        f"out={tmp_path / 'again'}",
    )
    assert result(tmp_path / "again")["metrics"] == result(elsewhere)["metrics"]


def test_the_same_settings_on_other_data_are_not_repeats(cli, stored, tmp_path):
    for digest in "ab":
        attacked(stored, tmp_path / digest, 0.1, 0.2, data_digest=digest)
    printed = cli("summarize", ".").out
    titles = [line for line in printed.splitlines() if line.startswith("==")]
    assert titles == [f"== two_spirals, version={number} ==" for number in (1, 2)]
    assert "repeat" not in printed


def test_a_sweep_killed_in_job_4_of_6_says_so(browse, cli, stored, tmp_path, monkeypatch):
    def three_jobs_and_a_bit(jobs, options):
        for job, status in zip(jobs, ["finished"] * 3 + ["running"], strict=False):
            config = json.loads((folder / "planned_jobs.json").read_text())["jobs"]
            changes = {"config": config[job.folder.path.name], "status": status}
            (copy_run(stored / "lwgan", job.folder.path, **changes) / "preview.json").unlink()
        raise SystemExit(137)

    folder = tmp_path / "sweep"
    monkeypatch.setattr(launch, "run_locally", three_jobs_and_a_bit)
    grid = overrides("model.lambda3=0,0.01,0.1", "seed=0,1", "out=sweep", base=TINY)
    cli("train", "-m", *grid, expect=137)
    shortfall = "3 of 6 runs did not finish (1 killed, 2 not started)"
    printed = cli("summarize", folder).out
    assert f"Provisional: {shortfall}" in printed
    assert "lambda3-0.1_seed-1 (not started)" in printed
    summary = [row[:3] for row in csv.reader((folder / "summary.csv").read_text().splitlines())]
    assert summary[1:] == [["0", "2", "0"], ["0.01", "1", "1"], ["0.1", "0", "2"]]
    assert len(json.loads((folder / "selection.json").read_text())["unfinished"]) == 3

    copy_run(stored / "lwgan", folder / "x/failed", status="failed", error="It diverged. " * 9)
    cli("report", folder)
    page = browse(folder)
    assert page.locator(".headline").first.text_content() == f"Provisional: {shortfall}"
    assert column(page, 3)[3:6] == ["killed", "not started", "not started"]
    first, second, killed, _ = (trace["name"] for trace in curves(page) if "fill" not in trace)
    assert ("2 seeds" in first, "seeds" in second) == (True, False)
    assert killed == "lambda3-0.01_seed-1 (killed)"
    page.set_viewport_size({"width": 900, "height": 700})
    assert "It diverged" in page.locator("#unfinished").inner_text()
    note = page.locator("#runs-table .note", has_text="It diverged").bounding_box()
    assert 0 < note["x"] < note["x"] + note["width"] <= 900


def test_published_values_sort_and_export_as_numbers(browse, cli, stored, tmp_path):
    for size, gap in [(0.0, -0.123456789), (0.1, 0.0212345678), (0.5, -0.0312345678)]:
        run = attacked(stored, tmp_path / f"e{size}", size, 0.3)
        record = result(run)
        record["metrics"] |= {"adv_gap": gap, "adv_fresh_gap": gap}
        (run / "result.json").write_text(json.dumps(record))
    released = {"experiment": "table_4_1", "overrides": [], "table": [["published"], ["0.1"]]}
    (tmp_path / "reproduction.json").write_text(
        json.dumps({"format": 1, "verdicts": [], **released})
    )
    cli("report", ".")
    page = browse(tmp_path)
    assert page.locator(".answer th").last.text_content() == "ε = 0.5"
    scope = "figure:has(h3:text('Published beside measured'))"
    page.locator(scope).get_by_role("button", name="adv_gap", exact=True).click()
    gaps = [float(row["adv_gap"]) for row in table_in(page, scope)]
    assert gaps == [-0.123456789, -0.0312345678, 0.0212345678]


def test_foreign_files_stay_and_ours_are_refreshed(cli, stored, tmp_path):
    names = ["summary.csv", "report.html", "selection.json", "reproduction.json"]
    names += ["planned_jobs.json", "tables/runs.csv", "tables/runs.tex", "metrics.csv"]
    folder = tmp_path / "mine"
    (folder / "tables").mkdir(parents=True)
    for name in names:
        (folder / name).write_text('{"format": 1, "count": 2}')
    grid = ["data=s_curve", "model.lambda3=0,1", "seed=0", "steps=2", "hydra.launcher.workers=1"]
    grid.append("model.latent_dim=3")
    printed = cli("reproduce", "toy_dimensions", *overrides(*grid), "out=mine").out
    assert "Summary: mine/summary.rankwise.csv" in printed
    assert "Report: mine/report.rankwise.html" in printed
    cli("report", "mine", "--tables")
    files = set(folder.glob("*.*")) | set(folder.glob("tables/runs*"))
    assert len(files) == 2 * len(names) - 1

    copy_run(folder / "lambda3-0", folder / "added-later", seed=7)
    cli("summarize", "mine")
    cli("report", "mine", "--tables")
    assert set(folder.glob("*.*")) | set(folder.glob("tables/runs*")) == files
    assert "\n0,2,0," in (folder / "summary.rankwise.csv").read_text()
    for name in ("report.rankwise.html", "tables/runs.rankwise.csv", "tables/runs.rankwise.tex"):
        assert "added-later" in (folder / name).read_text(encoding="utf-8")
    assert {(folder / name).read_text() for name in names} == {'{"format": 1, "count": 2}'}

    released = shutil.copytree(stored / "sweep", tmp_path / "released")
    assert "released/summary.csv" in cli("summarize", released).out

"""What report.html holds. test_browser.py drives it."""

import csv
import io
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plotly.graph_objects import Figure
from scipy import stats

from pages import copy_run, own_text, page_data, panel, rows
from rankwise.estimates import Estimate
from rankwise.models import FAMILIES
from rankwise.models.generative.lwgan.view import SMALLEST_SHOWN
from rankwise.record.folder import RunFolder
from rankwise.report.exports import as_text, to_csv
from rankwise.report.latex import latex_text
from rankwise.report.panels import Table
from rankwise.report.runs import Answer, View
from support import TINY_CLASSIFIER, overrides, result


def assert_valid_plots(data):
    groups = [each["panels"] for each in (*data["reviews"], *data["runs"])]
    figures = [each["figure"] for group in groups for each in group if "figure" in each]
    assert figures
    for figure in figures:
        Figure(figure)


def test_a_lambda3_sweep_ends_in_a_page_that_starts_with_its_answer(sweep):
    folder = sweep("sweep", "model.lambda3=0,0.1", "seed=0,1")
    (chosen,) = json.loads((folder / "selection.json").read_text())["selections"]
    text, data = own_text(folder), page_data(folder)
    answer = f"Selected λ3 = {chosen['lambda3']:g}: dimension {chosen['intrinsic_dimension']}"
    assert text.index(answer) < text.index("The fit is too poor") < text.index('id="runs"')
    assert data["table"]["columns"][:4] == ["run", "status", "model.lambda3", "seed"]
    panels = data["reviews"][0]["panels"]
    spectra = [result(folder / f"lambda3-0_seed-{s}")["metrics"]["eigenvalues"] for s in (0, 1)]
    drawn = panel(panels, "Spectrum of AAᵀ")["figure"]["data"][0]["y"]
    assert drawn == pytest.approx(np.mean(spectra, axis=0).clip(SMALLEST_SHOWN), rel=1e-5)
    clouds = data["runs"][0]["panels"]
    assert [each["title"] for each in clouds] == ["Real", "Generated", "Reconstructed"]
    assert clouds[0]["figure"]["data"][0]["type"] == "scatter3d"
    assert_valid_plots(data)


def test_a_reproduction_shows_gaps_bounds_boundaries_and_verdicts(cli, tmp_path):
    grid = ["attack.epsilon=0.0,0.5", "seed=0,1", "model.spectral_norm=true", "out=table"]
    options = ["hydra.launcher.workers=1", "epochs=1"]
    cli("reproduce", "table_4_1", *overrides(*grid, *options, base=TINY_CLASSIFIER))
    folder = tmp_path / "table"
    data = page_data(folder)
    (review,) = data["reviews"]
    gaps = [result(run)["metrics"]["adv_fresh_gap"] for run in folder.glob("*-0.5_seed-*")]
    margin = stats.t.ppf(0.975, 1) * stats.sem(gaps)
    shown = "{:.4f} [{:.4f}, {:.4f}]".format(*(np.mean(gaps) + np.array([0, -margin, margin])))
    assert rows(panel(review["panels"], "Gap on fresh samples"))[0]["ε = 0.5"] == shown.replace(
        "-", "−"
    )
    caption = review["answer"]["tex"]["head"]
    for part in (r"FGSM in $\ell_\infty$", "120 train, 100 test, 500 fresh", "mean over 2 seeds"):
        assert part in caption
    published = rows(panel(review["panels"], "Published beside measured"))
    assert [row["published"] for row in published] == ["0.0012", "0.0128"]
    assert len(rows(panel(review["panels"], "Bounds beside measured gaps"))) == 2
    assert "not resolved</span> Spectral normalisation reduces" in own_text(folder)
    assert panel(data["runs"][0]["panels"], "Decision boundary")
    assert_valid_plots(data)


def test_the_stored_boundary_is_the_networks(train):
    import rankwise

    run = train("run", base=TINY_CLASSIFIER)
    stored = json.loads((run / "preview.json").read_text())["boundary"]
    leads = np.array(stored["margins"][1])
    xs, ys = (np.linspace(*ends, len(leads)) for ends in stored["limits"])
    predicted = rankwise.load(run).predict(np.dstack(np.meshgrid(xs, ys)).reshape(-1, 2))
    decided = leads.ravel() != 0
    assert set(predicted) == {0, 1}
    assert ((leads.ravel() > 0) == predicted)[decided].all()


def test_damaged_and_unfinished_runs_are_listed_and_spoil_nothing(cli, train, tmp_path):
    source, folder = train("source"), tmp_path / "many"
    for seed in range(4):
        copy_run(source, folder / f"sweep/good{seed}", seed=seed)
    (folder / "sweep/good1/metrics.csv").write_bytes(b"step,loss\n4,\xff\x00")
    (folder / "sweep/good2/preview.json").write_text('{"points": {"Real": [[1], "x"]}}')
    (folder / "sweep/good3/preview.json").unlink()
    copy_run(source, folder / "sweep/failed", status="failed", error="The term `mmd` became nan.")
    copy_run(source, folder / "sweep/going", status="running", step=8, planned_steps=20, seed=9)
    copy_run(source, folder / "sweep/hollow", metrics={"eigenvalues": None})
    copy_run(source, folder / "sweep/newer", format=99)
    (copy_run(source, folder / "cut") / "result.json").write_text('{"format": 1, "sta')
    (copy_run(source, folder / "half") / "result.json").unlink()
    (folder / "loop").symlink_to(folder)
    with RunFolder(folder / "sweep/going").claim():
        cli("report", folder)
    data = page_data(folder)
    notes = {row["run"]: (row["status"], row["note"]) for row in rows(data["table"])}
    assert len(notes) == 10
    for name, status, reason in [
        ("sweep/failed", "failed", "`mmd` became nan"),
        ("sweep/going", "running", "at step 12 of 20"),
        ("sweep/hollow", "unreadable", "incomplete"),
        ("sweep/newer", "unreadable", "format 99"),
        ("cut", "unreadable", "cannot be read"),
        ("half", "unreadable", "half-written"),
    ]:
        assert notes[name][0] == status
        assert reason in notes[name][1]
    assert "in 4 of 4 seeds" in own_text(folder)
    assert "6 of 10 runs have not finished yet" in own_text(folder)
    runs = {run["name"]: run for run in data["runs"]}
    assert runs["sweep/going"]["curves"]["step"] == [4, 8, 12]
    assert "metrics.csv is damaged" in runs["sweep/good1"]["notes"][-1]
    assert "preview.json" in runs["sweep/good2"]["notes"][-1]
    assert "does not exist" in cli("report", "nowhere", expect=2).err
    (tmp_path / "empty").mkdir()
    assert "holds no runs" in cli("report", "empty", expect=2).err


def test_settings_that_were_changed_together_both_appear(cli, train, tmp_path):
    source = train("source")
    copy_run(source, tmp_path / "two/a")
    copy_run(source, tmp_path / "two/b", **{"model.lambda3": 1.0, "model.lr": 0.5})
    cli("report", "two")
    assert page_data(tmp_path / "two")["table"]["columns"][2:5] == [
        "model.lambda3",
        "model.lr",
        "intrinsic_dimension",
    ]


def test_a_new_family_brings_its_own_panels(cli, train, tmp_path, monkeypatch):
    table = Table("Theirs", ["n"], [[7]])
    view = View("theirs", answer=lambda *_: Answer(["Seven"]), panels=lambda *_: [table])
    monkeypatch.setitem(FAMILIES, "theirs", SimpleNamespace(view=view))
    source = train("source")
    for seed in (0, 1):
        copy_run(source, tmp_path / f"new/{seed}", seed=seed, **{"model.family": "theirs"})
    cli("report", "new", "--tables")
    assert "Seven" in own_text(tmp_path / "new")
    assert (tmp_path / "new/tables/theirs.csv").read_text().split() == ["n", "7"]


def test_a_report_imports_no_torch(train):
    script = "import sys; from rankwise.cli.main import main; main(); print('torch' in sys.modules)"
    command = [sys.executable, "-c", script, "report", train("run")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.split()[::2] == ["Report:", "False"]


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00")))
def test_any_text_survives_the_csv_and_is_no_formula(text):
    written = str(to_csv(Table("", ["name", "n"], [[text, 1], [f"={text}", 2]])))
    _, (first, _), (second, _) = csv.reader(io.StringIO(written, newline=""))
    assert first in (text, f"'{text}")
    assert not first.startswith(("=", "+", "@"))
    assert second == f"'={text}"


def test_latex_specials_are_escaped():
    assert latex_text(r"\input{x} 5% a_b & #1 $ ~^") == (
        r"\textbackslash{}input\{x\} 5\% a\_b \& \#1 \$ \textasciitilde{}\textasciicircum{}"
    )
    assert latex_text("λ₃ ± 1") == r"$\lambda{}_3$ $\pm$ 1"


def test_latex_leaves_pdflatex_no_character_that_it_lacks():
    assert latex_text("ΔT in \u2126, µm², é") == r"$\Delta$T in $\Omega$, $\mu$m$^2$, é"
    assert latex_text("Ж") == r"\ifdefined\Umathchar Ж\else(U+0416)\fi{}"
    every = latex_text("".join(map(chr, range(0x100, 0x2000))))
    assert max(re.sub(r"\\Umathchar .\\else", "", every)) <= "ÿ"


def test_an_uneven_interval_is_not_shown_as_an_even_one():
    assert as_text(Estimate(0.5, (0.4, 0.6))) == "0.5000 [0.4000, 0.6000]"
    assert as_text(Estimate(0.0, (0.0, 0.0038))) == "0.0000 [0.0000, 0.0038]"

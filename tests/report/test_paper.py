"""Plots as PDF files, and tables as LaTeX, for a two-column paper."""

import io
import math
import re
import shutil
import subprocess
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context, style
from plotly.graph_objects import Figure

from pages import copy_run
from rankwise.estimates import Estimate, mean_estimate
from rankwise.report import figures
from rankwise.report.exports import as_text, distinct_names
from rankwise.report.interactive import plotly_figure
from rankwise.report.latex import to_latex
from rankwise.report.panels import Bracketed, Plot, Table
from rankwise.report.plots import Axis, Band, Series, log_axis, named_axis
from support import TINY_CLASSIFIER

MARKUP = r"_доход $\frac{a$ <b>5%</b>"


def curves(names):
    y = [Estimate(0.2, (0.1, 0.3)), Estimate(0.4, (0.3, 0.6))]
    marks = [Series(name, k, [0, 1], y) for k, name in enumerate(names)]
    marks += [Band("what the band is", k, [0, 1], [0, 0.2], [0.5, 0.7]) for k in range(len(names))]
    return Plot("Title", marks, Axis(MARKUP), Axis("y", percent=True))


def drawn(plot):
    with style.context(["default", figures.STYLE]):
        figure = figures.draw([[plot]])
        figure.draw_without_rendering()
    return figure


@pytest.mark.parametrize("count", [1, 40])
def test_a_legend_is_whole_and_both_renderers_give_the_same(count):
    names = [MARKUP, "a long name " * 12 + "ends"][:count] + [f"{k}" for k in range(count - 2)]
    plot, expected = curves(names), [*names, "what the band is", "95% interval"]
    figure = drawn(plot)
    (legend,), (axes,) = figure.legends, figure.axes
    assert [" ".join(text.get_text().split()) for text in legend.get_texts()] == expected
    box = legend.get_window_extent()
    assert figure.get_figwidth() == 3.25
    assert all(figure.bbox.contains(*corner) for corner in box.corners())
    assert box.y1 <= axes.get_tightbbox().y0
    assert axes.bbox.height / figure.dpi > 1.4
    shown = [trace.name for trace in Figure(plotly_figure(plot)).data if trace.showlegend]
    assert shown == [name.replace("<", "&lt;").replace(">", "&gt;") for name in expected]


@pytest.mark.filterwarnings("error")
def test_a_pdf_embeds_truetype_whatever_the_users_settings_and_letters():
    file = io.BytesIO()
    with rc_context({"text.usetex": True, "pdf.fonttype": 3, "savefig.bbox": "tight"}):
        figures.write_pdf(file, curves([MARKUP, "年龄 \x07"]))
    content = file.getvalue()
    assert re.search(rb"/MediaBox \[ 0 0 234 ", content)
    assert b"/FontFile2" in content
    assert b"/Type3" not in content


@pytest.mark.parametrize(
    ("x", "places", "labelled"),
    [
        (named_axis("x", [f"class number {k}" for k in range(30)]), range(30), 30),
        (Axis("x", ticks={v: f"{v:g}" for v in (0, 0.001, 0.002, 0.5, 1)}), [0, 1], 3),
        (log_axis("x", [3e-7, 1e250, math.inf]), [3e-7, 1e250], 6),
        (log_axis("x", [31, 34]), [31, 34], 2),
    ],
)
def test_the_texts_of_ticks_do_not_overlap(x, places, labelled):
    (axes,) = drawn(Plot("", [Series("", 0, places, [1] * len(places))], x, Axis("y"))).axes
    boxes = [text.get_window_extent() for text in axes.get_xticklabels() if text.get_text()]
    assert len(boxes) == labelled
    assert all(left.x1 <= right.x0 + 1 for left, right in pairwise(boxes))


def test_a_narrow_logarithmic_axis_has_round_ticks():
    assert list(log_axis("x", [13.8, 47.2]).ticks.values()) == ["15", "20", "30", "40"]


def test_a_legend_fills_each_column_before_the_next():
    marks = [Series(f"λ₃=0.0{k}", k, [0], [k]) for k in range(5)]
    (legend,) = drawn(Plot("", marks, Axis("x"), Axis("y"))).legends
    lefts = Counter(round(text.get_window_extent().x0) for text in legend.get_texts())
    assert list(lefts.values()) == [2, 2, 1]


def test_seeds_that_differ_only_by_rounding_get_no_interval():
    assert as_text(mean_estimate([0.011, 0.3 - 0.289])) == "0.0110"


def test_missing_and_infinite_values_leave_gaps():
    y = [None, Estimate(math.inf, None), Estimate(2, (1, 3))]
    marks = [Series("some", 0, [1, 2, 3], y), Series("none", 1, [], [])]
    (axes,) = drawn(Plot("", marks, Axis("x"), Axis("y", from_zero=True))).axes
    assert axes.get_ylim() == pytest.approx((0, 3.15))


@given(st.floats(0, 1), st.floats(0, 1))
def test_proved_limits_are_rounded_outwards_and_no_further(low, high):
    ends = re.fullmatch(r"50.0% \[(.*), (.*)\]", as_text(Bracketed(0.5, (low, high)))).groups()
    shown_low, shown_high = (float(f"{end}e-2") for end in ends)
    assert low - 0.00101 < shown_low <= low
    assert high <= shown_high < high + 0.00101


def test_titles_that_differ_only_beyond_ascii_get_different_files():
    titles = ["Marginal of 年", "Marginal of 龄", "Größe", "GRÖSSE", "?", "W₁ against ε"]
    assert distinct_names(titles) == [
        *("marginal_of_5e74", "marginal_of_9f84", "grosse", "grosse_2"),
        *("untitled", "w1_against_epsilon"),
    ]


def robust_table(models, sizes):
    rows = [
        [f"model_{i}", *(Bracketed(i / 100, (j / 100, 0.9)) for j in range(sizes))]
        for i in range(models)
    ]
    return Table("Robust error", ["Model", *(f"ε = {j}/255" for j in range(sizes))], rows, MARKUP)


@pytest.mark.parametrize(
    ("models", "sizes", "kind", "blocks", "pages"),
    [
        (3, 2, "table", 1, 1),
        (3, 6, "table*", 1, 1),
        (3, 11, "table*", 2, 1),
        (50, 11, "table*", 2, 3),
    ],
)
def test_a_table_is_folded_and_continued_and_loses_no_cell(models, sizes, kind, blocks, pages):
    table = robust_table(models, sizes)
    text = str(to_latex(table))
    assert text.count(f"\\begin{{{kind}}}") == pages
    assert text.count("\\toprule") == blocks * pages
    assert text.count("model\\_2 &") == blocks
    assert len(re.findall(r"\\% \{\[\}", text)) == models * sizes


@pytest.fixture
def folder(train, tmp_path):
    source = train("source", "attack=fgsm", base=TINY_CLASSIFIER)
    for size in (0.1, 0.2):
        changes = {"attack.epsilon": size}
        copy_run(source, tmp_path / f"sweep/{size}", {"eval_epsilon": size}, **changes)
    return tmp_path / "sweep"


def test_figures_are_written_with_captions_and_spare_a_foreign_file(cli, folder):
    (folder / "figures").mkdir()
    (folder / "figures/training_curves.pdf").write_text("mine")
    (folder / "0.2/preview.json").write_text("{")
    assert f"Figures: {folder / 'figures'}" in cli("report", folder, "--figures").out
    listed = re.findall(r"\{(figures/.*)\}", (folder / "figures/captions.tex").read_text())
    assert {f"figures/{path.name}" for path in folder.glob("figures/*.pdf")} - set(listed) == {
        "figures/training_curves.pdf"
    }
    assert (folder / "figures/training_curves.pdf").read_text() == "mine"
    for name in ("adversarial_test_error_against_epsilon", "decision_boundary_epsilon_0_1"):
        assert figures.is_pdf_export(folder / f"figures/{name}.pdf")


def test_a_lone_runs_plot_is_written_once(cli, tmp_path, monkeypatch):
    np.save("sheet.npy", np.random.default_rng(0).random((100, 2)))
    cli("dimension", "sheet.npy", "model.generate=false", "figures=false", "out=run")
    monkeypatch.setattr("rankwise.report.paper.write_pdf", lambda *_: None)
    cli("report", "run", "--figures")
    assert len(list(tmp_path.glob("run/figures/local_dimension*.pdf"))) == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_exports_fit_a_two_column_paper_unedited(cli, folder):
    cli("report", folder, "--figures", "--tables")
    (folder / "tables/long.tex").write_text(str(to_latex(robust_table(70, 11))))
    inputs = "".join(f"\\input{{{path}}}" for path in folder.glob("*/*.tex"))
    (folder / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[margin=1in]{geometry}"
        rf"\usepackage{{booktabs,graphicx}}\begin{{document}}Text.{inputs}\end{{document}}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.search("Overfull|too large", done.stdout)

"""report.html in headless Chromium."""

import csv
import io
import re
from itertools import product
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from pages import column, copy_run, curves, exported
from support import TINY_CLASSIFIER

HOSTILE = "=1+1 <script>window.ran=1</script><a href=\"x\">'q'</a> 5% $a_b$ & \\input{x}"


def test_sorting_filtering_choosing_and_exporting(browse, cli, train, tmp_path):
    source, folder = train("source"), tmp_path / "sweep"
    for name, lambda3, seed, w1 in [("a", 0.1, 0, 10.0), ("b", 0.1, 1, 9.0), ("c", 1.0, 0, 9.5)]:
        run = copy_run(source, folder / name, {"w1": w1}, seed=seed, **{"model.lambda3": lambda3})
        (run / "metrics.csv").write_text(f"step,reconstruction,rank\n4,{w1},5\n8,{seed},2\n")
    copy_run(source, folder / "d", status="failed", error="It diverged.", seed=5)
    (folder / "d/metrics.csv").unlink()
    cli("report", folder)
    page = browse(folder)

    heading = page.locator("#runs-table").get_by_role("button", name="w1", exact=True)
    heading.click()
    assert column(page, 2) == ["b", "c", "a", "d"]
    page.locator("#runs-table th[aria-sort] button").click()
    assert column(page, 2) == ["a", "c", "b", "d"]
    for text, names in [
        ("diverged", ["d"]),
        ("w1<9.9 seed=0", ["c"]),
        ("lambda3=0.1 finished", ["a", "b"]),
    ]:
        page.fill("#filter", text)
        assert column(page, 2) == names
    shown = list(csv.DictReader(io.StringIO(exported(page, "#runs-table", "CSV"))))
    assert [(row["run"], row["w1"]) for row in shown] == [("a", "10.0"), ("b", "9.0")]

    assert len(curves(page)) == 3
    page.click("#choose-shown")
    band, mean = curves(page)
    assert (band["y"], mean["y"]) == ([10, 1, 0, 9], [9.5, 0.5])
    page.get_by_label("Draw the curves of a").uncheck()
    assert [trace["y"] for trace in curves(page)] == [[9, 1]]
    page.select_option("#curve", "rank")
    assert [trace["y"] for trace in curves(page)] == [[5, 2]]
    drawing = ElementTree.fromstring(exported(page, "#curve-plot", "SVG"))
    assert {"Step", "rank"} <= set(drawing.itertext())

    scene = page.locator("#run-details .plot").first
    expect(scene.locator("canvas").first).to_be_visible(timeout=120_000)
    eye = "plot => plot._fullLayout.scene._scene.getCamera().eye.x"
    before = scene.evaluate(eye)
    scene.drag_to(scene, source_position={"x": 150, "y": 150}, target_position={"x": 260, "y": 150})
    assert scene.evaluate(eye) != pytest.approx(before, abs=0.05)

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_users_text_stays_text(browse, cli, train, tmp_path):
    source, folder = train("source", "attack=fgsm", base=TINY_CLASSIFIER), tmp_path / "<b>&"
    name = HOSTILE.replace("/", "")
    for run, model, size in [(name, HOSTILE, 0.1), ("b", HOSTILE, 0.2), ("c", "other", 0.1)]:
        changes = {"model.name": model, "attack.epsilon": size, "warnings": [HOSTILE]}
        copy_run(source, folder / run, {"eval_epsilon": size}, **changes)
    cli("report", folder)
    page = browse(folder)
    expect(page.locator("h1")).to_have_text("<b>&")
    assert name in column(page, 2)
    assert HOSTILE in page.locator(".answer .warnings").text_content()
    expect(page.locator("#panels-0 .legendtext").first).to_have_text(HOSTILE, timeout=120_000)
    assert any(HOSTILE in text for text in page.locator("#curves .legendtext").all_text_contents())
    assert page.evaluate("window.ran") is None
    assert page.locator("main a:not([href^='#'])").count() == 0
    assert f"'{HOSTILE}" in [
        row[0] for row in csv.reader(io.StringIO(exported(page, ".answer", "CSV")))
    ]
    assert r"5\% \$a\_b\$ \& \textbackslash{}input\{x\}" in exported(page, ".answer", "LaTeX")
    assert HOSTILE in ElementTree.fromstring(exported(page, "#panels-0", "SVG")).itertext()


def test_an_svg_has_its_whole_legend_and_a_filtered_table_its_own_caption(browse, cli, train):
    source = train("source", "attack=fgsm", base=TINY_CLASSIFIER)
    folder = source.with_name("sweep")
    for k, size in product(range(1, 21), (0.1, 0.2)):
        changes = {"model.lr": k, "model.name": "a long name " * 9, "attack.epsilon": size}
        changes["model.name"] += str(k % 2)
        copy_run(source, folder / f"{k}-{size}", {"eval_epsilon": size}, **changes)
    cli("report", folder, "--tables")
    page = browse(folder)
    plot = page.locator("#panels-0 .plot").first
    expect(plot.locator(".legendtext")).to_have_count(21, timeout=120_000)
    right = "plot => [plot, ...plot.querySelectorAll('.legendtext')].map(e => e.getBoundingClientRect().right)"  # noqa: E501
    edge, *ends = plot.evaluate(right)
    assert max(ends) <= edge

    svg = exported(page, "#panels-0", "SVG")
    whole = (folder / "tables/runs.tex").read_text(encoding="utf-8")
    assert exported(page, "#runs-table", "LaTeX") == whole
    page.fill("#filter", "epsilon=0.2 lr<3")
    (caption,) = re.findall(r"\\caption.*", exported(page, "#runs-table", "LaTeX"))
    for text in (caption, page.locator("#runs-table figcaption").text_content()):
        assert "2 of 40 rows" in text
        assert re.findall(r"= ([\d., ]+) in", text) == ["0.2"]

    page.goto("about:blank")  # or the report's timers would go on, and miss its elements
    page.set_content(svg)
    seen = """() => [...document.querySelectorAll('.legendtext')].map((text) => {
        const box = text.getBoundingClientRect(), svg = text.closest('svg').getBoundingClientRect();
        const title = document.querySelector('.xtitle').getBoundingClientRect();
        const legend = text.closest('.legend').querySelector('.bg').getBoundingClientRect();
        return box.right <= svg.right && box.top >= title.bottom && box.bottom <= legend.bottom;
    })"""
    assert page.evaluate(seen) == [True] * 21

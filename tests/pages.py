"""Run folders for a report to read, made from one real tiny run by changing its record."""

import json
import re
import shutil

from support import result


def copy_run(source, target, metrics=None, **changes):
    """`changes` are top-level entries of result.json, or dotted keys of its config."""
    shutil.copytree(source, target)
    record = result(target)
    record["metrics"] |= metrics or {}
    for key, value in changes.items():
        *groups, name = key.split(".")
        node = record if key in (*record, "error") else record["config"]
        for group in groups:
            node = node[group]
        node[name] = value
    (target / "result.json").write_text(json.dumps(record))
    return target


def page_data(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page)[1])


def own_text(folder):
    """The page without its scripts."""
    return (folder / "report.html").read_text(encoding="utf-8").partition("<noscript>")[0]


def rows(table):
    return [dict(zip(table["columns"], row, strict=True)) for row in table["cells"]]


def panel(panels, title):
    (found,) = [each for each in panels if each["title"] == title]
    return found


def column(page, number):
    return page.locator(f"#runs-table tbody td:nth-child({number})").all_text_contents()


def curves(page):
    return page.evaluate("document.querySelector('#curve-plot .plot').data")


def exported(page, scope, kind):
    with page.expect_download() as download:
        page.locator(scope).get_by_role("button", name=kind).first.click()
    return download.value.path().read_text(encoding="utf-8-sig")


def curve_plots(page):
    """The legend of each plot of training curves, by the plot's title."""
    return {
        figure.locator("h3").text_content(): figure.locator(".plot").evaluate(
            "plot => plot.data.filter(trace => !trace.fill).map(trace => trace.name)"
        )
        for figure in page.locator("#curve-plot figure").all()
    }

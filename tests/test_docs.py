import re
import runpy

import pytest

from support import ROOT, TINY

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_config_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/make_config_reference.py"))["reference"]()
    assert (ROOT / "docs/config.md").read_text(encoding="utf-8") == reference, (
        "run `make reference`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_an_experiment_is_run_and_tabulated(tmp_path, capsys):
    (tmp_path / "small.yaml").write_text(
        "grid: {data: [ring, grid], seed: [0, 1]}\npublished: {data: {ring: 1, grid: 2}}\n"
    )
    main = runpy.run_path(str(ROOT / "experiments/tabulate.py"))["main"]
    main(tmp_path / "small.yaml", tmp_path / "out", *TINY)
    rows = capsys.readouterr().out.splitlines()
    assert rows[2].startswith("| ring | 1 | 5 5 | 2 of 2 |")  # twelve steps drop no direction
    assert rows[3].startswith("| grid | 2 | 5 5 |")

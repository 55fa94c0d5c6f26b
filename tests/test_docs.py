import re
import runpy

import pytest

from support import ROOT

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

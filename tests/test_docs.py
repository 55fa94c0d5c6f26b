import re
import runpy
import shlex
import sys

import pytest

import rankwise
from pages import page_data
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


def test_the_map_of_the_papers_names_real_code():
    text = (ROOT / "docs/papers.md").read_text(encoding="utf-8")
    named = re.findall(r"`((?:ops|nets|metrics|models|bounds|attacks)/[\w/]+)\.(\w+)`", text)
    assert len(named) > 20
    for module, name in named:
        source = (ROOT / f"src/rankwise/{module}.py").read_text(encoding="utf-8")
        assert name == "py" or f"def {name}(" in source


def test_the_api_page_lists_all_that_is_public():
    page = "".join(
        (ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("api", "cnn")
    )
    for package in (rankwise, rankwise.attacks, rankwise.bounds):
        assert [name for name in package.__all__ if not re.search(rf"\b{name}\b", page)] == []


def small_budget(arguments):
    quiet = ["logger=none", "figures=false", "trainer.accelerator=cpu", "steps=4"]
    if "model=all_conv" in arguments:
        return [
            *quiet,
            "model.width=2",
            "data.n_train=64",
            "data.n_validation=16",
            "data.n_test=16",
        ]
    if "data=two_spirals" in arguments:
        return [*quiet, "evaluation.fresh_samples=100", "evaluation.rademacher_draws=0"]
    quiet += ["model.unroll_steps=0", "evaluation.samples=50"]
    if "-m" in arguments:
        return [*quiet, "data.n_train=200", "data.n_test=200", "hydra.launcher.workers=1"]
    return quiet


def test_the_readmes_commands_run(cli, real_data, tmp_path, monkeypatch):
    blocks = re.findall(r"```bash\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    commands = [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
    printed = ""
    for program, *arguments in filter(None, commands):
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(str(ROOT / arguments[0]))
        elif program == "rankwise":
            trains = arguments[0] in ("train", "dimension")
            printed += cli(*arguments, *(small_budget(arguments) if trains else [])).out
        else:
            assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
    for answer in ("Intrinsic dimension", "Gap:", "Distance from initialisation", "Selected λ3"):
        assert answer in printed
    assert (tmp_path / "codes.csv").read_text().startswith("pose,z1")
    assert len(page_data(tmp_path / "runs")["runs"]) == 6

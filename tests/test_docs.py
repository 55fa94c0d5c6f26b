import ast
import re
import runpy
import shlex
import sys
import unicodedata
from inspect import ismodule
from pkgutil import resolve_name

import pytest

from pages import page_data
from support import ROOT

README, TUTORIAL = ROOT / "README.md", ROOT / "docs/tutorial.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCE = ROOT / "src/rankwise"


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", read(page), re.DOTALL | re.MULTILINE)
    return [text for kind, text in found if kind == language]


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """The anchors that a code host makes of a page's headings."""

    def kept(letter):
        return letter.isalpha() or unicodedata.category(letter) == "Nd" or letter in " -_"

    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {"".join(filter(kept, each.lower())).replace(" ", "-") for each in headings}


def leads_somewhere(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    return [link for link in links if not leads_somewhere(link, page)]


def test_the_config_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/make_config_reference.py"))["reference"]()
    assert read(ROOT / "docs/config.md") == reference, "run `make reference`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    links = "[a](#weights--biases) [b](page.md#weights) [c](#comment) [d](other.md)"
    page.write_text(f"# Weights & Biases\n\n```bash\n# comment\n```\n\n{links}\n")
    assert broken_links(page) == ["page.md#weights", "#comment", "other.md"]


def test_the_source_names_only_pages_that_exist():
    folders = ("src", "conf", "experiments", "examples", "benchmarks")
    files = [
        f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in (".py", ".yaml")
    ]
    named = {link for f in files for link in re.findall(r"docs/\w+\.md(?:#[\w-]+)?", read(f))}
    assert named
    assert [link for link in named if not leads_somewhere(link, README)] == []


def test_the_readme_and_the_site_lead_to_every_page():
    pages = {page.name for page in (ROOT / "docs").glob("*.md")}
    assert set(re.findall(r"\]\(docs/(\w+\.md)", read(README))) == pages
    assert pages <= set(re.findall(r"\w+\.md", read(ROOT / "mkdocs.yml")))


def test_the_map_of_the_papers_names_real_functions():
    """A cell such as "`bounds/formulas.best_split`, `.tightest`" names two in one module."""
    pattern = r"`(\w+/[\w/]+)?\.(\w+)`"
    named = [
        each for each in re.findall(pattern, read(ROOT / "docs/papers.md")) if each[1] != "png"
    ]
    assert len(named) > 20
    module = None
    for path, name in named:
        module = path or module
        body = ast.parse(read(SOURCE / f"{module}.py")).body
        assert name == "py" or name in [n.name for n in body if isinstance(n, ast.FunctionDef)]


def test_the_developers_page_names_real_files():
    paths = {path.as_posix() for path in SOURCE.rglob("*")}
    named = re.findall(r"`([\w/]+(?:\.py|\.yaml|/))`", prose(ROOT / "docs/development.md"))
    assert len(named) > 20
    missing = [
        name
        for name in named
        if not (ROOT / name).exists() and not any(p.endswith(f"/{name.rstrip('/')}") for p in paths)
    ]
    assert missing == ["models/generative/vae/"], "only the page's example is yet to be written"


def test_the_index_of_python_names_lists_exactly_what_is_public():
    rows = re.findall(r"^\|.*", read(ROOT / "docs/api.md").split("## Python")[1], re.MULTILINE)
    listed = set(re.findall(r"`(rankwise\.[\w.]+)`", "".join(rows)))
    packages = ("rankwise", "rankwise.attacks", "rankwise.bounds")
    exported = {f"{each}.{name}" for each in packages for name in resolve_name(each).__all__}
    public = {name for name in exported if not ismodule(resolve_name(name))}
    assert listed == public | {"rankwise.nets.coding.read_network"}


@pytest.mark.parametrize(("name", "answer"), [("dimension", "2 (2, 2)"), ("cnn", "Theorem 3.1")])
def test_the_python_examples_run(name, answer, capsys):
    (example,) = blocks(ROOT / f"docs/{name}.md", "python")
    exec(example, {})
    assert capsys.readouterr().out.startswith(answer)


def small_budget(arguments):
    quiet = ["logger=none", "figures=false", "trainer.accelerator=cpu"]
    if "model=all_conv" in arguments:
        return [*quiet, "data.n_train=64", "data.n_validation=16", "data.n_test=16"]
    quiet.append("steps=4")
    if "data=two_spirals" in arguments:
        return [*quiet, "evaluation.fresh_samples=100", "evaluation.rademacher_draws=0"]
    return [*quiet, "model.unroll_steps=0", "evaluation.samples=50"]


def commands(page):
    lines = [line for block in blocks(page, "bash") for line in block.splitlines()]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def test_the_readmes_commands_are_make_targets_or_in_the_tutorial():
    targets = re.findall(r"^([\w-]+):", read(ROOT / "Makefile"), re.MULTILINE)
    known = [*commands(TUTORIAL), *(["make", target] for target in targets)]
    assert [command for command in commands(README) if command not in known] == []


def test_the_tutorials_commands_print_the_lines_that_it_shows(
    cli, real_data, tmp_path, monkeypatch
):
    printed = ""
    for program, *arguments in commands(TUTORIAL):
        if program == "python":
            monkeypatch.setattr(sys, "argv", arguments)
            runpy.run_path(str(ROOT / arguments[0]))
        else:
            trains = arguments[0] in ("train", "dimension")
            outcome = cli(*arguments, *(small_budget(arguments) if trains else []))
            printed += outcome.err + outcome.out

    def opening(line):
        """The words before a line's first number, which a smaller budget leaves as they are."""
        return re.match(r"[^\d+-]*", line.strip())[0]

    shown = {opening(line) for block in blocks(TUTORIAL, "") for line in block.splitlines()}
    assert shown - set(map(opening, printed.splitlines())) == set()
    assert "Intrinsic dimension: 3 (range 3 to 3), firm" in printed.splitlines()
    assert (tmp_path / "codes.csv").read_text().startswith("pose,z1")
    assert len(page_data(tmp_path / "runs")["runs"]) == 3

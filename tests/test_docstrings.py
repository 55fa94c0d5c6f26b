"""The Python reference is built from docstrings, so each public one must be complete."""

import doctest
import inspect
import re
from pkgutil import resolve_name

import pytest

import rankwise
import rankwise.nets
from example_runs import train_named_runs
from support import ROOT

EXPORTED = [
    f"{package.__name__}.{name}"
    for package in (rankwise, rankwise.attacks, rankwise.bounds, rankwise.nets)
    for name in package.__all__
    if not inspect.ismodule(getattr(package, name))
]
TARGETS = [
    target
    for file in (ROOT / "conf").rglob("*.yaml")
    for target in re.findall(
        r"_target_: (rankwise\.(?:attacks|losses)\S+)", file.read_text("utf-8")
    )
]
LOADED_METHODS = [
    f"{run}.{name}"
    for run in (
        "rankwise.models.generative.loaded.GenerativeRun",
        "rankwise.models.classifier.loaded.ClassifierRun",
    )
    for name in vars(resolve_name(run))
    if not name.startswith("_")
]
PUBLIC = sorted(
    {
        *EXPORTED,
        *TARGETS,
        *LOADED_METHODS,
        "rankwise.attacks.base.Attack",
        "rankwise.nets.coding.read_network",
    }
)
SOURCE = ROOT / "src"
MODULES_WITH_EXAMPLES = sorted(
    ".".join(file.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    for file in SOURCE.rglob("*.py")
    if ">>> " in file.read_text("utf-8")
)


def section(docstring, title):
    """The indented lines under a Google-style heading such as `Args:`."""
    found = re.search(rf"^{title}:\n((?: .*\n|\n)*)", f"{docstring}\n", re.MULTILINE)
    return found[1] if found else ""


def entries(docstring, title):
    return re.findall(r"^    \**(\w+)(?: \(.*?\))?:\s", section(docstring, title), re.MULTILINE)


def test_the_configs_name_attacks_and_losses():
    assert {"rankwise.attacks.Pgd", "rankwise.losses.trades.trades"} <= set(TARGETS)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_shows_a_result(name):
    examples = doctest.DocTestParser().get_examples(
        section(inspect.cleandoc(resolve_name(name).__doc__), "Examples?")
    )
    assert any(each.want and not each.options.get(doctest.SKIP) for each in examples)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_lists_exactly_its_arguments(name):
    public = resolve_name(name)
    if inspect.isclass(public) and issubclass(public, Exception):
        arguments = []
    else:
        arguments = [name for name in inspect.signature(public).parameters if name != "self"]
    docstring = inspect.cleandoc(public.__doc__)
    # A result is not built by users, so its fields are listed as attributes.
    listed = entries(docstring, "Args") or entries(docstring, "Attributes")
    assert listed == arguments
    if inspect.isfunction(public):
        assert section(docstring, "Returns").strip()


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_the_examples_print_what_they_show(module, example_folder, cli, monkeypatch):
    monkeypatch.chdir(example_folder)
    train_named_runs(inspect.getsource(resolve_name(f"{module}:")), cli)
    failed, attempted = doctest.testmod(resolve_name(f"{module}:"), optionflags=doctest.ELLIPSIS)
    assert attempted
    assert not failed  # the captured output shows which

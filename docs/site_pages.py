"""The MkDocs hook that adds the README, the changelog and the Python reference to the site.

The manual is written for a code host, so it links to source files. On the site, each such link
leads to a page that is made from that file's docstrings.
"""

import re
from collections.abc import Iterator
from inspect import ismodule
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
ROOT_PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
PACKAGES = ("rankwise", "rankwise.attacks", "rankwise.bounds")
MORE_PUBLIC_NAMES = (
    "rankwise.dimension.result.DimensionEstimate",
    "rankwise.models.loaded.Run",
    "rankwise.models.generative.loaded.GenerativeRun",
    "rankwise.models.classifier.loaded.ClassifierRun",
    "rankwise.nets.coding.read_network",
)
"""The results that users get, and the one public function outside `PACKAGES`."""
LINK = re.compile(r"\[([^\]]*)\]\((?!https?:|#)([^)#]+)(#[^)]*)?\)")
SOURCE_LINK = re.compile(r"\]\(\.\./src/([\w/]+)(?:\.py)?\)")


class DoctestExamples(griffe.Extension):
    """Shows an `Example:` section as code, which griffe does only for one called `Examples:`."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)


def defined_at(name: str) -> str:
    """The dotted path where a public name is defined, which lazy imports hide from mkdocstrings."""
    found = resolve_name(name)
    return f"{found.__module__}.{found.__qualname__}"


def public_names(package: str) -> list[str]:
    names = [f"{package}.{name}" for name in resolve_name(package).__all__]
    more = MORE_PUBLIC_NAMES if package == "rankwise" else ()
    return [*(name for name in names if not ismodule(resolve_name(name))), *more]


def module_name(path: str) -> str:
    """The dotted name of the module or package at a path within `src`."""
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def linked_modules() -> list[str]:
    """The modules whose source the manual links to, without those inside a linked package."""
    texts = [page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md")]
    linked = {module_name(path) for text in texts for path in SOURCE_LINK.findall(text)}
    return sorted(each for each in linked if not any(each.startswith(f"{x}.") for x in linked))


def directive(path: str, **options: Any) -> str:
    lines = [f"::: {path}", "    options:", *(f"      {k}: {v}" for k, v in options.items())]
    return "\n".join(lines) + "\n\n"


def generated_pages() -> Iterator[tuple[str, str]]:
    """Each added page's name and Markdown."""
    for source, name in ROOT_PAGES.items():
        yield name, (ROOT / source).read_text(encoding="utf-8")
    for package in PACKAGES:
        text = f"# {package}\n\n" + directive(package, members=False, show_root_heading=False)
        for name in public_names(package):
            text += directive(
                defined_at(name),
                show_root_full_path=False,
                inherited_members=True,
                filters=["!^_"],
                merge_init_into_class=name not in MORE_PUBLIC_NAMES,  # users build no result
            )
        yield f"reference/{package}.md", text
    for module in linked_modules():
        text = directive(module, heading_level=1, show_submodules=True, filters=["!^__"])
        yield f"source/{module}.md", text


def on_config(config: Any) -> None:
    config.nav += [
        {"Python reference": [{name: f"reference/{name}.md"} for name in PACKAGES]},
        {"The methods in detail": [{name: f"source/{name}.md"} for name in linked_modules()]},
    ]


def on_files(files: Files, config: Any) -> None:
    for name, text in generated_pages():
        files.append(File.generated(config, name, content=text))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Point a page's links at the site's pages. One to any other file becomes plain text."""
    folder = ROOT if page.file.src_uri in ROOT_PAGES.values() else ROOT / "docs"

    def relink(match: re.Match[str]) -> str:
        text, target, anchor = match[1], (folder / match[2]).resolve(), match[3] or ""
        if target.is_relative_to(ROOT / "docs"):
            return f"[{text}]({target.name}{anchor})"
        if target.is_relative_to(ROOT / "src"):
            module = module_name(target.relative_to(ROOT / "src").as_posix())
            (shown,) = (each for each in linked_modules() if f"{module}.".startswith(f"{each}."))
            return f"[{text}](source/{shown}.md#{module})"
        return f"[{text}]({ROOT_PAGES[target.name]}{anchor})" if target.name in ROOT_PAGES else text

    markdown = LINK.sub(relink, markdown)
    if page.file.src_uri == "api.md":
        for package in PACKAGES:
            for name in public_names(package):
                link = f"[`{name}`](reference/{package}.md#{defined_at(name)})"
                markdown = markdown.replace(f"`{name}`", link)
    return markdown

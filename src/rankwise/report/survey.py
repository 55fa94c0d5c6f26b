"""Finding and reading every run under a folder, whatever state each is in."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.report.panels import Views
from rankwise.report.runs import MALFORMED, RunRow, read_run


@dataclass
class Survey:
    root: Path
    runs: list[RunRow] = field(default_factory=list)
    """Each is named by its path within the folder."""
    damaged: dict[str, str] = field(default_factory=dict)
    """Why each of the other run folders cannot be read."""


def survey(root: Path, views: Views) -> Survey:
    if not root.is_dir():
        state = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{root} {state}. Name a run, a sweep or a folder of them.")
    found = Survey(root)
    for path in run_folders(root):
        name = path.relative_to(root).as_posix() if path != root else root.resolve().name
        if not RunFolder(path).holds_run():
            found.damaged[name] = "It has no result.json: it is starting, or half-written."
            continue
        try:
            run = read_run(path, name, views)
            if run.status == "finished":
                run.view.lines(run.metrics)  # shows that they are whole
        except InputError as error:
            found.damaged[name] = str(error).replace(str(path / "result.json"), "result.json")
        except MALFORMED as error:
            found.damaged[name] = f"result.json is incomplete ({type(error).__name__}: {error})."
        else:
            found.runs.append(run)
    if not found.runs and not found.damaged:
        raise InputError(f"{root} holds no runs. Name a run, a sweep or a folder of them.")
    found.runs.sort(key=_by_name)
    return found


def _by_name(run: RunRow) -> list[tuple[float, str]]:
    """Numbers by their value, so that lambda3-0 comes before lambda3-0.1, and seed-2 before 10."""
    return [(float(n or -1), text) for n, text in re.findall(r"(\d+(?:\.\d+)?)|(\D+)", run.name)]


def run_folders(root: Path) -> Iterator[Path]:
    seen = set()
    for folder, inside, _ in os.walk(root, followlinks=True):
        path = Path(folder)
        repeated, is_run = path.resolve() in seen, RunFolder(path).was_begun()
        seen.add(path.resolve())
        if is_run and not repeated:
            yield path
        wanted = [name for name in inside if not name.startswith(".") and name != "wandb"]
        inside[:] = [] if is_run or repeated else sorted(wanted)

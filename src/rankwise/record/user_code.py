"""Finding a user's modules and files, and recording what they held. This imports none of them.

Libraries in `site-packages` are not hashed.
"""

import ast
import glob
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rankwise.record.files import resolve_input_path
from rankwise.record.identity import HUB, PATHS, Config, flatten, is_published

OPENED_PARTS = ("data", "model", "attack")
"""The groups whose `_target_`s a finished run may build again."""
TRAINING_PARTS = ("loss", "optimizer", "scheduler", "callbacks")
PARTS = (*OPENED_PARTS, *TRAINING_PARTS)
LIBRARIES = {"rankwise", "torch", "pytorch_lightning"}

_digests: dict[tuple[Path, int, int], bytes] = {}


def targets_in(node: Any) -> Iterator[str]:
    """Yield every `_target_` in a part of a config: all that building it would run."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield from [str(value)] if key == "_target_" else targets_in(value)
    elif isinstance(node, list):
        for value in node:
            yield from targets_in(value)


def own_modules(config: Config, groups: Sequence[str] = PARTS) -> list[str]:
    """List the top-level modules, a user's or another library's, that these groups' targets name.

    Those are the `_target_`s in `config`. The modules in `LIBRARIES` are left out.
    """
    names = {target.partition(".")[0] for target in targets_in(list(map(config.get, groups)))}
    return sorted(name for name in names - LIBRARIES if name.isidentifier())


def source_record(config: Config, folders: Sequence[str]) -> dict[str, str]:
    """Return a digest of each user's file that the run reads, and of each user's module it runs."""
    record = {}
    for group, key in (path.split(".") for path in PATHS):
        if name := config[group].get(key):
            if key == "weights" and is_published(name):
                record[f"{group}_{key}"] = _published_digest(name)
            else:
                path = resolve_input_path(name, config[group].get("root"))
                record[f"{group}_{key}"] = _digest(path, "*")
    return record | code_record(config, folders)


def _published_digest(name: str) -> str:
    """A short hash of a published network: its files, or else its name on the Hub.

    Exporters put an ONNX file's external weights beside it, under names such as `net.onnx.data`.
    """
    path = Path(name.removeprefix(HUB)).expanduser()
    if name.startswith(HUB):
        parts = [_digest(path, "*") if path.is_dir() else name]
    else:
        beside = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*data"))
        parts = [_digest(each, "*") for each in (path, *beside)]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:16]


def is_input(config: Config, path: Path) -> bool:
    """Whether `path` is one of the run's input files, by its content or by the run's settings.

    A setting may name the file itself, or a folder of data or weights that holds it.
    """
    if path.is_file() and _digest(path, "*") in (config.get("source") or {}).values():
        return True
    settings, root = (
        flatten({group: config[group] for group in OPENED_PARTS}),
        config["data"].get("root"),
    )
    for key, value in settings.items():
        named = isinstance(value, str) and value and resolve_input_path(value, root)
        if named and os.path.exists(named):  # noqa: PTH110 (Path.exists can raise)
            if path.resolve() == named.resolve():
                return True
            if key in PATHS and path.resolve().is_relative_to(named.resolve()):
                return True
    return False


def code_record(config: Config, folders: Sequence[str]) -> dict[str, str]:
    """A digest of each user's module that a `_target_` names, or that such a module imports."""
    record, waiting = {}, own_modules(config)
    while waiting:
        name = waiting.pop()
        if name in record or not (place := _user_module_path(name, folders)):
            continue
        record[name] = _digest(place, "*.py")
        waiting += [other for file in _files(place, "*.py") for other in _imported(file)]
    return dict(sorted(record.items()))


def _user_module_path(name: str, folders: Sequence[str]) -> Path | None:
    """The file or folder of a user's module, or None for a missing one or an installed library."""
    if name == "rankwise" or name in sys.stdlib_module_names:
        return None
    spec: ModuleSpec | None = PathFinder.find_spec(name, [*sys.path, *folders])
    spec = spec or (None if name in sys.modules else find_spec(name))  # an editable install
    places = spec and (list(spec.submodule_search_locations or ()) or [spec.origin or ""])
    if not places or not places[0]:
        return None
    place = Path(places[0])
    installed = {"site-packages", "dist-packages"} & {*place.parts}
    return None if installed or place.is_relative_to(sysconfig.get_path("stdlib")) else place


def _imported(file: Path) -> Iterator[str]:
    """Yield the top-level modules that a Python file imports, without running it."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # importing it will say what is wrong
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _files(place: Path, pattern: str) -> list[Path]:
    """The file `place`, or the files under that folder that match `pattern`, less hidden ones."""
    found = sorted(place.rglob(pattern)) if place.is_dir() else [place]
    return [file for file in found if file.is_file() and not file.name.startswith(".")]


def _digest(place: Path, pattern: str) -> str:
    """A short hash of the names and contents of the files at `place` that match `pattern`.

    A file that is missing or unreadable counts as empty here; reading it gives the message.
    """
    digest = hashlib.sha256()
    try:
        for file in _files(place, pattern):
            state = (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns)
            if state not in _digests or file.suffix == ".py":  # every job of a sweep asks
                with file.open("rb") as content:
                    _digests[state] = hashlib.file_digest(content, "sha256").digest()
            digest.update(file.relative_to(place).as_posix().encode() + _digests[state])
    except OSError:
        pass
    return digest.hexdigest()[:16]

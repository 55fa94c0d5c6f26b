"""From sweep syntax to checked jobs, each with its own folder."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path

import yaml

from rankwise.config.quoting import quoted
from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import fingerprint
from rankwise.record.jobs import read_jobs
from rankwise.record.migrate import migrated_config
from rankwise.runs.resume import is_complete, stored_run
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings

MAX_NAME_LENGTH = 120


@dataclass(frozen=True)
class PlannedJob:
    """One job of a sweep: its overrides, its checked settings, and whether it has finished."""

    overrides: list[str]
    """They make it an ordinary single run, in its own folder."""
    settings: RunSettings
    complete: bool

    @property
    def folder(self) -> RunFolder:
        """The job's run folder."""
        return RunFolder(self.settings.out)


def plan_jobs(
    sweep: RunFolder,
    grid: Sequence[Sequence[str]],
    settings_of: Callable[[list[str]], RunSettings],
    names: Sequence[str],
) -> list[PlannedJob]:
    """Check the settings of every job in `grid`, and return a `PlannedJob` for each distinct one.

    A job is known by its settings, so one that is already in `sweep` keeps its folder, and is
    marked if it is complete. A new one gets its entry in `names`. Nothing is written.
    """
    if sweep.holds_run():
        raise InputError(f"{sweep.path} holds a single run. Choose another out= for a sweep.")
    existing: dict[str, Path] = {}
    for path in sweep.runs_inside():
        with suppress(ValueError, AttributeError, KeyError, yaml.YAMLError):  # it may be no job's
            folder = RunFolder(path)
            if folder.is_damaged():
                config = migrated_config(yaml.safe_load(folder.config_file.read_bytes()))
                existing.setdefault(fingerprint(config), path)
            else:
                existing[fingerprint(folder.read_result().config)] = path
    for name, config in read_jobs(sweep.path).items():
        if not RunFolder(sweep.path / name).was_begun():
            existing.setdefault(fingerprint(config), sweep.path / name)
    jobs: dict[str, PlannedJob] = {}
    taken: set[Path] = set()
    for overrides, name in zip(map(list, grid), names, strict=True):
        settings = settings_of(overrides)
        if Path(settings.out).expanduser() != sweep.path:
            raise InputError(
                "out= cannot be swept, or depend on a swept key. Name one folder, and each job "
                "gets one inside it, named by its values."
            )
        config = asdict(settings)
        key = fingerprint(config)
        if key in jobs:
            continue
        path = existing.get(key) or _unused_path(sweep.path / name, key, taken)
        taken.add(path)
        folder, settings.out = RunFolder(path), str(path)
        stored = None if folder.is_damaged() else stored_run(folder, config)
        complete = is_complete(folder, stored, config)
        jobs[key] = PlannedJob([*overrides, f"out={quoted(path)}"], settings, complete)
    return list(jobs.values())


def folder_names(sweep: Path, grid: Sequence[Sequence[str]], varied: Sequence[str]) -> list[str]:
    """Name each job's folder by its values of the swept keys, and of the keys in `varied`.

    A key that names the earlier jobs of the `sweep` counts too, even if it now has one value.
    """
    earlier = "".join(f"_{name}" for name in read_jobs(sweep))
    swept = [
        len(set(texts)) > 1 or key in varied or f"_{key.removeprefix('model.')}-" in earlier
        for texts in zip(*grid, strict=True)
        for key in [override_key(texts[0])]
    ]
    return [folder_name(list(compress(overrides, swept))) for overrides in grid]


def folder_name(swept: Sequence[str]) -> str:
    """Name a job's folder by its swept overrides, in characters that need no quoting.

    `["model.lambda3=0.1", "seed=2"]` gives `lambda3-0.1_seed-2`.
    """
    parts = [
        f"{override_key(text).removeprefix('model.')}-{text.partition('=')[2]}" for text in swept
    ]
    parts = [re.sub("-(True|False)$", lambda found: found[0].lower(), part) for part in parts]
    cleaned = [re.sub(r"[^A-Za-z0-9._-]+", "-", part).strip("-.") for part in parts]
    return re.sub("-+", "-", "_".join(cleaned))[:MAX_NAME_LENGTH] or "run"


def _unused_path(path: Path, key: str, taken: set[Path]) -> Path:
    """Return `path`, or if it is `taken`, that path with the start of the job's `key` added.

    `key` is the job's fingerprint. The values a/b and a-b, for example, give the same name.
    """
    return path.with_name(f"{path.name}_{key[:6]}") if path in taken else path

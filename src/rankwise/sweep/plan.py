"""From sweep syntax to checked jobs, each with its own folder."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from omegaconf import DictConfig

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config, identity
from rankwise.runs.config import checked_settings, override_key
from rankwise.runs.resume import stored_run

MAX_NAME_LENGTH = 120


@dataclass(frozen=True)
class PlannedJob:
    overrides: list[str]
    folder: RunFolder


def plan(
    sweep: RunFolder, grid: Sequence[Sequence[str]], compose: Callable[[list[str]], DictConfig]
) -> list[PlannedJob]:
    """Check every job before any starts. Jobs with the same settings are planned once.

    A job is known by its settings, so one that is already in `sweep` keeps its folder's name.
    """
    if sweep.holds_run():
        raise InputError(f"{sweep.path} holds a single run. Choose another out= for a sweep.")
    existing = {}
    for path in sweep.runs_inside():
        with suppress(InputError):  # a damaged run matters only if a job needs its folder
            existing[_key(RunFolder(path).read_result().config)] = path
    swept = [len(set(values)) > 1 for values in zip(*grid, strict=True)]
    jobs: dict[str, PlannedJob] = {}
    for overrides in map(list, grid):
        config = asdict(checked_settings(compose(overrides), overrides))
        key = _key(config)
        if key in jobs:
            continue
        name = folder_name([text for text, varies in zip(overrides, swept, strict=True) if varies])
        path = existing.get(key) or _untaken(sweep.path / name, key, jobs)
        stored_run(RunFolder(path), config)
        jobs[key] = PlannedJob(overrides, RunFolder(path))
    return list(jobs.values())


def folder_name(swept: Sequence[str]) -> str:
    """["model.lambda3=0.1", "seed=2"] → "lambda3-0.1_seed-2", which needs no quoting anywhere."""
    parts = [
        f"{override_key(text).removeprefix('model.')}-{text.partition('=')[2]}" for text in swept
    ]
    cleaned = [re.sub(r"[^A-Za-z0-9._-]+", "-", part).strip("-.") for part in parts]
    return re.sub("-+", "-", "_".join(cleaned))[:MAX_NAME_LENGTH] or "run"


def _key(config: Config) -> str:
    settings = {**identity(config), "init_from": config.get("init_from")}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()


def _untaken(path: Path, key: str, jobs: dict[str, PlannedJob]) -> Path:
    """Two values can clean to one name, as a/b and a-b do."""
    taken = any(job.folder.path == path for job in jobs.values())
    return path.with_name(f"{path.name}_{key[:6]}") if taken else path

"""A stored run keeps the defaults that it was begun with, so its own command still finds it."""

import os
from collections.abc import Callable
from contextlib import suppress

from omegaconf import DictConfig

from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.jobs import read_jobs
from rankwise.runs.schema import store_recipes

_may_go_back = False


class _FirstEdition(BaseException):
    """It has to get past Hydra, which adds its own text to any `Exception`."""


def in_its_edition(command: Callable[[], None]) -> None:
    """Run a Hydra application, and start it again with conf/first_edition.yaml if it asks."""
    global _may_go_back
    try:
        _may_go_back = True
        return command()
    except _FirstEdition:
        pass
    finally:
        _may_go_back = False
    try:
        store_recipes(first_edition=True)
        command()
    finally:
        store_recipes(first_edition=False)


def check_edition(config: DictConfig) -> None:
    """The folder in `out` decides, and for a new run the one in `init_from`."""
    if _may_go_back and holds_first_edition(config.get("out"), config.get("init_from")):
        raise _FirstEdition


def holds_first_edition(*folders: str | os.PathLike[str] | None) -> bool:
    """Of the first of these that holds a run or a sweep."""
    configs: list[Config] = next(filter(None, map(_configs_in, folders)), [])
    editions = [each["model"].get("edition") for each in configs if _has_editions(each)]
    return bool(editions) and not any(editions)


def _configs_in(path: str | os.PathLike[str] | None) -> list[Config]:
    """Those of a run or of a sweep's jobs. Whatever is wrong with the folder is reported later."""
    with suppress(InputError, OSError, ValueError, KeyError):
        if path and (folder := RunFolder(path)).holds_run():
            return [folder.read_result().config]
        if path:
            planned = list(read_jobs(folder.path).values())
            return planned or [each for run in folder.runs_inside() for each in _configs_in(run)]
    return []


def _has_editions(config: Config) -> bool:
    with suppress(InputError, KeyError):
        return hasattr(family_of(config).settings, "edition")
    return False

"""Opening a finished run, wherever its folder is now."""

import logging
import os
import re
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from rankwise.attacks.base import Attack
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.models.loaded import Run
from rankwise.models.model import BaseModel
from rankwise.models.parts import OWN_TARGETS, build_data
from rankwise.models.stored import stored_settings
from rankwise.processes import make_importable
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.migrate import completed_metrics
from rankwise.record.result import Result
from rankwise.record.user_code import OPENED_PARTS, code_record, own_modules, targets_in
from rankwise.runs.checkpoint import load_weights, read_checkpoint
from rankwise.runs.past import PLACES, own_past

log = logging.getLogger(__name__)


def open_run(run: str | os.PathLike[str], trust_code: bool) -> Run:
    """Open a finished run on the CPU, as `rankwise.load` does."""
    folder = RunFolder(run)
    result = folder.read_finished()
    model = load_model(folder, result, trust_code)
    opened = model.as_loaded_run(result, folder.path)
    opened._read_data = partial(_reread_splits, folder, result, model)
    return opened


def _reread_splits(folder: RunFolder, result: Result, model: BaseModel, root: str | None) -> Splits:
    """Read a finished run's splits again: from any `root`, or else from where the run read them.

    Raises `InputError` if the data is not what the run was trained on.
    """
    from rankwise.data.storage import only_reading

    config, facts = deepcopy(result.config), model.facts
    keys, then = config["data"], Path(result.environment.get("working_folder", ""))
    if root:
        keys["root"] = root
    for key in PLACES:
        if keys.get(key) and not root and (then / keys[key]).exists():
            keys[key] = str(then / keys[key])
    # A run folder can come from anyone, so a place that only it names is never written to.
    with only_reading([keys[key] for key in ("root", "cache") if keys.get(key) and not root]):
        data = build_data(stored_settings(config), facts, own_past(folder, result, facts))
    if data.digest != result.data_digest:
        raise InputError(
            f"The data has changed since {folder.path} was trained. Restore it, or name the folder "
            "that holds it as root=."
        )
    return model.adapt_data(data)


def load_model(folder: RunFolder, result: Result, trust_code: bool) -> BaseModel:
    """Rebuild a stored run's model, with its weights and its recorded metrics.

    A run that names code outside rankwise raises `InputError`, unless `trust_code` is set. Then its
    modules are made importable, and run.
    """
    (_make_user_code_importable if trust_code else _refuse_foreign_code)(result.config)
    settings, family = stored_settings(result.config), family_of(result.config)
    if settings.model.dimension_only:
        from rankwise.runs.dimension_job import stored_facts  # it imports pandas

        model = family.model(settings, None, stored_facts(folder))
    else:
        saved = read_checkpoint(folder)
        model = family.model(settings, None, saved["facts"])
        load_weights(model.nets.eval(), saved["weights"], folder)
    model.recorded = completed_metrics(result.metrics)
    return model


def _refuse_foreign_code(config: Config) -> None:
    """Refuse a config with a `_target_` that is not ours. A run folder can come from anyone."""
    foreign = []
    for group in OPENED_PARTS:
        for key, value in config[group].items():
            place = "network" if group == "model" else group if key == "_target_" else "argument"
            foreign += [name for name in targets_in({key: value}) if not _is_ours(name, place)]
    if foreign:
        raise InputError(
            f"This run would run code from outside rankwise: {', '.join(dict.fromkeys(foreign))}. "
            "If you trust it, pass --trust-code, or trust_code=True in Python."
        )


def _is_ours(target: str, place: str) -> bool:
    """Whether `target` is one of rankwise's own for this `place`: data, a network or an attack."""
    if place == "attack" and re.fullmatch(r"rankwise\.attacks(\.\w+)+", target):
        with suppress(ImportError, AttributeError, TypeError):
            return issubclass(resolve_name(target), Attack)
    package = {"data": "rankwise.data", "network": "rankwise.nets"}.get(place)
    return target in OWN_TARGETS and target.rpartition(".")[0] == package


def _make_user_code_importable(config: Config) -> None:
    """Put the folders of a run's user modules on `sys.path`, and warn of any edited since.

    They are looked for in the working folder, and else where they were when the run was trained.
    """
    if not own_modules(config):
        return
    make_importable([str(Path.cwd()), *(config.get("source_folders") or ())])
    then = config.get("source") or {}
    for name, digest in code_record(config, []).items():
        if then.get(name, digest) != digest:
            log.warning("%s has been edited since this run was trained.", name)

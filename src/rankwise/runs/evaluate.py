"""`rankwise evaluate`: measure a finished run again, and add the result to its folder."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rankwise.config.evaluation import FILES, evaluation_config, evaluation_request
from rankwise.errors import InputError
from rankwise.models.stored import stored_settings
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.result import Result
from rankwise.settings.fields import override_key

if TYPE_CHECKING:
    from rankwise.data.splits import Splits
    from rankwise.models.model import BaseModel

NAMING = ("root", *FILES, "_target_")
"""The `data.*` keys by which the user names data that is not the run's own."""
OTHER_DATA = "This is not the data that the run was trained and first measured on."


@dataclass(frozen=True)
class Evaluation:
    """One evaluation of a finished run, and the file in which it is stored."""

    config: Config
    metrics: dict[str, Any]
    warnings: list[str]
    path: Path


def evaluate(
    folder: RunFolder, jobs: Sequence[Sequence[str]], trust_code: bool
) -> Iterator[Evaluation]:
    """Measure a finished run under each list of overrides, and store and yield each result.

    All the lists are checked before the first evaluation starts.
    """
    result = folder.read_finished()
    requests = [evaluation_request(result.config, overrides) for overrides in jobs]

    from rankwise.ops.precision import no_tf32
    from rankwise.runs import machine
    from rankwise.runs.load import load_model
    from rankwise.runs.measuring import resumable
    from rankwise.training.devices import choose_device

    model = load_model(folder, result, trust_code)
    for overrides, request in zip(jobs, requests, strict=True):
        typed = set(map(override_key, overrides))
        config = evaluation_config(request, result.config, typed)
        model.run = stored_settings(config)
        model.earlier_evaluations = len(list(folder.evaluations.glob("*.json")))
        device, data = (
            choose_device(request.trainer),
            _evaluation_data(folder, result, model, config, typed),
        )
        with machine.cpu_threads(config["threads"]), no_tf32(), resumable(model, data, folder):
            model.nets.to(device)
            metrics, warnings = model.measure(data)
            environment = machine.environment(device)
            if data.digest != result.data_digest:
                warnings.append(OTHER_DATA)
            content = {
                "overrides": list(overrides),
                "config": config,
                "metrics": metrics,
                "warnings": warnings,
                "environment": environment,
            }
            classifies = model.run.model.LABELLED
            path = folder.add_evaluation(
                content, partial(model.write_verdicts, data) if classifies else None
            )
        yield Evaluation(config, metrics, warnings, path)


def _evaluation_data(
    folder: RunFolder, result: Result, model: "BaseModel", config: Config, typed: set[str]
) -> "Splits":
    """Build the splits to measure on: the run's own, or other data that a `typed` key names.

    Raises `InputError` if the data has other columns or another shape than in training, or has
    changed although no `typed` key names it.
    """
    from rankwise.data.storage import only_reading
    from rankwise.models.parts import build_data
    from rankwise.runs.past import own_past, past_for_other_data

    facts = model.facts
    # A run folder can come from anyone, so a place that only it names is never written to.
    stored = [config["data"].get(key) for key in ("root", "cache") if f"data.{key}" not in typed]
    with only_reading(list(filter(None, stored))):
        data = model.adapt_data(build_data(model.run, facts, own_past(folder, result, facts)))
        if data.digest == result.data_digest:
            return data
        _check_same_features(facts, data.shape, data.layout)
        if not typed & {f"data.{key}" for key in NAMING}:
            raise _changed_data_error(config["data"])
        past = past_for_other_data(folder, result, facts, config, "data.test_path" in typed)
        return model.adapt_data(build_data(model.run, facts, past))


def _changed_data_error(data: Config) -> InputError:
    """Make the error for data that has changed since training, with the keys that accept it."""
    keys = ["_target_"] if "arguments" in data else [key for key in FILES if data.get(key)]
    named = [f"data.{key}={data[key]}" for key in keys] or ["data.root=FOLDER"]
    return InputError(
        "The data has changed since this run was trained. Restore it, or to measure the run on "
        f"what is there now, name it: {shlex.join(named)}"
    )


def _check_same_features(facts: Config, shape: tuple[int, ...], layout: Config | None) -> None:
    """Refuse new data whose columns or sample shape differ from what the networks expect."""
    from rankwise.data.files.phrases import listing

    then, now = ((each or {}).get("names", []) for each in (facts.get("layout"), layout))
    if lost := [name for name in then if name not in now]:
        change = f"it lacks the columns {listing(lost)}"
    elif then != now:
        change = f"its columns were {listing(then)}, and are now {listing(now)}"
    elif tuple(facts["shape"]) != shape:
        change = f"its samples had shape {tuple(facts['shape'])}, and now have {shape}"
    else:
        return
    raise InputError(
        f"The data has changed since this run was trained: {change}. Restore it, or train again."
    )

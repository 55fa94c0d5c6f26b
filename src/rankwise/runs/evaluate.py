"""`rankwise evaluate`: measure a finished run again, and add the result to its folder."""

import shlex
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from rankwise.config.groups import changed, checked_attack
from rankwise.config.quoting import escaped_values
from rankwise.config.schema import shipped
from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.models.stored import stored_settings
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config, flatten
from rankwise.record.result import Result
from rankwise.settings.data import FileSettings
from rankwise.settings.fields import override_key
from rankwise.settings.trainer import DeviceSettings

if TYPE_CHECKING:
    from rankwise.data.splits import Splits
    from rankwise.models.model import BaseModel

NOT_SETTABLE = ("attack.name", "attack._target_", "attack.fraction")
THREAT = ("epsilon", "norm", "fraction")
FILES = ("path", "test_path")
HELD_OUT = ("root", *FILES, "n_validation", "n_test")
NAMING = ("root", *FILES, "_target_")
"""The `data.*` keys by which the user names data that is not the run's own."""


@dataclass
class Request:
    """What an evaluation may change. The rest comes from the stored run."""

    evaluation: Any
    attack: dict[str, Any]
    data: FileSettings
    trainer: DeviceSettings = field(default_factory=DeviceSettings)


@dataclass(frozen=True)
class Evaluation:
    config: Config
    metrics: dict[str, Any]
    warnings: list[str]
    path: Path


def evaluate(
    folder: RunFolder, jobs: Sequence[Sequence[str]], trust_code: bool
) -> Iterator[Evaluation]:
    """One evaluation for each list of overrides. All are checked before the first starts."""
    result = folder.read_finished()
    requests = [_request(escaped_values(result.config), overrides) for overrides in jobs]

    from rankwise.ops.precision import no_tf32
    from rankwise.runs import machine
    from rankwise.runs.load import load_model
    from rankwise.training.devices import choose_device

    model = load_model(folder, result, trust_code)
    for overrides, request in zip(jobs, requests, strict=True):
        typed = set(map(override_key, overrides))
        config = _applied(request, result.config, typed)
        model.run = stored_settings(config)
        device, data = choose_device(request.trainer), _data(folder, result, model, config, typed)
        with machine.cpu_threads(config["threads"]), no_tf32():
            model.nets.to(device)
            metrics, warnings = model.measure(data)
            environment = machine.environment(device)
        if data.digest != result.data_digest:
            warnings.append("This is not the data that the run was trained and first measured on.")
        path = folder.add_evaluation(
            {
                "overrides": list(overrides),
                "config": config,
                "metrics": metrics,
                "warnings": warnings,
                "environment": environment,
            }
        )
        yield Evaluation(config, metrics, warnings, path)


def _data(
    folder: RunFolder, result: Result, model: "BaseModel", config: Config, typed: set[str]
) -> "Splits":
    """The run's own splits. Other data is measured only if one of the keys `typed` names it."""
    from rankwise.data.storage import only_reading
    from rankwise.models.parts import build_data
    from rankwise.runs.past import own_past, past_for_other_data

    facts = model.facts
    # A run folder can come from anyone, so a place that only it names is never written to.
    stored = [config["data"].get(key) for key in ("root", "cache") if f"data.{key}" not in typed]
    with only_reading(list(filter(None, stored))):
        data = model.matched(build_data(model.run, facts, own_past(folder, result, facts)))
        if data.digest == result.data_digest:
            return data
        _check_fit(facts, data.shape, data.layout)
        if not typed & {f"data.{key}" for key in NAMING}:
            raise _changed(config["data"])
        past = past_for_other_data(folder, result, facts, config, "data.test_path" in typed)
        return model.matched(build_data(model.run, facts, past))


def _changed(data: Config) -> InputError:
    keys = ["_target_"] if "arguments" in data else [key for key in FILES if data.get(key)]
    named = [f"data.{key}={data[key]}" for key in keys] or ["data.root=FOLDER"]
    return InputError(
        "The data has changed since this run was trained. Restore it, or to measure the run on "
        f"what is there now, name it: {shlex.join(named)}"
    )


def _check_fit(facts: Config, shape: tuple[int, ...], layout: Config | None) -> None:
    """Changed data can be measured only if its samples still mean what the networks expect."""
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


def _request(stored: Config, overrides: Sequence[str]) -> Request:
    """The run's own settings, changed by `overrides`."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    changes = {override.key_or_group: override.value() for override in parsed}
    request = Request(
        family_of(stored).settings.EVALUATION(**stored["evaluation"]),
        _attack(stored, changes.pop("attack", None)),
        FileSettings("", "", **{key: stored["data"].get(key) for key in HELD_OUT}),
    )
    # Of a user's own function we know no keys. Naming it accepts whatever it now returns.
    known = ["_target_"] if "arguments" in stored["data"] else stored["data"].keys() & HELD_OUT
    keys = flatten(asdict(request) | {"data": dict.fromkeys(sorted(known))})
    allowed = [key for key in keys if key not in NOT_SETTABLE]
    for key in changes:
        if key not in allowed:
            raise _not_settable(key, allowed, request.attack)
    if changes.get("data._target_", target := stored["data"]["_target_"]) != target:
        raise InputError(f"data._target_ can only name this run's own function, {target}.")
    request = changed(request, changes)
    request.attack = request.attack and checked_attack(request.attack)
    return request


def _attack(stored: Config, name: object) -> Config:
    """The named attack, or the training one, with the threat that the run was trained for."""
    if not family_of(stored).settings.LABELLED:
        if name is not None:
            raise InputError(
                f"attack={name} needs a classifier, and this run is of {stored['model']['name']}."
            )
        return {}
    trained, name = stored["attack"], str(name or stored["attack"]["name"])
    attacks = shipped("attack") | {trained["name"]: trained}
    if name not in attacks:
        raise InputError(f"There is no attack={name}. Choose from {', '.join(attacks)}.")
    # Steps belong to the attack that they were chosen for, and their size to its ε.
    carried = {key: trained[key] for key in THREAT if key in trained} | {"step_size": None}
    return {key: carried.get(key, value) for key, value in attacks[name].items()}


def _not_settable(key: str, allowed: list[str], attack: Config) -> InputError:
    for name in ("pgd", "apgd"):
        if (
            attack
            and key not in NOT_SETTABLE
            and key in flatten(shipped("attack")[name], "attack.")
        ):
            return InputError(
                f"{key} does not apply to attack={attack['name']}. Add attack={name}."
            )
    takes = [*(["attack"] if attack else []), *allowed]
    return InputError(f"`rankwise evaluate` cannot set {key}. It takes {', '.join(takes)}.")


def _applied(request: Request, stored: Config, typed: set[str]) -> Config:
    """`attack` stays the training attack, so that the two are never confused."""
    config, data = deepcopy(stored), asdict(request.data)
    config["data"] |= {key: data[key] for key in HELD_OUT if key in stored["data"]}
    # A single file was the test set of a network trained elsewhere, and so is a single new one.
    named = [key for key in FILES if f"data.{key}" in typed]
    single = len({stored["data"].get(key) for key in FILES}) == 1 == len(named)
    if single and stored["model"].get("weights"):
        config["data"] |= dict.fromkeys(FILES, data[named[0]])
    config["evaluation"] = asdict(request.evaluation)
    return config | ({"evaluation_attack": request.attack} if request.attack else {})

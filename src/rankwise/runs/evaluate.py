"""`rankwise evaluate`: measure a finished run again, and add the result to its folder."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config, flatten
from rankwise.runs.groups import changed, checked_attack
from rankwise.runs.schema import shipped
from rankwise.settings.data import DataSettings
from rankwise.settings.fields import override_key
from rankwise.settings.trainer import DeviceSettings

NOT_SETTABLE = ("attack.name", "attack._target_", "attack.fraction")
THREAT = ("epsilon", "norm", "fraction")
HELD_OUT = ("root", "n_validation", "n_test")


@dataclass
class Request:
    """What an evaluation may change. The rest comes from the stored run."""

    evaluation: Any
    attack: dict[str, Any]
    data: DataSettings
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
    requests = [_request(result.config, overrides) for overrides in jobs]

    from rankwise.data.storage import only_reading
    from rankwise.models.parts import build_data
    from rankwise.ops.precision import no_tf32
    from rankwise.runs import machine
    from rankwise.runs.load import load_model
    from rankwise.training.devices import choose_device

    model = load_model(folder, result, trust_code)
    for overrides, request in zip(jobs, requests, strict=True):
        config = model.config = _applied(request, result.config)
        # A run folder can come from anyone, so a place that only it names is never written to.
        typed = set(map(override_key, overrides))
        stored = [
            config["data"].get(key) for key in ("root", "cache") if f"data.{key}" not in typed
        ]
        with only_reading(list(filter(None, stored))):
            device, data = choose_device(request.trainer), build_data(config, model.facts)
        if data.digest != result.data_digest:
            _check_fit(model.facts, data.shape, data.layout)
        with machine.cpu_threads(config["threads"]), no_tf32():
            model.nets.to(device)
            metrics, warnings = model.measure(data)
            environment = machine.environment(device)
        if data.digest != result.data_digest:
            warnings.append("The data files are not the ones that this run was trained on.")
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
        DataSettings("", "", **{key: stored["data"].get(key) for key in HELD_OUT}),
    )
    keys = flatten(asdict(request) | {"data": dict.fromkeys(HELD_OUT)})
    allowed = [key for key in keys if key not in NOT_SETTABLE]
    if "arguments" in stored["data"]:  # a user's own data has no keys that we know
        allowed = [key for key in allowed if not key.startswith("data.")]
    for key in changes:
        if key not in allowed:
            raise _not_settable(key, allowed, request.attack)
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


def _applied(request: Request, stored: Config) -> Config:
    """`attack` stays the training attack, so that the two are never confused."""
    config, data = deepcopy(stored), asdict(request.data)
    config["data"] |= {key: data[key] for key in HELD_OUT if key in stored["data"]}
    config["evaluation"] = asdict(request.evaluation)
    return config | ({"evaluation_attack": request.attack} if request.attack else {})

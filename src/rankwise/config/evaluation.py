"""The settings that `rankwise evaluate` may change in a stored run."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from typing import Any

from rankwise.config.groups import checked_attack, with_changes
from rankwise.config.overrides import parse_overrides
from rankwise.config.quoting import escaped_values
from rankwise.config.schema import shipped_choices
from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.record.identity import Config, flatten
from rankwise.settings.data import FileSettings
from rankwise.settings.trainer import DeviceSettings

NOT_SETTABLE = ("attack.name", "attack._target_", "attack.fraction")
THREAT = ("epsilon", "norm", "fraction")
FILES = ("path", "test_path")
HELD_OUT = ("root", *FILES, "n_validation", "n_test")


@dataclass
class EvaluationRequest:
    """The settings that an evaluation may change. The rest come from the stored run."""

    evaluation: Any
    attack: dict[str, Any]
    data: FileSettings
    trainer: DeviceSettings = field(default_factory=DeviceSettings)


def evaluation_request(stored: Config, overrides: Sequence[str]) -> EvaluationRequest:
    """Return the checked settings with which `rankwise evaluate` measures a stored run again.

    They are the run's own evaluation settings, attack and held-out data, changed by the
    `overrides`. An override of any other key is refused.
    """
    stored, parsed = escaped_values(stored), parse_overrides(overrides)
    changes = {override.key_or_group: override.value() for override in parsed}
    request = EvaluationRequest(
        family_of(stored).settings.EVALUATION(**stored["evaluation"]),
        _evaluation_attack(stored, changes.pop("attack", None)),
        FileSettings("", "", **{key: stored["data"].get(key) for key in HELD_OUT}),
    )
    # Of a user's own function we know no keys. Naming it accepts whatever it now returns.
    known = ["_target_"] if "arguments" in stored["data"] else stored["data"].keys() & HELD_OUT
    keys = flatten(asdict(request) | {"data": dict.fromkeys(sorted(known))})
    allowed = [key for key in keys if key not in NOT_SETTABLE]
    for key in changes:
        if key not in allowed:
            raise _not_settable_error(key, allowed, request.attack)
    if changes.get("data._target_", target := stored["data"]["_target_"]) != target:
        raise InputError(f"data._target_ can only name this run's own function, {target}.")
    request = with_changes(request, changes)
    request.attack = request.attack and checked_attack(request.attack)
    return request


def _evaluation_attack(stored: Config, name: object) -> Config:
    """Return the config of the attack `name`, or of the training attack if `name` is None.

    It takes the run's own ε, norm and fraction, and its step size is reset. A generative run gets
    an empty config. An unknown name, or any name for a generative run, is refused.
    """
    if not family_of(stored).settings.LABELLED:
        if name is not None:
            raise InputError(
                f"attack={name} needs a classifier, and this run is of {stored['model']['name']}."
            )
        return {}
    trained, name = stored["attack"], str(name or stored["attack"]["name"])
    attacks = shipped_choices("attack") | {trained["name"]: trained}
    if name not in attacks:
        raise InputError(f"There is no attack={name}. Choose from {', '.join(attacks)}.")
    # Steps belong to the attack that they were chosen for, and their size to its ε.
    carried = {key: trained[key] for key in THREAT if key in trained} | {"step_size": None}
    return {key: carried.get(key, value) for key, value in attacks[name].items()}


def _not_settable_error(key: str, allowed: list[str], attack: Config) -> InputError:
    """Make the error for a key that `rankwise evaluate` cannot set, with what to do instead."""
    for name in ("pgd", "apgd"):
        its_keys = flatten(shipped_choices("attack")[name], "attack.")
        if attack and key not in NOT_SETTABLE and key in its_keys:
            return InputError(
                f"{key} does not apply to attack={attack['name']}. Add attack={name}."
            )
    takes = [*(["attack"] if attack else []), *allowed]
    return InputError(f"`rankwise evaluate` cannot set {key}. It takes {', '.join(takes)}.")


def evaluation_config(request: EvaluationRequest, stored: Config, typed: set[str]) -> Config:
    """Return a copy of a run's stored config, with a request's settings in it.

    The request's attack becomes `evaluation_attack`, and `attack` stays the training attack. For a
    network trained elsewhere on one file, a single file among the `typed` keys replaces both
    `data.path` and `data.test_path`.
    """
    config, data = deepcopy(stored), asdict(request.data)
    config["data"] |= {key: data[key] for key in HELD_OUT if key in stored["data"]}
    # A single file was the test set of a network trained elsewhere, and so is a single new one.
    named = [key for key in FILES if f"data.{key}" in typed]
    single = len({stored["data"].get(key) for key in FILES}) == 1 == len(named)
    if single and "weights" in stored["model"]:
        config["data"] |= dict.fromkeys(FILES, data[named[0]])
    config["evaluation"] = asdict(request.evaluation)
    return config | ({"evaluation_attack": request.attack} if request.attack else {})

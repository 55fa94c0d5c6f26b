"""`rankwise evaluate`: measure a finished run again, and add the result to its folder."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.settings.attack import ATTACKS, NoAttackSettings, PgdSettings
from rankwise.settings.classifier import CLASSIFIERS
from rankwise.settings.evaluate import EvaluateSettings, HeldOutSettings
from rankwise.settings.evaluation import EVALUATIONS
from rankwise.settings.fields import check_rules, walk

NOT_SETTABLE = ("attack.name", "attack.fraction")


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
    requests = [_settings(result.config, overrides) for overrides in jobs]

    from rankwise.runs import machine
    from rankwise.runs.build import build_data
    from rankwise.runs.families import family_of
    from rankwise.runs.load import load_nets

    nets, _ = load_nets(folder, result, trust_code)
    for overrides, request in zip(jobs, requests, strict=True):
        config = _applied(request, result.config)
        device = machine.choose_device(request.trainer)
        data = build_data(config)
        with machine.cpu_threads(config["threads"]):
            metrics, warnings = family_of(config).measure(nets.to(device), data, config)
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


def _settings(stored: Config, overrides: Sequence[str]) -> EvaluateSettings:
    """The run's own settings, changed by `overrides`."""
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    changes = {override.key_or_group: override.value() for override in parsed}
    schema = EvaluateSettings(
        EVALUATIONS[stored["model"]["family"]](**stored["evaluation"]),
        _attack(stored, changes.pop("attack", None)),
        HeldOutSettings(*(stored["data"].get(key) for key in ("root", "n_validation", "n_test"))),
    )
    allowed = [key for key, *_ in walk(schema) if key not in NOT_SETTABLE]
    if "arguments" in stored["data"]:  # a user's own data has no keys that we know
        allowed = [key for key in allowed if not key.startswith("data.")]
    config = OmegaConf.structured(schema)
    for key, value in changes.items():
        if key not in allowed:
            raise _not_settable(key, allowed, schema)
        try:
            OmegaConf.update(config, key, value)
        except OmegaConfBaseException as error:
            raise InputError(f"{key}={value}: {str(error).splitlines()[0]}.") from None
    settings = cast(EvaluateSettings, OmegaConf.to_object(config))
    check_rules(settings)
    if settings.attack:
        settings.attack.check()
    return settings


def _attack(stored: Config, name: object) -> NoAttackSettings | None:
    """The named attack, or the training one, with the training values of the keys they share."""
    if stored["model"]["family"] not in CLASSIFIERS:
        if name is not None:
            raise InputError(
                f"attack={name} needs a classifier, and this run is of {stored['model']['name']}."
            )
        return None
    name = name or stored["attack"]["name"]
    if not isinstance(name, str) or name not in ATTACKS:
        raise InputError(f"There is no attack={name}. Choose from {', '.join(ATTACKS)}.")
    # A step size belongs to the ε that it was chosen for, so it is not carried over.
    shared = {item.name for item in fields(ATTACKS[name])} - {"name", "step_size"}
    return ATTACKS[name](**{key: value for key, value in stored["attack"].items() if key in shared})


def _not_settable(key: str, allowed: list[str], schema: EvaluateSettings) -> InputError:
    pgd_keys = [name for name, *_ in walk(PgdSettings(), "attack.") if name not in NOT_SETTABLE]
    if schema.attack and key in pgd_keys:
        return InputError(f"{key} does not apply to attack={schema.attack.name}. Add attack=pgd.")
    takes = [*(["attack"] if schema.attack else []), *allowed]
    return InputError(f"`rankwise evaluate` cannot set {key}. It takes {', '.join(takes)}.")


def _applied(request: EvaluateSettings, stored: Config) -> Config:
    """`attack` stays the training attack, so that the two are never confused."""
    config = deepcopy(stored)
    config["data"] |= {k: v for k, v in asdict(request.data).items() if k in stored["data"] or v}
    config["evaluation"] = asdict(request.evaluation)
    if request.attack:
        config["evaluation_attack"] = asdict(request.attack)
    return config

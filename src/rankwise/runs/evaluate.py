"""`rankwise evaluate`: measure a finished run again, and add the result to its folder."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.settings.evaluate import EvaluateSettings
from rankwise.settings.fields import check_rules, walk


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

    nets = load_nets(folder, result, trust_code)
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
    allowed = [key for key, *_ in walk(EvaluateSettings())]
    data = {key: stored["data"][key] for key in ("root", "n_validation", "n_test")}
    config = OmegaConf.merge(
        OmegaConf.structured(EvaluateSettings), {"data": data, "evaluation": stored["evaluation"]}
    )
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        key = override.key_or_group
        if key not in allowed:
            raise InputError(
                f"`rankwise evaluate` cannot set {key}. It takes {', '.join(allowed)}."
            )
        try:
            OmegaConf.update(config, key, override.value())
        except OmegaConfBaseException as error:
            raise InputError(f"{override.input_line}: {str(error).splitlines()[0]}.") from None
    settings = cast(EvaluateSettings, OmegaConf.to_object(config))
    check_rules(settings)
    return settings


def _applied(request: EvaluateSettings, stored: Config) -> Config:
    config = deepcopy(stored)
    config["data"] |= asdict(request.data)
    config["evaluation"] = asdict(request.evaluation)
    return config

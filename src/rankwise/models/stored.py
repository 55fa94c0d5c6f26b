"""From the config in a run's record back to the typed settings that it was written from."""

from dataclasses import fields
from typing import Any

from rankwise.models import family_of
from rankwise.record.identity import Config
from rankwise.settings.data import DataSettings, OwnDataSettings
from rankwise.settings.run import ReattackedSettings, RunSettings
from rankwise.settings.trainer import TrainerSettings


def stored_settings(config: Config) -> RunSettings:
    """The typed settings of a stored run or evaluation. Nothing is composed or checked again.

    A key that the record lacks is null, which means what runs did before that key existed. It never
    takes today's default, so a default can change without changing a stored run.
    """
    model = family_of(config).settings
    groups = {
        "data": _data_class(config["data"]),
        "model": model,
        "evaluation": model.EVALUATION,
        "trainer": TrainerSettings,
    }
    typed = {name: _instance(kind, config[name]) for name, kind in groups.items()}
    run = ReattackedSettings if "evaluation_attack" in config else RunSettings
    return _instance(run, config | typed)


def _data_class(stored: Config) -> type:
    """Return the dataclass of `data.*` keys that has the most of the `stored` keys.

    The `_target_` cannot tell which it is, since a user may set any.
    """
    kinds: list[Any] = [DataSettings, *DataSettings.__subclasses__(), OwnDataSettings]
    return max(kinds, key=lambda kind: sum(item.name in stored for item in fields(kind)))


def _instance(kind: type, stored: Config) -> Any:
    """The dataclass `kind` with the `stored` values, and null for each field that they lack."""
    return kind(**{item.name: stored.get(item.name) for item in fields(kind)})

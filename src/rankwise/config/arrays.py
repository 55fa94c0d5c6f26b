"""The settings of a model that is trained on an array in memory, without starting Hydra."""

from collections.abc import Mapping
from typing import Any

from omegaconf import OmegaConf

from rankwise.config.checks import checked_settings
from rankwise.config.groups import apply_changes
from rankwise.config.schema import model_schema, read_recipe, shipped_choices
from rankwise.errors import InputError
from rankwise.settings.data import FileSettings
from rankwise.settings.run import RunSettings


def array_settings(family: str, model: str, changes: Mapping[str, Any]) -> RunSettings:
    """Return the checked settings for training `model` on an array in memory, without Hydra.

    They are those of `data=file` with the small recipe for points, and `changes` by dotted key.
    Several devices and `init_from` are refused. The model's recipe must be the same for all kinds
    of data.
    """
    data, recipe = FileSettings("file", "rankwise.data.file"), read_recipe(model, "points", "small")
    recipe["model"]["name"] = model
    schema = RunSettings(
        data,
        attack={"name": "none"},
        optimizer=shipped_choices("optimizer")["adam"],
        **model_schema(family),
    )
    config: Any = OmegaConf.merge(OmegaConf.structured(schema), recipe)
    plain = {
        key: value.item() if hasattr(value, "item") else value for key, value in changes.items()
    }
    settings = checked_settings(apply_changes(config, plain), list(changes), folders=[])
    if settings.trainer.ranks > 1 or settings.init_from:
        raise InputError("Several devices and init_from need a run folder. Use `rankwise train`.")
    return settings

"""The typed configs, under the names that the files in conf/ use for them."""

from hydra.core.config_store import ConfigStore

from rankwise.settings.attack import ATTACKS
from rankwise.settings.baselines import IwganSettings, WaeSettings, WganSettings
from rankwise.settings.classifier import ClassifierSettings
from rankwise.settings.cnn import CnnSettings, TrainedSettings
from rankwise.settings.data import (
    CelebaSettings,
    DataSettings,
    FileSettings,
    MnistSettings,
    SampledSettings,
    SpiralSettings,
)
from rankwise.settings.evaluation import EVALUATIONS
from rankwise.settings.fields import walk
from rankwise.settings.lwgan import LwganSettings
from rankwise.settings.nested import NestedSettings
from rankwise.settings.run import LoggerSettings, RunSettings, WandbSettings

SCHEMAS: dict[tuple[str | None, str], type] = {
    (None, "run_schema"): RunSettings,
    ("data", "sampled_schema"): SampledSettings,
    ("data", "mnist_schema"): MnistSettings,
    ("data", "spiral_schema"): SpiralSettings,
    ("data", "cifar10_schema"): DataSettings,
    ("data", "celeba_schema"): CelebaSettings,
    ("data", "file_schema"): FileSettings,
    ("model", "lwgan_schema"): LwganSettings,
    ("model", "nested_schema"): NestedSettings,
    ("model", "iwgan_schema"): IwganSettings,
    ("model", "wae_schema"): WaeSettings,
    ("model", "wgan_schema"): WganSettings,
    ("model", "cnn_schema"): CnnSettings,
    ("model", "trained_schema"): TrainedSettings,
    ("model", "classifier_schema"): ClassifierSettings,
    **{("attack", f"{name}_schema"): schema for name, schema in ATTACKS.items()},
    **{("evaluation", f"{family}_schema"): schema for family, schema in EVALUATIONS.items()},
    ("logger", "wandb_schema"): WandbSettings,
    ("logger", "none_schema"): LoggerSettings,
}


def register_schemas() -> None:
    for (group, name), schema in SCHEMAS.items():
        ConfigStore.instance().store(name, schema, group)


def known_keys() -> set[str]:
    """The dotted keys of every schema, whichever data, model and logger they belong to."""
    return {
        key
        for (group, _), schema in SCHEMAS.items()
        for key, *_ in walk(schema(), f"{group}." if group else "")
    }

"""Writes config.md from the typed configs (`make reference`). A test keeps it current."""

import json
from pathlib import Path
from typing import Any

from rankwise.settings.attack import PgdSettings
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
from rankwise.settings.evaluation import ClassifierEvaluation, CnnEvaluation, GenerativeEvaluation
from rankwise.settings.fields import walk
from rankwise.settings.launcher import LauncherSettings
from rankwise.settings.lwgan import LwganSettings
from rankwise.settings.nested import NestedSettings
from rankwise.settings.run import RunSettings, WandbSettings

INTRODUCTION = """\
# Config keys

<!-- Written by `make reference` from src/rankwise/settings/. -->

Any key can be set on the command line as `KEY=VALUE`. The defaults below are the schema's. The
choice of `data`, `model` and `size` then sets networks, sizes and schedule, from `conf/preset/`;
`rankwise train --cfg job data=mnist` prints what a given choice ends up with.
"""

SECTIONS = {
    "Every run": ("", RunSettings),
    "`data=cifar10`": ("data.", DataSettings),
    "`data=s_curve`, `swiss_roll`, `hyperplane`, `ring` and `grid`": ("data.", SampledSettings),
    "`data=two_spirals`": ("data.", SpiralSettings),
    "`data=mnist`": ("data.", MnistSettings),
    "`data=celeba`": ("data.", CelebaSettings),
    "`data=file`": ("data.", FileSettings),
    "`model=lwgan` and `model=lwgan_published`": ("model.", LwganSettings),
    "`model=lwgan_nested`": ("model.", NestedSettings),
    "`model=iwgan`": ("model.", IwganSettings),
    "`model=wae`": ("model.", WaeSettings),
    "`model=wgan_gp`": ("model.", WganSettings),
    "Evaluating a generative model": ("evaluation.", GenerativeEvaluation),
    "`model=nn_5_10_2`, `nn_5_10_2_5` and `nn_5_10_2_5_8`": ("model.", ClassifierSettings),
    "`model=all_conv`": ("model.", CnnSettings),
    "A network trained elsewhere": ("model.", TrainedSettings),
    "`attack=pgd` (`attack=fgsm` has the first three)": ("attack.", PgdSettings),
    "Evaluating a classifier": ("evaluation.", ClassifierEvaluation),
    "Evaluating `all_conv`, or a network trained elsewhere": ("evaluation.", CnnEvaluation),
    "`logger=wandb`": ("logger.", WandbSettings),
    "The default launcher": ("hydra.launcher.", LauncherSettings),
}


def default(value: Any) -> str:
    if isinstance(value, str) and "${" in value:
        return "see right"
    return f"`{value if isinstance(value, str) else json.dumps(value).replace(' ', '')}`"


def rows(schema: type, prefix: str) -> dict[str, str]:
    return {
        key: f"| `{key}` | {default(value)} | {metadata['doc']} |"
        for key, value, metadata in walk(schema(), prefix)
        if "doc" in metadata
    }


def reference() -> str:
    """A section leaves out the rows that it shares with the one that its schema extends."""
    lines, titles = [INTRODUCTION], {schema: title for title, (_, schema) in SECTIONS.items()}
    for title, (prefix, schema) in SECTIONS.items():
        lines += [f"## {title}", ""]
        own, parent = rows(schema, prefix), schema.__base__
        if parent in titles:
            shared, unused = rows(parent, prefix), getattr(schema, "UNUSED", ())
            own = {key: row for key, row in own.items() if row != shared.get(key)}
            without = f", without {', '.join(f'`{key}`' for key in unused)}" if unused else ""
            lines += [f"The keys of {titles[parent]}{without}.", ""]
        if own:
            lines += ["| Key | Default | Meaning |", "| --- | --- | --- |", *own.values(), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference(), encoding="utf-8")

"""Writes config.md from the typed configs (`make reference`). A test keeps it current."""

import json
from pathlib import Path
from typing import Any

from rankwise.settings.attack import PgdSettings
from rankwise.settings.classifier import ClassifierSettings
from rankwise.settings.data import MnistSettings, SampledSettings, SpiralSettings
from rankwise.settings.evaluation import ClassifierEvaluation, GenerativeEvaluation
from rankwise.settings.fields import walk
from rankwise.settings.launcher import LauncherSettings
from rankwise.settings.lwgan import LwganSettings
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
    "`data=s_curve`, `swiss_roll`, `hyperplane`, `ring` and `grid`": ("data.", SampledSettings),
    "`data=two_spirals`": ("data.", SpiralSettings),
    "`data=mnist`": ("data.", MnistSettings),
    "`model=lwgan` and `model=lwgan_published`": ("model.", LwganSettings),
    "Evaluating LWGAN": ("evaluation.", GenerativeEvaluation),
    "`model=nn_5_10_2`, `nn_5_10_2_5` and `nn_5_10_2_5_8`": ("model.", ClassifierSettings),
    "`attack=pgd` (`attack=fgsm` has the first three)": ("attack.", PgdSettings),
    "Evaluating a classifier": ("evaluation.", ClassifierEvaluation),
    "`logger=wandb`": ("logger.", WandbSettings),
    "The default launcher": ("hydra.launcher.", LauncherSettings),
}


def default(value: Any) -> str:
    if isinstance(value, str) and "${" in value:
        return "see right"
    return f"`{value if isinstance(value, str) else json.dumps(value).replace(' ', '')}`"


def reference() -> str:
    lines = [INTRODUCTION]
    for title, (prefix, schema) in SECTIONS.items():
        lines += [f"## {title}", "", "| Key | Default | Meaning |", "| --- | --- | --- |"]
        lines += [
            f"| `{key}` | {default(value)} | {metadata['doc']} |"
            for key, value, metadata in walk(schema(), prefix)
            if "doc" in metadata
        ]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference(), encoding="utf-8")

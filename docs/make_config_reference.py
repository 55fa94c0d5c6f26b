"""Writes config.md from the typed configs (`make reference`). A test keeps it current."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from rankwise.config.schema import DATA_SCHEMAS, shipped_choices
from rankwise.models import FAMILIES
from rankwise.settings.attack import AttackSettings
from rankwise.settings.fields import walk_settings
from rankwise.settings.launcher import LauncherSettings
from rankwise.settings.run import RunSettings, WandbSettings
from rankwise.settings.trainer import REFUSED, TrainerSettings

INTRODUCTION = """\
# Config keys

<!-- Written by `make reference` from the settings in src/rankwise/. -->

Set any key on the command line as `KEY=VALUE`. To see the values that a run would use:

```bash
rankwise train --cfg job data=mnist model=wae
```

They can differ from the defaults below, because each model has a *recipe* in `conf/recipe/`: its
networks, sizes and schedule for each kind of data and each `size`. The *unrolled start* is part of
[the warm-up](lwgan.md#the-warm-up).
"""
LIGHTNING = "`trainer.` also takes [Lightning's own arguments](training.md#trainer-arguments): "


def lightnings_own() -> list[str]:
    """The arguments of Lightning's Trainer that need no row, since Lightning describes them."""
    names = [field.name for field in fields(TrainerSettings) if field.name not in REFUSED]
    return names[names.index("max_epochs") :]


def default(value: Any) -> str:
    if isinstance(value, str) and "${" in value:
        return "see right"
    return f"`{value if isinstance(value, str) else json.dumps(value).replace(' ', '')}`"


def rows(settings: Any, prefix: str) -> dict[str, str]:
    return {
        key: f"| `{key}` | {default(value)} | {metadata['doc']} |"
        for key, value, metadata in walk_settings(settings, prefix)
        if "doc" in metadata
    }


def users(group: str) -> dict[str, list[str]]:
    """The choices of a group, by the name of the schema that each rests on."""
    files, found = shipped_choices(group), {}
    for name in files:
        base = name
        while base in files:
            base = str(files[base]["defaults"][0])
        if name != "image_file":  # `data=file` chooses that one
            found.setdefault(base.removesuffix("_schema"), []).append(name)
    return found


def sections() -> dict[str, dict[str, str]]:
    def title(group: str, schema: str) -> str:
        return ", ".join(f"`{group}={name}`" for name in users(group)[schema])

    left_out = {f"trainer.{name}" for name in lightnings_own()}
    found = {
        "Every run": {k: row for k, row in rows(RunSettings(), "").items() if k not in left_out}
    }
    found |= {title("data", name): rows(each(), "data.") for name, each in DATA_SCHEMAS.items()}
    for name, family in FAMILIES.items():
        keys = rows(family.settings(), "model.") | rows(family.settings.EVALUATION(), "evaluation.")
        found[title("model", name)] = keys
    for name, keys in shipped_choices("attack").items():
        shared = {key: value for key, value in keys.items() if hasattr(AttackSettings, key)}
        described = rows(AttackSettings(**shared), "attack.")
        found[f"`attack={name}`"] = {f"attack.{key}": described[f"attack.{key}"] for key in shared}
    found["`logger=wandb`"] = rows(WandbSettings(), "logger.")
    return found | {"The default launcher": rows(LauncherSettings(), "hydra.launcher.")}


def name_repeated_keys(
    own: dict[str, str], described: set[str], earlier: dict[str, dict[str, str]]
) -> str:
    """List the keys that are described above, or name an earlier section if that is shorter."""

    def listed(keys: list[str]) -> str:
        names = ("model.refine*" if key.startswith("model.refine") else key for key in keys)
        return ", ".join(f"`{name}`" for name in dict.fromkeys(names))

    repeated = [key for key, row in own.items() if row in described]
    wordings = [listed(repeated)]
    for title, theirs in earlier.items():
        lacking = [key for key in theirs if key not in own]
        if lacking and all(theirs.get(key) == own[key] for key in repeated):
            wordings.append(f"the keys of {title.split(',')[0]}, except {listed(lacking)}")
    return min(wordings, key=len)


def reference() -> str:
    """The page. A section only names the keys that an earlier one describes in the same words."""
    lines, described = [INTRODUCTION], set()
    earlier: dict[str, dict[str, str]] = {}
    for title, own in sections().items():
        repeated = name_repeated_keys(own, described, earlier)
        new = [row for row in own.values() if row not in described]
        described.update(new)
        earlier[title] = own
        lines += [f"## {title}", ""] * bool(own)
        lines += ["| Key | Default | Meaning |", "| --- | --- | --- |", *new, ""] * bool(new)
        lines += [f"As above: {repeated}.", ""] * bool(repeated)
        if title == "Every run":
            lines += [LIGHTNING + ", ".join(f"`{name}`" for name in lightnings_own()) + ".", ""]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference(), encoding="utf-8")

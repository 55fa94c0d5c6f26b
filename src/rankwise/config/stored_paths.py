"""Finding the files that a stored command names from another folder, and refusing changed ones."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankwise.config.overrides import parse_overrides
from rankwise.config.paths import READ_PATHS
from rankwise.config.quoting import literal_text, quoted, quoted_template
from rankwise.errors import InputError
from rankwise.record.commands import escaped
from rankwise.record.folder import RunFolder
from rankwise.record.identity import HUB, PATHS, Config, flatten
from rankwise.record.user_code import source_record
from rankwise.settings.fields import override_key


@dataclass
class StoredPaths:
    """The files of the job with this `config` in `folder`, which ran in `working_folder`."""

    config: Config
    folder: RunFolder
    working_folder: str | None

    def found(self, key: str) -> str | None:
        """Return the path by which the job's file `key` is found from here, if it has one."""
        name = flatten(self.config).get(key)
        return name and _within(self._folder_of(key, name), name)

    def moved(self) -> dict[str, str]:
        """Return an override, by key, for each of the job's files that needs another path here."""
        values = flatten(self.config)
        found = {key: self.found(key) for key in READ_PATHS if values.get(key)}
        return {key: f"{key}={quoted(path)}" for key, path in found.items() if path != values[key]}

    def rewritten(self, argument: str) -> str:
        """Rewrite an override that names files so that they are found from this working folder."""
        if (key := override_key(argument)) not in READ_PATHS or "=" not in argument:
            return argument
        (override,) = parse_overrides([argument])
        swept = override.is_sweep_override()
        values = [*override.sweep_iterator()] if swept else [override.value()]
        texts = [getattr(value, "text", value) for value in values]

        def relocated(text: Any) -> Any:
            """Put its folder before a name. One with a `${...}` lies where the job's file does."""
            name = isinstance(text, str) and (literal_text(text) or flatten(self.config).get(key))
            return _within(escaped(self._folder_of(key, name)), text) if name else text

        if (found := list(map(relocated, texts))) == texts:
            return argument
        spelled = ("null" if text is None else quoted_template(str(text)) for text in found)
        return f"{argument.partition('=')[0]}={','.join(spelled)}"

    def refuse_changes(self, typed: set[str]) -> None:
        """Refuse a data file, weights file or user's module that has changed since the job ran.

        A file is accepted if its key is `typed`, and a module if any `_target_` is.
        """
        config = self.config | {group: dict(self.config[group]) for group in ("data", "model")}
        for key in ("data.root", *PATHS):
            group, name = key.split(".")
            config[group][name] = self.found(key)
        now = source_record(config, self.config.get("source_folders") or [])
        keys = {key.replace(".", "_"): key for key in PATHS}
        for name, digest in (config.get("source") or {}).items():
            if digest == now.get(name):
                continue
            cause = f"is missing, or has changed since {self.folder.path}"
            if name in keys and not {keys[name], "data.root"} & typed:
                raise InputError(
                    f"{self.found(keys[name])} {cause} read it. Restore it, or name the file to "
                    f"use with {keys[name]}=."
                )
            if name not in keys and not any(key.endswith("._target_") for key in typed):
                raise InputError(
                    f"The module {name} {cause} ran it. Restore it. For a new run with the code as "
                    "it is now, type its _target_ together with repeat=."
                )

    def _folder_of(self, key: str, name: str) -> str:
        """Return the folder to put before a stored file's name, or "" if it needs none.

        The file is looked for where the command ran, in `data.root`, here, and above the run.
        """
        name, here = name.removeprefix(HUB), Path.cwd()
        if Path(os.path.expanduser(name)).is_absolute():  # noqa: PTH111 (Path's can raise)
            return ""
        in_root = key in ("data.path", "data.test_path") and self.found("data.root")
        roots = [here / os.path.expanduser(in_root)] if in_root else []  # noqa: PTH111
        above = self.folder.path.resolve().parents
        for start in (Path(self.working_folder or here), *roots, here, *above):
            if os.path.exists(start / name):  # noqa: PTH110 (Path.exists can raise)
                is_found = start == here or (start in roots and not os.path.lexists(name))
                return "" if is_found else str(start)
        return ""


def _within(folder: str, name: str) -> str:
    """Put a folder, if there is one, before a file's name and after any `hf:`."""
    return re.sub(f"^({HUB})?", lambda start: start[0] + folder + "/", name) if folder else name

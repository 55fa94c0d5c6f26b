"""File names in overrides. A name is taken as typed, whatever Hydra's grammar makes of it.

That grammar applies only in `KEY=NAME`, and only if no such file exists. Then `'out=runs_${seed}'`
is filled in from a setting, a backslash before `${` keeps those two characters, and
`-m "data.path='a,b.csv',c.csv"` sweeps over two files.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, grammar_parser
from omegaconf.errors import OmegaConfBaseException

from rankwise.config.quoting import literal_text, quoted, quoted_template
from rankwise.errors import InputError
from rankwise.record.identity import HUB, PATHS
from rankwise.settings.fields import override_key

SWEPT_PATHS = ("init_from", *PATHS)
"""The keys in which a comma separates the files of a sweep."""
READ_PATHS = ("data.root", "data.cache", "evaluation.feature_weights", *SWEPT_PATHS)
PATH_KEYS = ("out", "repeat", *READ_PATHS)

_IN_QUOTES = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?=\s*(?:,|\Z))"""
_LISTED_NAME = re.compile(rf"(?s)\s*{_IN_QUOTES}\s*|(?:\$\{{.*?\}}|[^,])+")


def with_paths_quoted(arguments: Sequence[str], multirun: bool) -> list[str]:
    """Return the overrides with each file name quoted as a string of Hydra's grammar.

    Text that names an existing file is that file. In any other, quotes and `${...}` have Hydra's
    meaning, and so has a comma under `-m`.
    """
    roots = [
        _quoted_override(text, False, None) for text in arguments if _sets_key(text, "data.root")
    ]
    root = named_path(roots, "data.root")
    return [_quoted_override(text, multirun, root) for text in arguments]


def named_path(arguments: Sequence[str], key: str) -> str | None:
    """Return the file that `key` names among quoted overrides; of a sweep's files, the first.

    None if there is none, or if its name depends on other settings.
    """
    for text in [text for text in arguments if _sets_key(text, key)][-1:]:
        with suppress(HydraException, OmegaConfBaseException):
            if first := re.match(f"(?s){_IN_QUOTES}", text.partition("=")[2]):
                return str(OmegaConf.create({"name": _unquoted(first[0])}).name)
    return None


def refuse_missing_templates(arguments: Sequence[str], config: DictConfig) -> None:
    """Refuse a job whose override names, through a `${...}`, a data or weights file that is absent.

    The message has the name as it was typed, since that may be what the user's file is called.
    """
    for argument in arguments:
        if (key := override_key(argument)) in PATHS and "${" in argument:
            typed, name = _unquoted(argument.partition("=")[2]), str(OmegaConf.select(config, key))
            root = OmegaConf.select(config, "data.root")
            if literal_text(typed) is None and not (name.startswith(HUB) or _exists(name, root)):
                used = re.findall(r"\$\{([\w.]+)\}", typed)
                values = ", ".join(f"{each}={OmegaConf.select(config, each)}" for each in used)
                raise InputError(
                    f"{typed} does not exist, as it is typed or with its ${{...}} filled in"
                    f"{values and f' ({values})'}. Check {key}."
                )


def _sets_key(argument: str, key: str) -> bool:
    """Whether the override `argument` gives `key` a value. A deletion, `~key`, does not."""
    return override_key(argument) == key and not argument.startswith("~")


def _quoted_override(argument: str, multirun: bool, root: str | None) -> str:
    """Quote the file name, or each name of a sweep, in an override whose key takes a path."""
    key, _, value = argument.partition("=")
    if override_key(key) not in PATH_KEYS or value in ("", "null"):
        return argument
    is_list = (multirun and override_key(key) in SWEPT_PATHS) or re.match(_IN_QUOTES, value)
    names = _LISTED_NAME.findall(value) if is_list and not _exists(value, root) else [value]
    return f"{key}={','.join(_quoted_name(name, root) for name in names)}"


def _quoted_name(name: str, root: str | None) -> str:
    """Quote one file name: literally if the file exists, or else leaving any `${...}` active.

    A name that starts with a `~` which names no user is first made absolute.
    """
    if not _exists(name, root) and re.fullmatch(rf"(?s)\s*{_IN_QUOTES}\s*", name):
        name = _unquoted(name.strip())
    if os.path.expanduser(name).startswith("~"):  # noqa: PTH111 (it names no user, so Path's raises)
        name = str(Path.cwd() / name)
    return quoted(name) if _exists(name, root) or not _is_template(name) else quoted_template(name)


def _unquoted(text: str) -> str:
    """Return the text within a quoted string of Hydra's grammar."""
    return str(OverridesParser.create().parse_override(f"name={text}").value())


def _exists(name: str, root: str | None) -> bool:
    """Whether a file is in the working folder or `root`. Unlike `Path.exists`, it never raises."""
    name, root = (os.path.expanduser(each) for each in (name, root or ""))  # noqa: PTH111
    return os.path.lexists(name) or os.path.lexists(os.path.join(root, name))  # noqa: PTH118


def _is_template(name: str) -> bool:
    """Whether a file name holds a well-formed `${...}` for OmegaConf to fill in."""
    with suppress(OmegaConfBaseException):
        return "${" in name and grammar_parser.parse(name) is not None
    return False

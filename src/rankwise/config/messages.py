"""Turning Hydra's and OmegaConf's errors into one message that names a remedy."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import GrammarParseError, InterpolationResolutionError, OmegaConfBaseException
from yaml import YAMLError

from rankwise.config.checks import unknown_key
from rankwise.config.schema import known_keys
from rankwise.errors import InputError
from rankwise.settings.fields import override_key

DEFAULTS = {"data": "s_curve", "model": "lwgan", "attack": "none", "logger": "wandb"}


@contextmanager
def explaining_errors(arguments: Sequence[str]) -> Iterator[None]:
    """Turn Hydra's, OmegaConf's and YAML's errors in the block into one `InputError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error, arguments) from None
    except YAMLError as error:
        raise InputError(f"A config is not valid YAML: {' '.join(str(error).split())}") from None


def _explain(error: Exception, arguments: Sequence[str]) -> InputError:
    """Return an `InputError` that rewords a Hydra or OmegaConf error, and names a remedy.

    `arguments` are the overrides that the user typed.
    """
    text = str(error)
    first_line = (text.splitlines() or [type(error).__name__])[0]
    if isinstance(error, OverrideParseException):
        if re.search(r"\[\s*,|,\s*[,\]]", error.override):
            key = override_key(error.override)
            return InputError(f"{key} has an empty entry. Remove the extra comma, or fill it in.")
        return InputError(
            f"Cannot read `{error.override}`. Write KEY=VALUE, with no space around the = and "
            "with quotes around a value that has unusual characters."
        )
    if isinstance(error.__cause__, GrammarParseError) and "${" in str(Path.cwd()):
        return InputError(
            f"Hydra cannot start in {Path.cwd()}, whose name holds a ${{. Start in another folder."
        )
    if isinstance(error, InterpolationResolutionError):
        return InputError(
            f"A ${{...}} in the config cannot be filled in: {first_line}. "
            "Name a setting in it, or write \\${ for those two characters themselves."
        )
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join(option for option in error.options if not option.endswith("_schema"))
        return InputError(f"There is no {group}={name}. Choose from {options}.")
    if re.search("Could not (find|override) 'experiment['/]", first_line):
        return InputError(
            "experiment=NAME reads experiment/NAME.yaml in a folder of yours, and there is no such "
            "file. Name the folder that holds experiment/ with --config-dir."
        )
    if in_file := re.match(r"(?s)In '(.+?)': \w+ raised while.*?\n(.+?)\n.*full_key: (\S*)", text):
        return _explain_file(*in_file.groups())
    if unknown := re.match(r"Could not override '([^']+)'", text):
        key, known = unknown[1], known_keys()
        if absent := re.search(r"Key '(encoder|critic)' (is )?not in", str(error.__cause__)):
            key = f"model.{absent[1]}"  # it is the whole network that this model lacks
        if key not in known:
            return unknown_key(key)
        group = key.partition(".")[0].replace("evaluation", "model")  # the model picks its keys
        chosen = [argument for argument in arguments if override_key(argument) == group]
        chosen = chosen or [f"the {group} of {a}" for a in arguments if a.startswith("experiment=")]
        choice = chosen[-1] if chosen else f"the default {group}, {DEFAULTS.get(group)}"
        return InputError(
            f"{key} does not apply to {choice}. Remove it, or choose another {group}."
        )
    if ambiguous := re.match(r"Ambiguous value for argument '(.+)'", text):
        return InputError(f"{ambiguous[1]} gives several values. Add -m to sweep over them.")
    if merging := re.match(r"Error merging override (.+)", text):
        cause = str(error.__cause__).splitlines()[0]
        return InputError(
            f"{merging[1]} is not allowed: {cause}. `--cfg job` shows the usual value."
        )
    return InputError(f"The config cannot be composed: {first_line}")


def _explain_file(name: str, cause: str, key: str) -> InputError:
    """Return an `InputError` on a bad `key` in the user's config file `name`, from its `cause`."""
    if key == "experiment":
        problem = "The first line must be `# @package _global_`."
    elif not re.match("Key '.+' not in", cause):
        problem = f"{key} is not allowed: {cause}."
    elif key in known_keys():
        problem = f"{key} does not apply to the chosen data and model. Remove it."
    else:
        problem = str(unknown_key(key))
    return InputError(f"In {name}.yaml: {problem}")

"""Importing the function or class that a config names as its `_target_`."""

import os
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate

from rankwise.errors import InputError, first_line


def bind_target(key: str, node: dict[str, Any]) -> "partial[Any]":
    """Import the `_target_` of a resolved config `node`, and return it as an uncalled `partial`.

    The node's other keys are bound to it, and targets within them are built. A failed import is an
    `InputError` that names `key`, the node's place in the config.
    """
    try:
        return instantiate(_without_interpolations(node), _partial_=True, _convert_="all")
    except InstantiationException as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(
            f"{key} cannot be built: {node['_target_']} cannot be imported "
            f"({type(cause).__name__}: {first_line(cause)}). Modules are looked for among the "
            "installed ones, in the working folder and in --config-dir."
        ) from None


def _without_interpolations(node: Any) -> Any:
    """Copy a resolved config so that Hydra finds no `${` to resolve again, as in a file's name.

    Such text is passed as bytes, because `instantiate` undoes an escape before it reads a value.
    """
    if isinstance(node, dict):
        return {key: _without_interpolations(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(_without_interpolations, node))
    if isinstance(node, str) and "${" in node:
        return {"_target_": "os.fsdecode", "_args_": [os.fsencode(node)]}
    return node

"""Passing text, such as a file's name, through Hydra and OmegaConf unchanged."""

import re
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString


def escaped(text: object) -> str:
    """The config value that OmegaConf resolves to `text`, in which `${` starts nothing."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))


def escaped_values(node: Any) -> Any:
    """A copy of a resolved config that OmegaConf can take again, with all its text `escaped`."""
    if isinstance(node, dict):
        return {key: escaped_values(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(escaped_values, node))
    return escaped(node) if isinstance(node, str) else node


def quoted(text: object) -> str:
    """The value of an override that gives its key exactly `text`."""
    return quoted_template(escaped(text))


def quoted_template(text: str) -> str:
    """The value of an override that is one string, in which each `${...}` is still resolved."""
    return QuotedString(text, Quote.single).with_quotes()

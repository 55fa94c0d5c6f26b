"""Passing text, such as a file's name, through Hydra and OmegaConf unchanged."""

import re
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString

from rankwise.record.commands import escaped


def literal_text(template: str) -> str | None:
    """Return the text that was `escaped` to give `template`; None if it has a `${...}` to fill."""
    text = re.sub(r"(\\*)\1\\\$\{", r"\1${", template)
    return text if escaped(text) == template else None


def escaped_values(node: Any) -> Any:
    """Copy a resolved config with all its text `escaped`, so that OmegaConf can take it again."""
    if isinstance(node, dict):
        return {key: escaped_values(value) for key, value in node.items()}
    if isinstance(node, list):
        return list(map(escaped_values, node))
    return escaped(node) if isinstance(node, str) else node


def quoted(text: object) -> str:
    """Quote and escape `text` as the value of an override that gives its key exactly that text."""
    return quoted_template(escaped(text))


def quoted_template(text: str) -> str:
    """Quote `text` as the value of an override, in which each `${...}` is still resolved."""
    return QuotedString(text, Quote.single).with_quotes()

"""Absolute paths name the user, their machine's folders and often their project. A logger gets
only the last part of each, whatever the data is.
"""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

FOLDERS = re.compile(r"(?<![^\s=:,'\"(\[])~?/(?:[^\s/'\",]+/)+(?=[^/])")
"""The folders of an absolute path within a text, if their names have no spaces."""


def without_paths(value: Any, settings: Any = None) -> Any:
    """A copy of nested containers, with each absolute path in their texts cut to its last part.

    The paths among the `settings` (by default `value` itself) are also found where they have
    spaces, and where they are spelled as in the name of a sweep's job.
    """
    paths = {text for text in _texts(value if settings is None else settings) if _is_path(text)}
    replacements = {path: PurePath(path).name for path in paths}
    for folder in {folder for path in paths for folder in PurePath(path).parents[:-2]}:
        replacements[f"{folder}/"] = ""
        replacements[re.sub(r"[^A-Za-z0-9._]+", "-", str(folder))] = ""
    longest_first = sorted(replacements, key=len, reverse=True)

    def cut(item: Any) -> Any:
        """Copy a text or nested containers, with the folders of each absolute path removed."""
        if isinstance(item, dict):
            return {cut(key): cut(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [cut(each) for each in item]
        if not isinstance(item, str):
            return item
        item = replacements[item] if item in paths else item
        for text in longest_first:
            if "/" not in text or text.count("/") > 1:  # "/data" is also a part of "train/data"
                item = item.replace(text, replacements[text])
        return FOLDERS.sub("", item)

    return cut(value)


def _is_path(text: str) -> bool:
    """Whether a text is an absolute path, or one within the home folder."""
    return text.startswith(("/", "~/")) and len(text) > 1


def _texts(value: Any) -> Iterator[str]:
    """Every string among the values of nested containers."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)

"""`facts.npz`: the shape and the preparation of the data, for a run that has no checkpoint."""

import io
import json
import zipfile
import zlib
from typing import Any

import numpy as np

from rankwise.errors import InputError
from rankwise.record.files import atomic_write
from rankwise.record.folder import RunFolder


def write_facts(folder: RunFolder, facts: dict[str, Any]) -> None:
    """Write `facts` to the run's `facts.npz`: the arrays as they are, and all else as JSON."""
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        """Put an array among the file's arrays, and return the JSON that refers to it."""
        arrays[name := f"array{len(arrays)}"] = np.asarray(array)
        return {"$array": name}

    text, content = json.dumps(facts, default=set_aside), io.BytesIO()
    np.savez(content, facts=np.frombuffer(text.encode(), np.uint8), **arrays)
    with atomic_write(folder.facts_file) as file:
        file.write(content.getbuffer())


def read_facts(folder: RunFolder) -> dict[str, Any]:
    """Read the dict in the run's `facts.npz`, without unpickling, or raise `InputError`."""
    try:
        with np.load(folder.facts_file, allow_pickle=False) as stored:

            def restored(node: dict[str, Any]) -> Any:
                """Replace a reference to an array by that array."""
                return stored[node["$array"]] if list(node) == ["$array"] else node

            return json.loads(stored["facts"].tobytes(), object_hook=restored)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{folder.facts_file} is missing or damaged. Restore it, or choose another out=."
        ) from None

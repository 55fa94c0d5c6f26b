"""Intrinsic dimension and generalization experiments. docs/api.md lists what is public."""

import os
from typing import Any

from rankwise.errors import InputError

__all__ = ["InputError", "load"]


def load(run: str | os.PathLike[str], *, trust_code: bool = False) -> Any:
    """Open a finished run on the CPU, wherever its folder is now. No data set is read.

    A run that names a `_target_` outside rankwise opens only with `trust_code`, because building
    it runs that code. Raises `InputError` if the folder holds no finished run.
    """
    from rankwise.runs.load import open_run  # importing torch takes seconds

    return open_run(run, trust_code)

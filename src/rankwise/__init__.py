"""Intrinsic dimension and generalization experiments. docs/api.md lists what is public."""

import os
from importlib import import_module
from typing import Any

from rankwise.errors import InputError

__all__ = ["LWGAN", "InputError", "attacks", "bounds", "layer_dimensions", "load"]


def __getattr__(name: str) -> Any:
    """These import torch or scikit-learn, so they load on first use."""
    if name == "LWGAN":
        return import_module("rankwise.estimator").LWGAN
    if name == "layer_dimensions":
        return import_module("rankwise.models.generative.nested.layers").layer_dimensions
    if name in ("attacks", "bounds"):
        return import_module(f"rankwise.{name}")
    raise AttributeError(f"module 'rankwise' has no attribute {name!r}")


def load(run: str | os.PathLike[str], *, trust_code: bool = False) -> Any:
    """Open a finished run on the CPU, wherever its folder is now. No data set is read.

    Args:
        run: The run's folder.
        trust_code: Whether to open a run that names a `_target_` outside rankwise. Building such
            a run's networks runs that code.

    Returns:
        A `GenerativeRun`, which samples and encodes, or a `ClassifierRun`, which predicts. Both
        have the members of `Run`.

    Raises:
        InputError: If the folder holds no finished run, or its code is not trusted.

    Example:
        >>> import rankwise
        >>> run = rankwise.load("runs/plane")
        >>> points = run.sample(1000)
        >>> run.encode(points).shape == (1000, run.latent_rank)
        True
    """
    from rankwise.runs.load import open_run  # importing torch takes seconds

    return open_run(run, trust_code)

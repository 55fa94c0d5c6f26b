"""Intrinsic dimension and generalization experiments. docs/api.md lists what is public."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rankwise.errors import InputError

__all__ = [
    "LWGAN",
    "InputError",
    "IntrinsicDimension",
    "attacks",
    "bounds",
    "layer_dimensions",
    "load",
    "load_network",
]

_MODULES = {
    "IntrinsicDimension": "dimension.estimator",
    "LWGAN": "estimator",
    "layer_dimensions": "metrics.layer_dimensions",
    "load_network": "nets.published",
}

if TYPE_CHECKING:
    from rankwise.dimension.estimator import IntrinsicDimension
    from rankwise.estimator import LWGAN
    from rankwise.metrics.layer_dimensions import layer_dimensions
    from rankwise.nets.published import load_network


def __getattr__(name: str) -> Any:
    """Import a public name on its first use, since torch and scikit-learn take seconds to load."""
    if name in _MODULES:
        return getattr(import_module(f"rankwise.{_MODULES[name]}"), name)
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

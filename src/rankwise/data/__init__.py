"""Data sources. Configs and stored runs name them as `_target_: rankwise.data.NAME`.

A source takes the run's `seed` and its config keys, and returns `Splits` of tensors. Each is
imported on first use, so that `rankwise.data.files` can be used without importing torch.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "celeba": "faces",
    "cifar10": "cifar",
    "file": "tensors",
    "mnist": "digits",
    **dict.fromkeys(("grid", "hyperplane", "ring", "s_curve", "swiss_roll"), "synthetic"),
    "two_spirals": "synthetic",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""torch-fidelity for the tests, without torchvision, which its Inception never calls.

`make install` keeps it in a folder of its own. On the usual path, torchmetrics would import it, and
so torchvision, in every process.
"""

import importlib.util
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torchmetrics  # noqa: F401  (it looks for both packages once, at its import)

APART = Path(sys.prefix) / "inception"
TORCHVISION = ("", ".datasets", ".transforms", ".transforms.functional")


def import_torch_fidelity():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(APART)
        if importlib.util.find_spec("torchvision") is None:
            stand_in = MagicMock(CIFAR10=object, CIFAR100=object, STL10=object)
            for name in TORCHVISION:
                patch.setitem(sys.modules, f"torchvision{name}", stand_in)
        return pytest.importorskip("torch_fidelity", reason="needs `make install`")

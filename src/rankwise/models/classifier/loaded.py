"""What `rankwise.load` returns for a classifier: its network behind the file's preparation."""

import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from rankwise.attacks.modules import logits_of
from rankwise.errors import InputError
from rankwise.models.arrays import as_batch
from rankwise.models.loaded import Run
from rankwise.nets.preparation import DropColumns, OnCircles, Standardize, Transform
from rankwise.record.commands import path_argument
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result

if TYPE_CHECKING:
    from rankwise.data.files import Layout


class ClassifierRun(Run):
    """A finished run of a classifier, with the members of `Run`.

    Attributes:
        network: An `nn.Module` from data in its own units to (n, classes) logits, ready for
            `rankwise.attacks` and `rankwise.bounds`: an `nn.Sequential`, or your own module. It
            takes a tensor: a table's features in their order and without gaps, or images as
            (n, channels, rows, columns) in [0, 1]. Images that came in other units than [0, 1]
            or bytes keep those.
        class_names: For a run on your file, the classes in the order of the outputs. Else None.

    `network` computes the same function as `predict`. If a file was prepared by `data.transform`,
    `data.scale`, `data.periodic` or `data.pca`, or its pixels were mapped, those steps are its
    first layers. Attacks and certificates on it then take ε in the data's own units, while the
    run's own ε is in the prepared ones. A transform or an angle has no certificate.

    Example:
        >>> import torch, rankwise
        >>> run = rankwise.load("runs/spirals")
        >>> run.network(torch.zeros(5, 2)).shape
        torch.Size([5, 2])
        >>> print(run.class_names)
        None
    """

    def __init__(self, result: Result, path: Path, facts: Any, trained: nn.Module) -> None:
        super().__init__(result, path, facts)
        self._on_prepared = trained
        self.network = with_preparation(trained, self._layout) if self._layout else trained
        self.class_names: list[str] | None = facts.get("layout", {}).get("class_names")
        self._shape = tuple(facts["shape"])

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Classify samples.

        Args:
            x: (n, ...) samples in the data's own units. For a run on your file, a DataFrame's
                columns are matched by name, gaps are filled and images are resized.

        Returns:
            The (n,) numbers of the predicted classes, from 0. They index `class_names`.

        Example:
            >>> import torch, rankwise
            >>> run, x = rankwise.load("runs/spirals"), [[1.0, 2.0], [-3.0, 0.5]]
            >>> run.predict(x).tolist() == run.network(torch.tensor(x)).argmax(1).tolist()
            True
        """
        batch = (
            torch.from_numpy(self._layout.prepare(x)) if self._layout else as_batch(x, self._shape)
        )
        return logits_of(self._on_prepared, batch).argmax(1).numpy()

    def test_samples(self, root: str | os.PathLike[str] | None = None) -> tuple[Tensor, Tensor]:
        """Read the run's test samples again, in the order of `verdicts.csv`.

        Under `evaluation.split=validation`, they are that split's.

        Args:
            root: The folder that holds the data now, if it has moved.

        Returns:
            The (n, ...) samples as `network` takes them, and their (n,) class numbers.

        Raises:
            InputError: If the data is missing, or has changed.

        Example:
            >>> import rankwise
            >>> run = rankwise.load("runs/spirals")
            >>> x, y = run.test_samples()
            >>> error = (run.network(x).argmax(1) != y).double().mean().item()
            >>> error == run.metrics["test_error"]
            True
        """
        data = self._read_data(None if root is None else os.fspath(root))
        split = getattr(data, self.config["evaluation"]["split"]).in_memory()
        return in_own_units(split.x, self._layout), split.labels

    def counterexamples(self) -> tuple[Tensor, Tensor]:
        """Read the points within ε of the test samples that the network gets wrong.

        Returns:
            The (m,) positions of the broken samples in `test_samples`, and an (m, ...) point for
            each, as `network` takes it. An attack's point for an angle is put back on its circle.

        Raises:
            InputError: If the run had no attack, or was stored without them.

        Example:
            >>> import rankwise
            >>> run = rankwise.load("runs/attacked")
            >>> (rows, points), (x, y) = run.counterexamples(), run.test_samples()
            >>> (run.network(points).argmax(1) != y[rows]).all()
            tensor(True)
        """
        path = RunFolder(self.path).counterexamples_file
        try:
            with np.load(path) as stored:
                rows, x = torch.from_numpy(stored["samples"]), torch.from_numpy(stored["x"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(
                f"{path} is missing or damaged. "
                f"`rankwise evaluate {path_argument(self.path)} attack=pgd` writes "
                "new counterexamples into the run's folder verdicts/."
            ) from None
        return rows, in_own_units(x, self._layout)


def in_own_units(x: Tensor, layout: "Layout | None") -> Tensor:
    """Convert prepared samples x back to the data's own units, without rounding them.

    This undoes the layers that `with_preparation` adds. With no `layout`, it returns x.
    """
    if layout is None:
        return x
    if layout.units is None:
        for step in _pixel_steps(layout):
            x = (x * step.std + step.mean).to(x.dtype)
        return x
    from rankwise.data.files.preparing.units import TRANSFORMS

    values = TRANSFORMS[layout.transform][1](layout.units.undo(x.double().numpy()))
    return torch.from_numpy(values).to(x.dtype)


def with_preparation(network: nn.Module, layout: "Layout") -> nn.Module:
    """Return `network` behind layers that prepare its input, so it takes the data's own units.

    If the steps of `layout` change no value, this is `network` itself. If the file had constant
    columns, the result gets a hook that drops them.
    """
    steps = _table_steps(layout) if layout.is_table else _pixel_steps(layout)
    if steps:
        like = next(network.parameters(), torch.empty(0))
        inner = list(network) if type(network) is nn.Sequential else [network]
        network = nn.Sequential(*(step.to(like) for step in steps), *inner).eval()
    if layout.constants:
        features = {*layout.names, *layout.constants}
        used = [name not in layout.constants for name in layout.all_names if name in features]
        network.register_forward_pre_hook(DropColumns(used))
    return network


def _table_steps(layout: "Layout") -> list[nn.Module]:
    """The layers that prepare a table's rows: transform, scales, angles and projection."""
    units = layout.units
    assert units is not None
    steps: list[nn.Module] = [Transform(layout.transform)] if layout.transform else []
    if units.centre.any() or (units.scale != 1).any():
        steps.append(Standardize(torch.tensor(units.centre), torch.tensor(units.scale)))
    if units.angles is not None:
        steps.append(OnCircles(torch.tensor(units.angles)))
    if units.components is not None:
        kept, columns = units.components.shape
        projection = nn.Linear(columns, kept, bias=False, device="meta")
        projection.weight = nn.Parameter(torch.tensor(units.components), requires_grad=False)
        steps.append(projection)
    return steps


def _pixel_steps(layout: "Layout") -> list[Standardize]:
    """The layer that maps the file's black and white to the ends of `data.range`, in a list.

    The list is empty if the pixels need no mapping.
    """
    (black, white), (low, high) = layout.span or (0, 1), layout.range or (0, 1)
    if (black, white) == (low, high) or math.isinf(black):
        return []
    std = (white - black) / (high - low)
    mean, deviation = torch.tensor([black - low * std, std], dtype=torch.float64)
    return [Standardize(mean, deviation)]

"""The `data.*` keys that say how a file is read and prepared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chardet.registry import lookup_encoding

from rankwise.errors import InputError
from rankwise.record.split import Past

CHOICES = {
    "decimal": (None, "point", "comma"),
    "transform": (None, "log1p", "log", "sqrt", "asinh"),
    "scale": ("auto", "none", "columns"),
}
Name = str | int  # of a column; a number that names none is a position, from 1


@dataclass(frozen=True)
class Options:
    """How to read and prepare a file: the `data.*` keys, and what the run adds to them."""

    n_train: int | None = None
    n_validation: int | None = None
    n_test: int | None = None
    label: Name | None = None
    group: Sequence[Name] | Name | None = None
    classes: Sequence[Name] | None = None
    columns: Sequence[Name] | Name | None = None
    exclude: Sequence[Name] | Name | None = None
    categorical: Sequence[Name] | Name | None = None
    missing: Sequence[str | float] | str | float | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: Name | None = None
    array: str | None = None
    transpose: bool = False
    periodic: Sequence[Name] | Name | None = None
    delay: int | None = None
    transform: str | None = None
    pca: int | None = None
    scale: str = "auto"
    clean: bool = True
    image_size: int | Sequence[int] | None = None
    range: Sequence[float] | None = None
    needs_labels: bool = False
    first_picks: int | None = None
    """Under `model.pick`: a table's preparation is fitted on only so many rows, or groups."""
    pretrained: bool = False
    """The samples are for a network trained elsewhere: images keep their size and channels."""
    framing: dict[str, Any] | None = None
    """How a published network's own pipeline frames an image: its `size`, Pillow's `resample`, and
    the share of the centre that it keeps as `crop`, which is None if it stretches the whole."""
    follows: bool = False
    """The file follows a training file, whose sheet or array it need not have."""
    stored: dict[str, Any] | None = None
    """The layout of the run that read this file, or the one that it follows, before."""
    past: Past = field(default_factory=Past)

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "decimal", {".": "point", ",": "comma"}.get(self.decimal or "", self.decimal)
        )
        for key, choices in CHOICES.items():
            if getattr(self, key) not in choices:
                known = ", ".join(filter(None, choices))
                raise InputError(f"data.{key}={getattr(self, key)} is unknown. Choose: {known}.")
        if self.encoding and lookup_encoding(self.encoding) is None:
            raise InputError(
                f"data.encoding={self.encoding} is unknown. Give one such as cp1251 or shift_jis."
            )
        size = self.image_size
        sides = [] if size is None else [size, size] if isinstance(size, int) else list(size)
        if size is not None and (len(sides) != 2 or min(sides) < 1):
            raise InputError(f"data.image_size={size} must be the longer side, or [rows,columns].")
        if self.periodic and (self.transform or self.pca or self.range is not None):
            raise InputError(
                "data.periodic takes angles as they are, so it cannot go with data.transform, "
                "data.pca or data.range. Leave out one or the other."
            )
        if self.range is not None:
            if len(self.range) != 2 or not self.range[0] < self.range[1]:
                raise InputError(f"data.range={self.range} must be [low,high], with low < high.")
            if self.transform or self.pca or self.scale == "columns":
                raise InputError(
                    "data.range is in the data's own units, which data.transform, data.pca and "
                    "data.scale=columns change. Leave out one or the other."
                )

    @property
    def missing_cells(self) -> list[str]:
        """The values of `data.missing`, as text."""
        stated = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        return [str(value) for value in stated or ()]

    @property
    def earlier(self) -> dict[str, Any]:
        """The layout that the run, or the one that it starts from, stored. Empty for a new run."""
        return self.past.layout or self.stored or {}

    @property
    def earlier_features(self) -> list[str]:
        """The columns that were chosen as features for that layout, before cleaning or windows."""
        layout = self.earlier.get("series") or self.earlier
        return [name for key in ("names", "constants", "gaps") for name in layout.get(key, ())]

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
    pretrained: bool = False
    """The samples are for a network trained elsewhere: images keep their size and channels."""
    framing: dict[str, Any] | None = None
    """How a published network's own pipeline frames an image: its `size`, Pillow's `resample`, and
    the share of the centre that it keeps as `crop`, which is None if it stretches the whole."""
    follows: bool = False
    """The file follows a training file, whose sheet or array it need not have."""
    span: list[float] | None = None
    """The training file's pixel values for black and white."""
    stored: dict[str, Any] | None = None
    """The layout of the run that read this file before, whose classes and split are kept."""
    past: Past = field(default_factory=Past)
    top_folders: bool = False
    """An image's top folder names its class. For runs of formats 1 and 2, its own folder does."""

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "decimal", {".": "point", ",": "comma"}.get(self.decimal or "", self.decimal)
        )
        if not (self.follows or self.past.by_row):
            top = not self.stored or self.stored.get("reading", {}).get("top_folders", False)
            object.__setattr__(self, "top_folders", top)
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

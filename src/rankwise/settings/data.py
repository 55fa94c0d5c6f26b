"""The `data.*` keys. All but `name` and `augment` are passed to the `_target_`."""

from dataclasses import dataclass, field
from typing import Any

from rankwise.settings.fields import POSITIVE, Rule, at_least, between, one_of, setting

MIN_SPLIT = 4
"""The MMD needs two points in each of two blocks."""
MAX_DELAY = 100_000
"""A window's rows become columns, and a table has at most this many."""


def augmentations(value: Any) -> tuple[Any, ...]:
    """Return the names in `data.augment`, which may be a list, one name, or null."""
    return tuple(value) if isinstance(value, list | tuple) else () if value is None else (value,)


AUGMENTATIONS = ("crop", "shift", "flip", "warp", "strong_warp")
AUGMENT = Rule(
    lambda value: all(name in AUGMENTATIONS for name in augmentations(value)),
    "a list of crop, shift, flip, warp and strong_warp, such as [crop,flip]",
)


@dataclass
class DataSettings:
    """The `data.*` keys that every built-in source has."""

    name: str = "???"
    _target_: str = "???"
    root: str | None = setting(
        None, "Where data sets are kept. Default: `$RANKWISE_DATA`, else the user's cache folder."
    )
    n_train: int | None = setting(None, "Training samples; null is all.", at_least(MIN_SPLIT))
    n_validation: int | None = setting(None, "Validation samples.", at_least(MIN_SPLIT))
    n_test: int | None = setting(None, "Test samples.", at_least(MIN_SPLIT))
    augment: Any = setting(
        None, "For training images: any of `[crop,shift,flip,warp,strong_warp]`.", AUGMENT
    )


@dataclass
class SampledSettings(DataSettings):
    """The keys of a toy distribution that is sampled afresh, such as the S-curve."""

    n_train: int = setting(20_000, "Training samples.", at_least(MIN_SPLIT))
    n_validation: int = setting(10_000, "Validation samples.", at_least(MIN_SPLIT))
    n_test: int = setting(10_000, "Test samples.", at_least(MIN_SPLIT))


@dataclass
class SpiralSettings(DataSettings):
    """The keys of `data=two_spirals`."""

    n_train: int = setting(5000, "Training samples.", at_least(MIN_SPLIT))
    n_validation: int = setting(1000, "Validation samples.", at_least(MIN_SPLIT))
    n_test: int = setting(1000, "Test samples.", at_least(MIN_SPLIT))
    angle: float = setting(360.0, "Degrees that each arm turns through.", POSITIVE)
    scale: float = setting(3.0, "Multiplies the points. The arms are π times this apart.", POSITIVE)
    noise: float = setting(0.3, "The noise's standard deviation, before `scale`.", at_least(0))


@dataclass
class MnistSettings(DataSettings):
    """The keys of `data=mnist`."""

    digit: int | None = setting(None, "Use this digit alone.", between(0, 9))


@dataclass
class CelebaSettings(DataSettings):
    """The keys of `data=celeba`."""

    cache: str | None = setting(None, "The folder for the 64 × 64 cache. Default: beside the data.")


@dataclass
class FileSettings(DataSettings):
    """The keys of `data=file`, which reads and prepares the user's own file."""

    path: str | None = setting(None, "A table, an array, or a folder or zip of images.")
    test_path: str | None = setting(None, "A second one, which becomes the test split.")
    label: Any = setting(None, "The column of classes, their array, or their level of folders.")
    group: Any = setting(
        None,
        "The column whose rows belong together and stay in one split, or `none`. Null: for a "
        "classifier, an ID that repeats.",
    )
    classes: list[Any] | None = setting(None, "Every class, in the order of the network's outputs.")
    columns: Any = setting(None, "The columns to use: names, or positions from 1.")
    exclude: Any = setting(None, "The columns to leave out.")
    categorical: Any = setting(
        None, "Generate these columns as categories. `auto`: the text, boolean and label columns."
    )
    missing: Any = setting(
        None,
        'More values that mean "no value", or `[]` for none. Null: a repeated value far outside a '
        "column's others.",
    )
    header: bool | None = setting(None, "Whether the first row names the columns. Null: detect it.")
    decimal: str | None = setting(None, "`point` or `comma`, where the file does not show which.")
    encoding: str | None = setting(None, "Of a text file, such as `cp1251` or `shift_jis`.")
    sheet: Any = setting(None, "Which worksheet, where there are several.")
    array: str | None = setting(None, "Which array of a file that has several.")
    transpose: bool = setting(False, "The samples are the columns.")
    periodic: Any = setting(None, "The columns that are angles, in radians.")
    delay: int | None = setting(
        None, "A time series: each sample is so many rows.", between(1, MAX_DELAY)
    )
    transform: str | None = setting(
        None, "`log1p`, `log`, `sqrt` or `asinh`.", one_of("log1p", "log", "sqrt", "asinh")
    )
    pca: int | None = setting(None, "Keep this many principal components.", at_least(1))
    scale: str | None = setting(
        None,
        "`auto`, `none` or `columns`. Null: `auto`, but `none` for a classifier.",
        one_of("auto", "none", "columns"),
    )
    clean: bool | None = setting(
        None,
        "Set aside constant columns and, except for a classifier, duplicates, outliers and "
        "incomplete rows. Null: yes, except for a network trained elsewhere.",
    )
    image_size: Any = setting(None, "The longer side, or `[rows,columns]`.")
    range: list[float] | None = setting(None, "`[low,high]` of the inputs; attacks stay within it.")


@dataclass
class OwnDataSettings:
    """The keys of `data=own`: the user's function, and its free `arguments`."""

    name: str
    _target_: str
    arguments: dict[str, Any] = field(default_factory=dict)

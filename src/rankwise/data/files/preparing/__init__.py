"""From a file's content to three splits, a layout, and notes on all that was done."""

import math
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from rankwise.data.files.content import RawImages, RawTable
from rankwise.data.files.facts import Fitted, Origin, Part, Records, Source, groups_of
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.cleaning import RowSelection
from rankwise.data.files.preparing.groups import id_columns
from rankwise.data.files.preparing.layout import Layout, base_layout, file_ids
from rankwise.data.files.preparing.roles import any_classes, class_names, class_numbers
from rankwise.data.files.preparing.second_file import given_roles, prepared_test, read_second_file
from rankwise.data.files.preparing.splitting import Preparation, capped_parts, split_rows
from rankwise.data.files.preparing.tables import prepare_table
from rankwise.data.files.preparing.windows import windowed_table
from rankwise.data.files.reading import as_array, read, read_values
from rankwise.data.files.reading.arrays import label_column
from rankwise.errors import InputError
from rankwise.record.files import resolve_input_path
from rankwise.record.notes import Note, quoting, shareable
from rankwise.record.split import TEST, VALIDATION, StoredSplit

TABLE_KEYS = (
    *("columns", "exclude", "categorical", "missing", "transpose"),
    *("periodic", "delay", "transform", "pca"),
)


@dataclass(frozen=True)
class PreparedData:
    """A user's data, prepared for a model and split in three, with all that was done to it."""

    train: Part
    validation: Part
    test: Part
    between: Part | None
    """The windows of a series that overlap two splits, and so are in none."""
    digest: str
    """Identifies what was read, so that a run cannot resume on other data."""
    layout: Layout
    notes: tuple[Note, ...]
    origin: Origin
    records: Records | None
    stored: StoredSplit
    fitted: Fitted
    sources: dict[str, Source]
    """By the name of each held-out split."""
    first_picks: np.ndarray | None
    """Under `model.pick`, the rows that a table's preparation was fitted on. They count through the
    training split and then the validation split.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return self.train.x.shape[1:]

    def samples(self) -> np.ndarray:
        """A copy of all the samples, in the order that `origin.samples` counts them."""
        parts = (self.train, self.validation, self.test, self.between)
        return np.concatenate([part.x for part in parts if part])

    def with_classes(self, y: Any) -> "PreparedData":
        """The same data, with `y` as the label of each input row in `origin`. No split changes."""
        y, rows = np.atleast_1d(as_array(y)), len(self.origin.samples)
        if len(y) != rows and not self.layout.reading["transpose"]:
            raise InputError(f"X has {rows:,} rows and y has {len(y):,}. Give one each.")
        labels = any_classes(label_column("y", y), rows)
        return replace(self, origin=replace(self.origin, labels=labels))


def prepare_file(
    seed: int,
    path: str | PathLike[str] | None,
    root: str | None = None,
    test_path: str | PathLike[str] | None = None,
    **options: Any,
) -> PreparedData:
    """Reads the table, array or images at `path`, prepares the samples, and splits them.

    Args:
        seed: Draws the split.
        path: A file, or a folder of images.
        root: A folder in which a relative path is also looked for.
        test_path: A second file, which becomes the test split.
        **options: The fields of `Options`, which are the `data.*` keys.

    Returns:
        The three splits as NumPy arrays, with their layout and notes.
    """
    if not path:
        raise InputError("data=file needs data.path: a table, an array, or a folder of images.")
    chosen = Options(**options)
    test = resolve_input_path(test_path, root) if test_path else None
    return _prepare(read(resolve_input_path(path, root), chosen), seed, chosen, test)


def prepare_array(values: Any, seed: int, labels: Any = None, **options: Any) -> PreparedData:
    """Prepares and splits an array or a DataFrame, as `prepare_file` would a file of it.

    Args:
        values: (n, features) or a DataFrame; or images, with or without an axis of channels.
        seed: Draws the split.
        labels: One label for each sample, if they are not a column of `values`.
        **options: The fields of `Options`, which are the `data.*` keys.

    Returns:
        The three splits as NumPy arrays, with their layout and notes.

    Example:
        >>> x = np.random.default_rng(0).uniform(size=(100, 3))
        >>> prepare_array(x, seed=0).train.x.shape
        (80, 3)
    """
    chosen = Options(**options)
    return _prepare(read_values(values, chosen, labels), seed, chosen, None)


def _prepare(
    content: RawTable | RawImages, seed: int, options: Options, test: Path | None
) -> PreparedData:
    """Cleans, splits and scales what was read, and numbers its classes."""
    n = rows = content.rows if isinstance(content, RawTable) else len(content.pixels)
    if isinstance(content, RawTable):
        ids, series = id_columns(content, options), None
        if options.delay:
            source = {"all_names": content.names, "named": content.named}
            content, options, names = windowed_table(content, options)
            n, series = content.rows, {**source, "names": names, "length": options.delay}
        chosen = RowSelection(content, n, options)
        prepared = prepare_table(content, chosen, seed, test, ids, series)
        size = counted(len(prepared.layout.names), "feature")
    else:
        chosen = RowSelection(content, n, options)
        prepared = _prepare_images(content, chosen, seed, test)
        shape = prepared.layout.shape
        kind = {1: "grey", 3: "colour"}.get(shape[0], f"{shape[0]}-channel")
        size = f"{math.prod(shape):,} features ({kind} images of {shape[1]} × {shape[2]})"
    layout, split, parts, second = prepared.layout, prepared.split, prepared.parts, prepared.second
    samples = [prepared.samples(part) for part in parts[: 2 if second else 3]]
    texts = chosen.labels
    sources = {
        "validation": _source(parts[VALIDATION], chosen.ids),
        "test": _source(parts[TEST], None if second else chosen.ids),
    }
    if second:
        x, test_ids = prepared_test(layout, second, parts[TEST] - n, chosen)
        samples.append(x)
        sources["test"] = _source(parts[TEST] - n, test_ids)
        if texts is not None and second.labels is not None:
            texts = np.concatenate([texts, second.labels])
    if texts is not None:
        known = texts[np.concatenate([np.arange(n), n + second.tested])] if second else texts
        names = class_names(known, content.source, options)
        layout = replace(layout, class_names=names)
        chosen.notes.append(
            quoting(f"Numbered {len(names):,} classes from 0", listing(names), "classes")
        )
    train, validation, held_out = (
        Part(
            x,
            class_numbers(None if texts is None else texts[part], layout.class_names),
            groups_of(split, part),
        )
        for x, part in zip(samples, parts, strict=True)
    )
    between = np.setdiff1d(chosen.rows, np.concatenate(split.parts)) if options.delay else None
    used = parts if between is None else [*parts, between]
    pooled = partial(prepared.pooled, np.concatenate(used)) if prepared.pooled else None
    return PreparedData(
        train,
        validation,
        held_out,
        between=None if between is None else Part(prepared.samples(between)),
        digest=chosen.digest.hexdigest(),
        layout=layout,
        notes=(shareable(f"{n:,} samples × {size}"), *chosen.notes),
        origin=replace(chosen.origin(used, rows), pooled=pooled),
        records=chosen.records,
        stored=split,
        fitted=chosen.fitted | _fitted_steps(layout, split),
        sources=sources,
        first_picks=chosen.first_picks,
    )


def _source(rows: np.ndarray, ids: tuple[str, np.ndarray] | None) -> Source:
    """The source of the samples at these `rows` of a file, which may have a column of `ids`."""
    return Source(rows, None if ids is None else ids[1][rows])


def _fitted_steps(layout: Layout, split: StoredSplit) -> Fitted:
    """Which steps of a preparation depended on the samples themselves, apart from filled gaps."""
    units, found = layout.units, Fitted(0)
    if units and (units.components is not None or units.centre.any() or (units.scale != 1).any()):
        found |= Fitted.SCALES
    if layout.constants:
        found |= Fitted.CONSTANT_COLUMNS
    if layout.gaps:
        found |= Fitted.GAP_VALUES
    if layout.span and layout.span != layout.range:
        found |= Fitted.PIXEL_RANGE
    if split.cleaned:
        found |= Fitted.REMOVED_ROWS
    return found


def _prepare_images(
    images: RawImages, chosen: RowSelection, seed: int, test: Path | None
) -> Preparation:
    """Removes repeated and unassigned images, splits the rest, and records their layout."""
    options = chosen.options
    for key in TABLE_KEYS:
        if getattr(options, key):
            raise InputError(f"data.{key} is for tables, and {images.source} holds images.")
    chosen.take_labels(images.labels)
    chosen.add_to_digest(images.pixels, chosen.labels)
    if chosen.removes_rows:
        chosen.drop_repeats(images.pixels, "duplicate")
    chosen.ids = file_ids(images)
    if images.usual_size:
        chosen.fitted |= Fitted.IMAGE_SIZE
    given = given_roles(images, options)
    if given is not None:
        chosen.drop(given[chosen.rows] < 0, "unassigned image")
    base = base_layout(list(images.pixels.shape[1:]), options)
    layout = replace(
        base,
        reading={**base.reading, "top_folders": images.top_folders},
        span=images.span,
        class_folders=bool(images.files and images.labels),
        split_folders=given is not None,
    )
    if layout.range:
        chosen.notes.append(shareable(f"Mapped the pixels from [0, 1] to {layout.range}."))

    def samples(rows: np.ndarray) -> np.ndarray:
        """The images at `rows`, with their pixels mapped to any `data.range`."""
        return layout.in_range(images.pixels[rows])

    width = math.prod(layout.shape)
    second = read_second_file(layout, test, options) if test else None
    ids = id_columns(images, options)
    split = split_rows(chosen, lambda rows: samples(rows).reshape(-1, width), seed, ids, second)
    return Preparation(layout, split, capped_parts(split, options), samples, second)

"""From a file's content to three splits, a layout, and notes on all that was done."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from rankwise.data.files.content import Column, Images, Table, blocks
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.cleaning import Selection, clean, extremes, varying
from rankwise.data.files.preparing.groups import Ids, id_columns
from rankwise.data.files.preparing.layout import Layout, file_ids, filled_note
from rankwise.data.files.preparing.records import (
    categorical_columns,
    keep_records,
    own_test_records,
    written_columns,
)
from rankwise.data.files.preparing.roles import (
    choose_features,
    class_names,
    class_numbers,
    find_ids,
    find_label,
    label_texts,
    set_aside,
)
from rankwise.data.files.preparing.splitting import (
    SecondFile,
    counted_parts,
    given_roles,
    hashes_of,
    split_rows,
)
from rankwise.data.files.preparing.units import TRANSFORMS, Units, convert, fit_units, with_angles
from rankwise.data.files.preparing.windows import delayed
from rankwise.data.splits import Fitted, Split, Splits, groups_of
from rankwise.errors import InputError
from rankwise.record.split import TEST, TRAIN, StoredSplit
from rankwise.seeding import derive_seed

TABLE_KEYS = (
    *("group", "columns", "exclude", "categorical", "transpose"),
    *("periodic", "delay", "transform", "pca"),
)


@dataclass(frozen=True)
class _Prepared:
    layout: Layout
    split: StoredSplit
    parts: list[np.ndarray]
    """The positions in each split, after `data.n_train` and its like."""
    samples: Callable[[np.ndarray], np.ndarray]
    """Gives rows of the first file as the model takes them."""
    second: SecondFile | None


def assemble(content: Table | Images, seed: int, options: Options, test: Path | None) -> Splits:
    n = rows = content.rows if isinstance(content, Table) else len(content.pixels)
    if isinstance(content, Table):
        ids, series = id_columns(content, options), None
        if options.delay:
            source = {"all_names": content.names, "named": content.named}
            content, options, names = delayed(content, options)
            n, series = content.rows, {**source, "names": names, "length": options.delay}
        chosen = Selection(content, n, options)
        prepared = _from_table(content, chosen, seed, test, ids, series)
        size = counted(len(prepared.layout.names), "feature")
    else:
        chosen = Selection(content, n, options)
        prepared = _from_images(content, chosen, seed, test)
        shape = prepared.layout.shape
        kind = {1: "grey", 3: "colour"}.get(shape[0], f"{shape[0]}-channel")
        size = f"{math.prod(shape):,} features ({kind} images of {shape[1]} × {shape[2]})"
    layout, split, parts, second = prepared.layout, prepared.split, prepared.parts, prepared.second
    samples = [prepared.samples(part) for part in parts[: 2 if second else 3]]
    texts = chosen.labels
    if second:
        samples.append(_own_test(layout, second, parts[TEST] - n, chosen))
        if texts is not None and second.labels is not None:
            texts = np.concatenate([texts, second.labels])
    if texts is not None:
        known = texts[np.concatenate([np.arange(n), n + second.tested])] if second else texts
        names = class_names(known, content.source, options)
        layout = replace(layout, class_names=names)
        chosen.notes.append(f"Numbered {len(names):,} classes from 0: {listing(names)}.")
    train, validation, held_out = (
        Split(
            torch.from_numpy(x),
            class_numbers(None if texts is None else texts[part], layout.class_names),
            groups_of(split, part),
        )
        for x, part in zip(samples, parts, strict=True)
    )
    between = np.setdiff1d(chosen.rows, np.concatenate(split.parts)) if options.delay else None
    return Splits(
        train,
        validation,
        held_out,
        chosen.digest.hexdigest(),
        classes=len(layout.class_names),
        layout=layout.to_plain(),
        notes=(f"{n:,} samples × {size}", *chosen.notes),
        origin=chosen.origin(parts if between is None else [*parts, between], rows),
        records=chosen.records,
        stored=split,
        dependence=split.dependence,
        fitted=chosen.fitted | _fitted(layout, split),
        between=None if between is None else Split(torch.from_numpy(prepared.samples(between))),
    )


def _fitted(layout: Layout, split: StoredSplit) -> Fitted:
    units, found = layout.units, Fitted(0)
    if units and (units.components is not None or units.centre.any() or (units.scale != 1).any()):
        found |= Fitted.SCALES
    if layout.constants:
        found |= Fitted.CONSTANT_COLUMNS
    if layout.span and layout.span != layout.range:
        found |= Fitted.PIXEL_RANGE
    if split.cleaned:
        found |= Fitted.REMOVED_ROWS
    return found


def _from_images(images: Images, chosen: Selection, seed: int, test: Path | None) -> _Prepared:
    options = chosen.options
    for key in TABLE_KEYS:
        if getattr(options, key) and (key, options.group) != ("group", "none"):
            raise InputError(f"data.{key} is for tables, and {images.source} holds images.")
    chosen.take_labels(images.labels)
    chosen.record(images.pixels, chosen.labels)
    if chosen.removes_rows:
        chosen.drop_repeats(images.pixels, "duplicate")
    chosen.ids = file_ids(images)
    given = given_roles(images, options)
    if given is not None:
        chosen.drop(given[chosen.rows] < 0, "unassigned image")
    layout = replace(
        _base(list(images.pixels.shape[1:]), options),
        span=images.span,
        class_folders=bool(images.files and images.labels),
        split_folders=given is not None,
    )
    if layout.range:
        chosen.notes.append(f"Mapped the pixels from [0, 1] to {layout.range}.")

    def samples(rows: np.ndarray) -> np.ndarray:
        return layout.in_range(images.pixels[rows])

    width = math.prod(layout.shape)
    second = _second_file(layout, test, options) if test else None
    split = split_rows(chosen, lambda rows: samples(rows).reshape(-1, width), seed, [], second)
    return _Prepared(layout, split, counted_parts(split, options), samples, second)


def _from_table(
    table: Table,
    chosen: Selection,
    seed: int,
    test: Path | None,
    ids: list[Ids],
    series: dict[str, Any] | None,
) -> _Prepared:
    options, all_names = chosen.options, table.names
    if options.image_size is not None:
        raise InputError(f"data.image_size is for images, and {table.source} holds a table.")
    label = find_label(table, options)
    target = table.labels if label is None else table.columns[label]
    chosen.take_labels(target)
    categories = categorical_columns(table, label, options)
    used, notes = choose_features(table, label, options, categories)
    chosen.notes += [] if options.delay else notes  # a series' were noted before its windows
    others, notes = written_columns(table, categories, label, options)
    chosen.notes += notes
    names, x = [all_names[i] for i in used], table.matrix(used)
    angles = [all_names[i] for i in table.pick(options.periodic, "periodic")]
    chosen.ids = find_ids(table, used)
    if not (options.stored or options.columns):
        _refuse_distances(x, table.source)
    table.columns.clear()  # a large table's memory is needed below
    pa.default_memory_pool().release_unused()
    chosen.record(x, chosen.labels)
    for values in others.values():
        chosen.digest.update(repr(values.tolist()).encode())
    base = _base([len(names)], options)
    layout = replace(
        base,
        reading={**base.reading, **({} if label is None else {"label": all_names[label]})},
        names=names,
        all_names=all_names,
        named=table.named,
        counts=_counts(x).tolist(),
        corner=table.corner,
        transform=options.transform,
        units=Units(np.zeros(len(names)), np.zeros(len(names)), np.ones(len(names))),  # so far
        series=series,
    )
    convert(x, table, names, options.transform, options.range)
    if options.transform:
        chosen.notes.append(f"Applied {options.transform} to every value.")
    earlier = Layout.from_plain(options.past.layout) if options.past.layout else None
    keeps_columns = bool(
        options.needs_labels and earlier and {*earlier.names, *earlier.constants} == {*names}
    )
    if options.clean:
        varies = clean(x, names, chosen)
        if earlier and keeps_columns:
            varies = np.isin(names, earlier.names)
        x, layout = _without_constants(x, layout, varies, chosen.rows)
    second = _second_file(layout, test, options) if test else None
    split = split_rows(chosen, x.__getitem__, seed, ids, second)
    if options.clean and not (chosen.removes_rows or keeps_columns):
        # A column that only held-out rows vary must not shape the network.
        varies = varying(x, split.train, layout.names, table.source)
        if not varies.all():
            x, layout = _without_constants(x, layout, varies, split.train)
            both = [x, second.x[:, varies]] if second else [x]
            contents = np.concatenate([hashes_of(each.__getitem__, len(each)) for each in both])
            split = replace(
                split,
                contents=contents,
                sketch_units=split.sketch_units.compress(
                    varies[: split.sketch_units.shape[1]], axis=1
                ),
            )
    parts, names = counted_parts(split, options), layout.names
    if layout.constants:
        chosen.notes.append(set_aside("constant", list(layout.constants)))
    chosen.notes += filled_note(gaps := np.isnan(x)[chosen.rows].sum(0), names)
    if gaps.any() or (second and np.isnan(second.x).any()):
        chosen.fitted |= Fitted.FILLED_GAPS
    if earlier and earlier.units and earlier.names == names:
        units = earlier.units
        chosen.notes.append("Prepared the columns as they were for the network's earlier training.")
    else:
        units = _units(x, parts[TRAIN], layout, angles, seed, chosen)
    if len(names) > table.rows and not options.transpose:
        chosen.notes.append("There are more columns than rows: see data.transpose and data.pca.")
    if not options.needs_labels:
        predicted = target.name if target and target.name in others else None
        own = parts[: 2 if second else 3]
        chosen.records = keep_records(x, units.fill, names, others, predicted, own, options)
    layout = replace(layout, shape=[units.width], units=units)
    return _Prepared(layout, split, parts, partial(units.apply, x), second)


def _without_constants(
    x: np.ndarray, layout: Layout, varies: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, Layout]:
    """Keeps the columns `varies`. The layout gets the value that each other one has in `rows`."""
    if varies.all():
        return x, layout
    values = TRANSFORMS[layout.transform][1](extremes(x, rows)[0])
    values = np.nan_to_num(np.where(layout.counts, values.round(), values))
    constants = {layout.names[i]: float(values[i]) for i in np.flatnonzero(~varies)}
    return x.compress(varies, axis=1), replace(
        layout,
        names=list(compress(layout.names, varies)),
        counts=list(compress(layout.counts, varies)),
        constants=layout.constants | constants,
    )


def _units(
    x: np.ndarray,
    train: np.ndarray,
    layout: Layout,
    angles: list[str],
    seed: int,
    chosen: Selection,
) -> Units:
    """Fitted on the rows `train` alone."""
    names, pca_seed = layout.names, derive_seed(seed, "pca")
    units, notes = fit_units(x, train, names, all(layout.counts), chosen.options, pca_seed)
    if angles:
        units, more = with_angles(units, x[train], names, angles)
        notes += more
    chosen.notes += notes
    return units


def _refuse_distances(x: np.ndarray, source: str) -> None:
    """Read as features, distances have a dimension too, but seldom that of their samples."""
    square = len(x) == x.shape[1] and not np.nan_to_num(x.diagonal()).any()
    mirrored = square and (np.allclose(x, x.T) or not np.nan_to_num(x * x.T).any())
    if mirrored and np.nanmin(x) >= 0 and (x > 0).mean() > 1 / 3:
        raise InputError(
            f"{source} is a matrix of distances, and not of features. Give coordinates, as from "
            "sklearn.decomposition.KernelPCA(kernel='precomputed').fit_transform(-D**2 / 2)."
        )


def _counts(x: np.ndarray) -> np.ndarray:
    """A mask of the columns that hold only whole numbers from 0 up."""
    counts = np.ones(x.shape[1], bool)
    for block in blocks(*x.shape):
        part = x[block]
        counts &= ~((part < 0) | (part > 2**53) | (np.floor(part) < part)).any(0)
    return counts


def _second_file(layout: Layout, path: Path, options: Options) -> SecondFile:
    """`data.test_path`, in the columns or the image size that `layout` has so far."""
    as_read = layout.content(path)
    content = layout.windowed(as_read)
    if isinstance(content, Table) and layout.is_table:
        x = content.matrix(layout.match(content))
        convert(x, content, layout.names, layout.transform, layout.range)
    else:
        x = layout.rows(content).x.numpy()
    given, texts = given_roles(content, options), None
    tested = np.arange(len(x)) if given is None else np.flatnonzero(given == given.max())
    if options.needs_labels:
        column = content.labels
        if column is None and isinstance(content, Table):
            column = _test_label(layout, content)
        texts = label_texts(column, content.source, len(x))
        if (unlabelled := texts == "").any():
            raise InputError(
                f"{content.source} has samples without a label: "
                f"{content.place(*np.flatnonzero(unlabelled))}. Label or remove them."
            )
    return SecondFile(as_read, content, x, texts, tested)


def _own_test(
    layout: Layout, second: SecondFile, part: np.ndarray, chosen: Selection
) -> np.ndarray:
    """The samples `part` of the test file, prepared. Adds the file to the digest and the notes."""
    content, rows = second.content, layout.rows(second.content)
    chosen.notes.append(f"Test file: {counted(len(second.tested), 'sample')}.")
    chosen.notes += [f"Test file: {note}" for note in rows.notes]
    chosen.digest.update(repr(None if second.labels is None else second.labels.tolist()).encode())
    raw = content.matrix(layout.match(content)) if isinstance(content, Table) else content.pixels
    chosen.record(raw, None)
    if chosen.records and chosen.records.splits and isinstance(content, Table):
        chosen.records.splits.append(own_test_records(layout, content, chosen.records, part))
    return rows.x.numpy()[part]


def _test_label(layout: Layout, table: Table) -> Column | None:
    name = layout.reading["label"]
    by_position = not (table.named and layout.named) and len(table.names) == len(layout.all_names)
    if name in layout.all_names and by_position:
        return table.columns[layout.all_names.index(name)]
    at = find_label(table, Options(label=name, needs_labels=True))
    return None if at is None else table.columns[at]


def _base(shape: list[int], options: Options) -> Layout:
    keys = ("label", "header", "decimal", "encoding", "sheet", "array", "transpose", "pretrained")
    bounds = None if options.range is None else [float(bound) for bound in options.range]
    return Layout(shape, range=bounds, reading={key: getattr(options, key) for key in keys})

"""From a file's content to three splits, a layout, and notes on all that was done."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from rankwise.data.files.content import Column, Images, Table, blocks
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.cleaning import Selection, clean, extremes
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
from rankwise.data.files.preparing.units import TRANSFORMS, convert, fit_units, with_angles
from rankwise.data.files.preparing.windows import delayed
from rankwise.data.splits import Split, Splits, first_of
from rankwise.errors import InputError
from rankwise.seeding import derive_seed

TABLE_KEYS = (
    *("columns", "exclude", "categorical", "transpose"),
    *("periodic", "delay", "transform", "pca"),
)


def assemble(content: Table | Images, seed: int, options: Options, test: Path | None) -> Splits:
    n = rows = content.rows if isinstance(content, Table) else len(content.pixels)
    series = None
    if options.delay and isinstance(content, Table):
        source = {"all_names": content.names, "named": content.named}
        content, options, names = delayed(content, options)
        n, series = content.rows, {**source, "names": names, "length": options.delay}
    chosen = Selection(content, n, options)
    if isinstance(content, Table):
        layout, parts, samples = _from_table(content, chosen, seed, test is not None)
        layout = replace(layout, series=series)
        size = counted(len(layout.names), "feature")
    else:
        layout, parts, samples = _from_images(content, chosen, seed, test is not None)
        kind = "grey" if layout.shape[0] == 1 else "colour"
        size = f"{math.prod(layout.shape):,} features ({kind} images of "
        size += f"{layout.shape[1]} × {layout.shape[2]})"
    labels = [None if chosen.labels is None else chosen.labels[part] for part in parts]
    known = [] if chosen.labels is None else [chosen.labels]
    if test is not None:
        x, texts = _own_test(layout, test, chosen)
        known += [] if texts is None else [texts]
        part = first_of(np.arange(len(x)), options.n_test, "n_test", "samples")
        samples.append(x[part])
        if chosen.records and chosen.records.splits:
            chosen.records.splits.append(own_test_records(layout, test, chosen.records, len(part)))
        labels.append(None if texts is None else texts[part])
    if known:
        names = class_names(np.concatenate(known), content.source, options)
        layout = replace(layout, class_names=names)
        chosen.notes.append(f"Numbered {len(names):,} classes from 0: {listing(names)}.")
    train, validation, held_out = (
        Split(torch.from_numpy(x), class_numbers(texts, layout.class_names))
        for x, texts in zip(samples, labels, strict=True)
    )
    return Splits(
        train,
        validation,
        held_out,
        chosen.digest.hexdigest(),
        classes=len(layout.class_names),
        layout=layout.to_plain(),
        notes=(f"{n:,} samples × {size}", *chosen.notes),
        origin=chosen.origin(parts, rows),
        records=chosen.records,
    )


Prepared = tuple[Layout, list[np.ndarray], list[np.ndarray]]  # with each split's rows and samples


def _from_images(images: Images, chosen: Selection, seed: int, own_test: bool) -> Prepared:
    options = chosen.options
    for key in TABLE_KEYS:
        if getattr(options, key):
            raise InputError(f"data.{key} is for tables, and {images.source} holds images.")
    chosen.take_labels(images.labels)
    chosen.record(images.pixels, chosen.labels)
    if options.clean:
        chosen.drop_repeats(images.pixels, "duplicate")
    chosen.ids = file_ids(images)
    given = _given_split(images, options)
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
    parts = chosen.split(seed, own_test, given)
    return layout, parts, [layout.in_range(images.pixels[part]) for part in parts]


def _given_split(content: Table | Images, options: Options) -> np.ndarray | None:
    """A stored run that pooled its folders goes on doing so, as it has trained on that split."""
    pooled = options.stored and not options.stored.get("split_folders")
    return None if pooled or isinstance(content, Table) else content.parts


def _from_table(table: Table, chosen: Selection, seed: int, own_test: bool) -> Prepared:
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
    counts = _counts(x)
    convert(x, table, names, options.transform, options.range)
    if options.transform:
        chosen.notes.append(f"Applied {options.transform} to every value.")
    constants = {}
    if options.clean:
        varies = clean(x, names, chosen)
        values = TRANSFORMS[options.transform][1](extremes(x, chosen.rows)[0])
        values = np.nan_to_num(np.where(counts, values.round(), values))
        constants = {names[i]: float(values[i]) for i in np.flatnonzero(~varies)}
        if constants:
            chosen.notes.append(set_aside("constant", list(constants)))
            x, counts = x.compress(varies, axis=1), counts[varies]
            names = [name for name in names if name not in constants]
    parts = chosen.split(seed, own_test)
    chosen.notes += filled_note(np.isnan(x)[chosen.rows].sum(0), names)
    units, notes = fit_units(x, parts[0], names, all(counts), options, derive_seed(seed, "pca"))
    if angles:
        units, more = with_angles(units, x[parts[0]], names, angles)
        notes += more
    chosen.notes += notes
    if len(names) > table.rows and not options.transpose:
        chosen.notes.append("There are more columns than rows: see data.transpose and data.pca.")
    if not options.needs_labels:
        predicted = target.name if target and target.name in others else None
        chosen.records = keep_records(x, units.fill, names, others, predicted, parts, options)
    base = _base([units.width], options)
    layout = replace(
        base,
        reading={**base.reading, **({} if label is None else {"label": all_names[label]})},
        names=names,
        all_names=all_names,
        named=table.named,
        constants=constants,
        counts=counts.tolist(),
        corner=table.corner,
        transform=options.transform,
        units=units,
    )
    return layout, parts, [units.apply(x, part) for part in parts]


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


def _own_test(
    layout: Layout, path: Path, chosen: Selection
) -> tuple[np.ndarray, np.ndarray | None]:
    """The samples of `data.test_path` and their labels. Of split folders, the last is used."""
    content = layout.windowed(layout.content(path))
    rows = layout.rows(content)
    x, texts = rows.x.numpy(), None
    given = _given_split(content, chosen.options)
    tested = slice(None) if given is None else given == given.max()
    chosen.notes.append(f"Test file: {counted(len(x[tested]), 'sample')}.")
    chosen.notes += [f"Test file: {note}" for note in rows.notes]
    if chosen.options.needs_labels:
        column = content.labels
        if column is None and isinstance(content, Table):
            column = _test_label(layout, content)
        texts = label_texts(column, content.source, len(x))
        if (unlabelled := texts == "").any():
            raise InputError(
                f"{content.source} has samples without a label: "
                f"{content.place(*np.flatnonzero(unlabelled))}. Label or remove them."
            )
    chosen.digest.update(repr(texts if texts is None else texts.tolist()).encode())
    raw = content.matrix(layout.match(content)) if isinstance(content, Table) else content.pixels
    chosen.record(raw, None)
    return x[tested], None if texts is None else texts[tested]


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

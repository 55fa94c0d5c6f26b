"""From a file's content to three splits, a layout, and notes on all that was done."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from rankwise.data.files.content import Images, Table
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.cleaning import Selection
from rankwise.data.files.preparing.groups import id_columns
from rankwise.data.files.preparing.layout import Layout, file_ids
from rankwise.data.files.preparing.prepared import Prepared, base_layout
from rankwise.data.files.preparing.roles import (
    class_names,
    class_numbers,
)
from rankwise.data.files.preparing.second_file import (
    given_roles,
    prepared_test,
    read_second_file,
)
from rankwise.data.files.preparing.splitting import counted_parts, split_rows
from rankwise.data.files.preparing.tables import from_table
from rankwise.data.files.preparing.windows import delayed
from rankwise.data.splits import Fitted, Split, Splits, groups_of
from rankwise.errors import InputError
from rankwise.record.split import TEST, StoredSplit

TABLE_KEYS = (
    *("group", "columns", "exclude", "categorical", "transpose"),
    *("periodic", "delay", "transform", "pca"),
)


def assemble(content: Table | Images, seed: int, options: Options, test: Path | None) -> Splits:
    n = rows = content.rows if isinstance(content, Table) else len(content.pixels)
    if isinstance(content, Table):
        ids, series = id_columns(content, options), None
        if options.delay:
            source = {"all_names": content.names, "named": content.named}
            content, options, names = delayed(content, options)
            n, series = content.rows, {**source, "names": names, "length": options.delay}
        chosen = Selection(content, n, options)
        prepared = from_table(content, chosen, seed, test, ids, series)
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
        samples.append(prepared_test(layout, second, parts[TEST] - n, chosen))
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


def _from_images(images: Images, chosen: Selection, seed: int, test: Path | None) -> Prepared:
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
        base_layout(list(images.pixels.shape[1:]), options),
        span=images.span,
        class_folders=bool(images.files and images.labels),
        split_folders=given is not None,
    )
    if layout.range:
        chosen.notes.append(f"Mapped the pixels from [0, 1] to {layout.range}.")

    def samples(rows: np.ndarray) -> np.ndarray:
        return layout.in_range(images.pixels[rows])

    width = math.prod(layout.shape)
    second = read_second_file(layout, test, options) if test else None
    split = split_rows(chosen, lambda rows: samples(rows).reshape(-1, width), seed, [], second)
    return Prepared(layout, split, counted_parts(split, options), samples, second)

"""From a table to a model's samples: its columns, its rows, its split and its units."""

from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rankwise.data.files.content import RawTable, blocks
from rankwise.data.files.facts import Fitted, groups_of
from rankwise.data.files.options import Options
from rankwise.data.files.preparing.cleaning import (
    RowSelection,
    clean_rows,
    extremes,
    varying_columns,
)
from rankwise.data.files.preparing.gaps import find_gap_values, gap_mask, gap_notes, with_gaps
from rankwise.data.files.preparing.groups import IdColumn
from rankwise.data.files.preparing.layout import Layout, base_layout, filled_note
from rankwise.data.files.preparing.records import (
    categorical_columns,
    keep_records,
    with_ordinary_rows,
    written_columns,
)
from rankwise.data.files.preparing.roles import (
    choose_features,
    find_ids,
    find_label,
    set_aside_note,
    values_chose_columns,
)
from rankwise.data.files.preparing.second_file import read_second_file
from rankwise.data.files.preparing.splitting import Preparation, capped_parts, hashes_of, split_rows
from rankwise.data.files.preparing.units import (
    TRANSFORMS,
    Units,
    check_and_transform,
    fit_units,
    with_angles,
)
from rankwise.data.pool import Pool, content_hashes
from rankwise.errors import InputError
from rankwise.record.notes import Note, shareable
from rankwise.record.split import TRAIN, StoredSplit
from rankwise.seeding import derive_seed


def prepare_table(
    table: RawTable,
    chosen: RowSelection,
    seed: int,
    test: Path | None,
    ids: list[IdColumn],
    series: dict[str, Any] | None,
) -> Preparation:
    """Chooses a table's columns, cleans and splits its rows, and fits its units.

    Its notes go into `chosen`. `table` loses its columns, to free their memory.
    """
    options, all_names = chosen.options, table.names
    if options.image_size is not None:
        raise InputError(f"data.image_size is for images, and {table.source} holds a table.")
    label = find_label(table, options)
    target = table.labels if label is None else table.columns[label]
    chosen.take_labels(target)
    categories = categorical_columns(table, label, options)
    used, notes = choose_features(table, label, options, categories)
    chosen.notes += [] if options.delay else notes  # a series' were noted before its windows
    if values_chose_columns(table, [*used, *categories, label], options):
        chosen.fitted |= Fitted.SET_ASIDE_COLUMNS
    others, notes = written_columns(table, categories, label, options)
    chosen.notes += notes
    names, x = [all_names[i] for i in used], table.matrix(used)
    angles = [all_names[i] for i in table.pick(options.periodic, "periodic")]
    chosen.ids = find_ids(table, used)
    if not (options.stored or options.columns):
        _refuse_distances(x, table.source)
    table.columns.clear()  # a large table's memory is needed below
    pa.default_memory_pool().release_unused()
    chosen.add_to_digest(x, chosen.labels)
    for values in others.values():
        chosen.digest.update(repr(values.tolist()).encode())
    gap_values = {}
    if not options.needs_labels:
        measured = {name: values for name, values in others.items() if values.dtype != object}
        numbers = np.column_stack([x, *measured.values()]) if measured else x
        gap_values = _gap_values(numbers, chosen.rows, [*names, *measured], chosen)
        x, names = _features_with_gaps(x, names, gap_values, chosen)
        others = with_gaps(others, gap_values)
        del numbers
    as_read, read_names = x.copy() if options.needs_labels and options.transform else x, names
    base = base_layout([len(names)], options)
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
        gaps=gap_values,
    )
    check_and_transform(x, table, names, options.transform, options.range)
    if options.transform:
        chosen.notes.append(shareable(f"Applied {options.transform} to every value."))
    earlier = Layout.from_plain(options.past.layout) if options.past.layout else None
    keeps_columns = bool(
        options.needs_labels and earlier and {*earlier.names, *earlier.constants} == {*names}
    )
    # Under model.pick, only the other data of an earlier run may choose the columns.
    drops_constants = options.clean and (keeps_columns or not options.first_picks)
    if drops_constants:
        varies = clean_rows(x, names, chosen)
        if earlier and keeps_columns:
            varies = np.isin(names, earlier.names)
        x, layout = _without_constants(x, layout, varies, chosen.rows)
    second = read_second_file(layout, test, options) if test else None
    split = split_rows(chosen, x.__getitem__, seed, ids, second)
    if drops_constants and not (chosen.removes_rows or keeps_columns):
        # A column that only held-out rows vary must not shape the network.
        varies = varying_columns(x, split.train, layout.names, table.source)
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
    parts, names = capped_parts(split, options), layout.names
    if options.needs_labels:  # held-out rows must not decide what a gap is
        layout = replace(layout, gaps=_gap_values(as_read, split.train, read_names, chosen))
        x[gap_mask(as_read, read_names, layout.gaps)[:, np.isin(read_names, names)]] = np.nan
    del as_read
    if layout.constants:
        chosen.notes.append(set_aside_note("constant", list(layout.constants)))
    chosen.notes += filled_note(gaps := np.isnan(x)[chosen.rows].sum(0), names)
    if gaps.any() or (second and np.isnan(second.x).any()):
        chosen.fitted |= Fitted.FILLED_GAPS
    fitted_on, fitted_layout = parts[TRAIN], layout
    if options.first_picks:
        fitted_on = _first_picks(x, parts, split, chosen)
        fitted_layout = replace(layout, counts=_counts(x[fitted_on]).tolist())
    if earlier and earlier.units and earlier.names == names:
        units = earlier.units
        chosen.notes.append(
            shareable("Prepared the columns as they were for the network's earlier training.")
        )
    else:
        units, notes = _units(x, fitted_on, fitted_layout, angles, seed, options)
        chosen.notes += notes
        if options.first_picks and (notes or Fitted.FILLED_GAPS in chosen.fitted):
            said = f"Under model.pick, only the first {len(fitted_on):,} picks set"
            chosen.notes.append(shareable(f"{said} the columns' medians and scales."))
    if len(names) > table.rows and not options.transpose:
        chosen.notes.append(
            shareable("There are more columns than rows: see data.transpose and data.pca.")
        )
    if not options.needs_labels:
        predicted = target.name if target and target.name in others else None
        own = with_ordinary_rows(parts[: 2 if second else 3], chosen, ids, seed)
        chosen.records = keep_records(x, names, others, predicted, own, options)
    layout = replace(layout, shape=[units.width], units=units)
    tables = [x, second.x] if second else [x]
    pooled = None if options.needs_labels else partial(_pooled, tables, layout, angles, options)
    return Preparation(layout, split, parts, partial(units.apply, x), second, pooled)


def _first_picks(
    x: np.ndarray, parts: list[np.ndarray], split: StoredSplit, chosen: RowSelection
) -> np.ndarray:
    """Makes the first picks of `model.pick` by the unscaled rows, and returns their positions in x.

    `chosen` keeps them as rows of the training split, which the validation split joins unless
    `data.n_train` is set.
    """
    options = chosen.options
    rows = parts[TRAIN] if options.n_train else np.concatenate(parts[:2])
    assert chosen.labels is not None
    assert options.first_picks
    labels = chosen.labels[rows]
    pool = Pool(content_hashes(x[rows], labels), groups_of(split, rows), split.seed)
    scaled = None if options.scale == "none" else x[rows]
    chosen.first_picks = pool.first_picks(labels, options.first_picks, scaled)
    return rows[chosen.first_picks]


def _pooled(
    tables: list[np.ndarray], layout: Layout, angles: list[str], options: Options, rows: np.ndarray
) -> np.ndarray:
    """The `rows` of some tables laid end to end, in units that are fitted to all those rows."""
    x = tables[0] if len(tables) == 1 else np.concatenate(tables)
    return _units(x, np.sort(rows), layout, angles, 0, options)[0].apply(x, rows)


def _gap_values(
    x: np.ndarray, rows: np.ndarray, names: list[str], chosen: RowSelection
) -> dict[str, list[float]]:
    """Finds each column's values that mean a gap, such as −999, and notes them in `chosen`.

    They are a stored run's, or else those that `rows` show. None is looked for under
    `data.missing`, nor for a network that was trained elsewhere.
    """
    options, gaps = chosen.options, {}
    if options.earlier:
        gaps = options.earlier.get("gaps", {})
    elif options.missing is None and not options.pretrained:
        gaps = find_gap_values(x, rows, names)
    chosen.notes += gap_notes(gaps)
    return gaps


def _features_with_gaps(
    x: np.ndarray, names: list[str], gaps: dict[str, list[float]], chosen: RowSelection
) -> tuple[np.ndarray, list[str]]:
    """Sets the gap values in x to NaN, and drops the columns that this leaves mostly empty.

    Columns that the user named stay, as do a stored run's, and never are all set aside. Returns the
    table and its columns' names.
    """
    if not gaps:
        return x, names
    x[gap_mask(x, names, gaps)] = np.nan
    empty = np.isin(names, list(gaps)) & (np.isnan(x).mean(0) > 0.5)
    if earlier := chosen.options.earlier:
        empty = np.isin(names, list({*gaps} - {*earlier["names"], *earlier["constants"]}))
    if chosen.options.columns or empty.all() or not empty.any():
        return x, names
    chosen.notes.append(set_aside_note("mostly empty", list(compress(names, empty))))
    return x.compress(~empty, axis=1), list(compress(names, ~empty))


def _without_constants(
    x: np.ndarray, layout: Layout, varies: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, Layout]:
    """The table and layout without their constant columns, whose values the layout keeps.

    `varies` is a mask of the other columns, and the values are those in `rows`.
    """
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
    options: Options,
) -> tuple[Units, list[Note]]:
    """Fits the scaling, the angles and any PCA on the rows `train` alone, with notes."""
    names, pca_seed = layout.names, derive_seed(seed, "pca")
    units, notes = fit_units(x, train, names, all(layout.counts), options, pca_seed)
    if angles:
        units, more = with_angles(units, x[train], names, angles)
        notes += more
    return units, notes


def _refuse_distances(x: np.ndarray, source: str) -> None:
    """Raises `InputError` if a table is a matrix of distances between samples.

    Read as features, distances have a dimension too, but seldom that of their samples.
    """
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

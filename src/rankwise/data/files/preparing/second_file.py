"""`data.test_path`: reading it like the first file, and preparing its samples."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rankwise.data.files.content import Column, RawImages, RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted
from rankwise.data.files.preparing.cleaning import RowSelection
from rankwise.data.files.preparing.layout import Layout
from rankwise.data.files.preparing.records import second_file_records
from rankwise.data.files.preparing.roles import find_label, label_texts
from rankwise.data.files.preparing.units import check_and_transform
from rankwise.errors import InputError
from rankwise.record.notes import shareable


@dataclass(frozen=True)
class SecondFile:
    """What `data.test_path` holds."""

    as_read: RawTable | RawImages
    content: RawTable | RawImages
    """The same, in windows if the training file is a series."""
    x: np.ndarray
    """Its samples, in the units and columns in which they are compared with the first file's."""
    labels: np.ndarray | None
    tested: np.ndarray
    """The samples that are the test split: all, or of split folders the last."""
    label_column: Column | None


def given_roles(content: RawTable | RawImages, options: Options) -> np.ndarray | None:
    """The split that image folders give each sample, or None if they give none.

    A stored run that pooled such folders keeps its own split, since it has trained on it.
    """
    pooled = options.stored and not options.stored.get("split_folders")
    return None if pooled or isinstance(content, RawTable) else content.parts


def read_second_file(layout: Layout, path: Path, options: Options) -> SecondFile:
    """Reads `data.test_path`, in the columns or the image size that `layout` has so far.

    A classifier's file must have a label for every sample.
    """
    as_read = replace(layout, reading={**layout.reading, "group": options.group}).content(path)
    content = layout.windowed(as_read)
    if isinstance(content, RawTable) and layout.is_table:
        x = layout.values(content)
        check_and_transform(x, content, layout.names, layout.transform, layout.range)
    else:
        x = layout.rows(content).x
    given, column, texts = given_roles(content, options), None, None
    tested = np.arange(len(x)) if given is None else np.flatnonzero(given == given.max())
    if options.needs_labels:
        column = content.labels
        if column is None and isinstance(content, RawTable):
            column = _test_label(layout, content)
        texts = label_texts(column, content.source, len(x))
        if (unlabelled := texts == "").any():
            raise InputError(
                f"{content.source} has samples without a label: "
                f"{content.place(*np.flatnonzero(unlabelled))}. Label or remove them."
            )
    return SecondFile(as_read, content, x, texts, tested, column)


def prepared_test(
    layout: Layout, second: SecondFile, part: np.ndarray, chosen: RowSelection
) -> tuple[np.ndarray, tuple[str, np.ndarray] | None]:
    """The samples `part` of the test file, prepared, and any IDs of all its rows.

    It adds the file to the digest and the notes.
    """
    content, rows = second.content, layout.rows(second.content, second.label_column)
    chosen.notes.append(shareable(f"Test file: {counted(len(second.tested), 'sample')}."))
    chosen.notes += [note.prefixed("Test file: ") for note in rows.notes]
    chosen.digest.update(repr(None if second.labels is None else second.labels.tolist()).encode())
    raw = content.matrix(layout.match(content)) if isinstance(content, RawTable) else content.pixels
    chosen.add_to_digest(raw, None)
    if chosen.records and chosen.records.splits and isinstance(content, RawTable):
        chosen.records.splits.append(second_file_records(layout, content, chosen.records, part))
    return rows.x[part], rows.ids


def _test_label(layout: Layout, table: RawTable) -> Column | None:
    """The test file's label column: the training file's by name or position, or an obvious one."""
    name = layout.reading["label"]
    by_position = not (table.named and layout.named) and len(table.names) == len(layout.all_names)
    if name in layout.all_names and by_position:
        return table.columns[layout.all_names.index(name)]
    at = find_label(table, Options(label=name, needs_labels=True))
    return None if at is None else table.columns[at]

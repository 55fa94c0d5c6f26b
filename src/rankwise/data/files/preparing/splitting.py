"""The split of a file's rows, and of any test file's, as `data.holdout` draws it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankwise.data.files.content import RawImages, blocks
from rankwise.data.files.facts import first_of
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.preparing.cleaning import RowSelection
from rankwise.data.files.preparing.groups import IdColumn, grouping_columns, has_repeats
from rankwise.data.files.preparing.layout import Layout
from rankwise.data.files.preparing.second_file import SecondFile, given_roles
from rankwise.data.holdout import divide_samples
from rankwise.data.holdout.copies import Reader, sample_hashes, text_hashes
from rankwise.data.holdout.drawing import draw_groups
from rankwise.data.holdout.samples import Samples, sketcher_for
from rankwise.errors import InputError
from rankwise.record.bracket import WITHIN_TRAINING, Dependence
from rankwise.record.notes import Note, shareable
from rankwise.record.split import TEST, TRAIN, UNUSED, VALIDATION, StoredSplit
from rankwise.seeding import numpy_stream
from rankwise.settings.data import MIN_SPLIT

MAX_HELD_OUT = 10_000


@dataclass(frozen=True)
class Preparation:
    """A file that has been split, and whose preparation has been fitted."""

    layout: Layout
    split: StoredSplit
    parts: list[np.ndarray]
    """The positions in each split, after `data.n_train` and its like."""
    samples: Callable[[np.ndarray], np.ndarray]
    """Gives rows of the first file as the model takes them."""
    second: SecondFile | None
    pooled: Callable[[np.ndarray], np.ndarray] | None = None
    """Gives rows of both files in units that are fitted to just those rows."""


def split_rows(
    chosen: RowSelection,
    read: Reader,
    seed: int,
    columns: list[IdColumn],
    second: SecondFile | None,
) -> StoredSplit:
    """Draws the training, validation and test splits of the rows in use, and of any test file.

    A tenth of the rows, from 4 to 10,000, goes to each held-out split. `read` gives the samples of
    the first file, and `columns` are its IDs. Notes go into `chosen`, and a split with too few
    samples raises `InputError`.
    """
    options, n = chosen.options, chosen.count
    order = numpy_stream(seed, "file split").permutation(chosen.rows)
    held = min(max(round(len(order) / 10), MIN_SPLIT), MAX_HELD_OUT)
    given, labels = _initial_roles(chosen, second is not None, held), chosen.labels
    contents = hashes_of(read, n)
    if second:
        tested = second.tested
        if not options.past.by_row:
            tested = numpy_stream(seed, "test file").permutation(tested)
        order = np.concatenate([order, n + tested])
        given = np.concatenate([given, np.full(len(second.x), TEST)])
        contents = np.concatenate([contents, hashes_of(second.x.__getitem__, len(second.x))])
        if labels is not None and second.labels is not None:
            labels = np.concatenate([labels, second.labels])
        read = _joint_reader(read, n, second.x)
    columns, complete = grouping_columns(columns, second.as_read if second else None)
    ids, window = [each.hashes for each in columns], options.delay
    if window:
        ids, given, window = _window_roles(ids, given, n, window, options.past.by_row)
    if named := [each.name for each in columns if ids and has_repeats(each.hashes)]:
        chosen.notes.append(
            shareable(f"Grouped the rows by {listing(named)} (data.group=none does not).")
        )
    samples = Samples(
        order,
        given,
        held,
        contents,
        np.zeros(len(given), np.uint64) if labels is None else text_hashes(labels),
        read if options.needs_labels else None,
        ids,
        window=window,
    )
    if options.needs_labels and options.group != "none" and not window:
        shape = chosen.content.pixels.shape[1:] if isinstance(chosen.content, RawImages) else ()
        sketch, positions = sketcher_for(read, order, options.past, shape), np.arange(len(given))
        pieces = [
            sketch(read(positions[rows])) for rows in blocks(len(given), sketch.units.shape[1])
        ]
        samples = replace(samples, sketches=np.concatenate(pieces), sketch_units=sketch.units)
    if options.past.elsewhere and second:
        split, notes = _for_trained_network(samples, chosen, seed, second)
    else:
        split, notes = divide_samples(samples, seed, options.past)
    chosen.notes += notes
    only_tested = options.past.elsewhere and second
    if not only_tested and min(map(len, split.parts[: 2 if second else 3])) < MIN_SPLIT:
        raise InputError(
            f"{chosen.content.source} gives {listing([*map(len, split.parts)])} samples to train, "
            f"validate and test, and each needs {MIN_SPLIT}. Add samples, or see data.group."
        )
    split = replace(split, cleaned=split.cleaned or chosen.cleaned)
    if complete or split.dependence in WITHIN_TRAINING:  # that cause rules out more bounds
        return split
    return replace(split, dependence=Dependence.TEST_WITHOUT_IDS)


def capped_parts(split: StoredSplit, options: Options) -> list[np.ndarray]:
    """The positions in each split, cut to `data.n_train` and its like. Each is a random draw."""
    parts = split.parts
    in_file_order = (np.diff(split.test) > 0).all()  # a run that stored no split left it so
    if options.n_test and in_file_order and options.past.dependence != Dependence.FIRST_ROWS:
        parts[TEST] = numpy_stream(split.seed, "test file").permutation(split.test)
    keys = ("n_train", "n_validation", "n_test")
    return [
        first_of(part, getattr(options, key), key, "samples")
        for part, key in zip(parts, keys, strict=True)
    ]


def hashes_of(read: Reader, count: int) -> np.ndarray:
    """The hash of each of the first `count` samples that `read` gives."""
    positions = np.arange(count)
    width = read(positions[:1]).size
    return np.concatenate([sample_hashes(read(positions[rows])) for rows in blocks(count, width)])


def _joint_reader(read: Reader, n: int, more: np.ndarray) -> Reader:
    """A reader of ascending positions in two files, where those from `n` on are in `more`."""
    more = more.reshape(len(more), -1)
    return lambda at: np.concatenate([read(at[at < n]), more[at[at >= n] - n]])


def _initial_roles(chosen: RowSelection, own_test: bool, held: int) -> np.ndarray:
    """The split that each sample starts in: the one that its folder names, or else `TRAIN`.

    A lone held-out folder is the test split, and validation then comes out of training. With
    `own_test`, there is a test file, and a test folder goes unused.
    """
    folders = given_roles(chosen.content, chosen.options)
    if folders is None:
        return np.full(chosen.count, TRAIN)
    given = np.full(chosen.count, UNUSED)
    given[chosen.rows] = folders[chosen.rows]
    if own_test:
        given[given == TEST] = UNUSED
    elif not (given == TEST).any():
        given[given == VALIDATION] = TEST
    note = "Kept the split that the folders give."
    if not (given == VALIDATION).any():
        note += f" Took {held:,} training images to validate; the other folder is held out."
    chosen.notes.append(shareable(note))
    return given


def _window_roles(
    ids: list[np.ndarray], given: np.ndarray, n: int, length: int, by_row: bool
) -> tuple[list[np.ndarray], np.ndarray, int | None]:
    """The windows' IDs and roles, and their length if they are of one series.

    Where IDs tell several series apart, each is a group, and a window over two of them is unused.
    """
    rows = n + length - 1
    ids = [each for each in ids if has_repeats(each)]
    if not ids:
        return [], given, length
    starts = np.arange(len(given))
    starts[n:] += length - 1
    windowed = len(ids[0]) > starts[-1] + length - 1  # a test file may hold windows already
    ends = np.where((starts < rows) | windowed, starts + length - 1, starts)
    changes = np.cumsum([False, *np.any([each[1:] != each[:-1] for each in ids], axis=0)])
    spanning = changes[starts] != changes[ends]
    if spanning.mean() > 0.5 or not changes[rows - 1]:
        return [], given, length
    return [each[starts] for each in ids], np.where(spanning & (not by_row), UNUSED, given), None


def _for_trained_network(
    samples: Samples, chosen: RowSelection, seed: int, second: SecondFile
) -> tuple[StoredSplit, list[Note]]:
    """The split, and its notes, for a network that was trained elsewhere on the first file.

    That file's rows count as met, but for those that are the test file's.
    """
    positions = np.arange(len(samples.given))
    trained_on = (positions < chosen.count) & (samples.given < TEST)
    if second.as_read.source == chosen.content.source:
        trained_on[second.tested] = False
    order = samples.order[(trained_on | (positions >= chosen.count))[samples.order]]
    split, notes = divide_samples(
        replace(samples, order=order), seed, chosen.options.past, trained_on
    )
    if split is chosen.options.past.split:
        return split, notes
    # Nothing trains here, so these two splits need keep nothing apart.
    unknown = np.full(len(positions), UNUSED)
    roles = draw_groups(samples.order, positions, samples.given, unknown, samples.held)
    train, validation = (samples.order[roles[samples.order] == r] for r in (TRAIN, VALIDATION))
    if len(train) < 2:  # there are only a handful of samples
        train, validation = np.array_split(np.concatenate([train, validation]), 2)
    return replace(split, train=train, validation=validation), notes

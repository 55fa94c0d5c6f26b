"""The split of a file's rows, and of any test file's, as `data.holdout` draws it."""

from dataclasses import replace

import numpy as np

from rankwise.data.files.content import RawTable, blocks
from rankwise.data.files.facts import first_of
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.preparing.cleaning import Selection
from rankwise.data.files.preparing.groups import Ids, grouping, repeats
from rankwise.data.files.preparing.second_file import SecondFile, given_roles
from rankwise.data.holdout import divide
from rankwise.data.holdout.copies import Reader, sample_hashes, text_hashes
from rankwise.data.holdout.drawing import draw_groups
from rankwise.data.holdout.samples import Samples, sketcher_for
from rankwise.errors import InputError
from rankwise.record.bracket import Dependence
from rankwise.record.notes import Note, shareable
from rankwise.record.split import TEST, TRAIN, UNUSED, VALIDATION, StoredSplit
from rankwise.seeding import numpy_stream
from rankwise.settings.data import MIN_SPLIT

MAX_HELD_OUT = 10_000


def split_rows(
    chosen: Selection, read: Reader, seed: int, columns: list[Ids], second: SecondFile | None
) -> StoredSplit:
    """`read` gives the samples of the first file, and `columns` are its IDs."""
    options, n = chosen.options, chosen.count
    order = numpy_stream(seed, "file split").permutation(chosen.rows)
    held = min(max(round(len(order) / 10), MIN_SPLIT), MAX_HELD_OUT)
    given, labels = _given(chosen, second is not None, held), chosen.labels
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
        read = _of_both(read, n, second.x)
    test_table = second.as_read if second and isinstance(second.as_read, RawTable) else None
    columns, complete = grouping(columns, test_table)
    ids, window = [each.hashes for each in columns], options.delay
    if window:
        ids, given, window = _of_windows(ids, given, n, window, options.past.by_row)
    if named := [each.name for each in columns if ids and repeats(each.hashes)]:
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
        sketch, positions = sketcher_for(read, order, options.past), np.arange(len(given))
        pieces = [
            sketch(read(positions[rows])) for rows in blocks(len(given), sketch.units.shape[1])
        ]
        samples = replace(samples, sketches=np.concatenate(pieces), sketch_units=sketch.units)
    if options.past.elsewhere and second:
        split, notes = _for_trained_network(samples, chosen, seed, second)
    else:
        split, notes = divide(samples, seed, options.past)
    chosen.notes += notes
    if min(map(len, split.parts[: 2 if second else 3])) < MIN_SPLIT:
        raise InputError(
            f"{chosen.content.source} gives {listing([*map(len, split.parts)])} samples to train, "
            f"validate and test, and each needs {MIN_SPLIT}. Add samples, or see data.group."
        )
    split = replace(split, cleaned=split.cleaned or chosen.cleaned)
    return split if complete else replace(split, dependence=Dependence.TEST_WITHOUT_IDS)


def counted_parts(split: StoredSplit, options: Options) -> list[np.ndarray]:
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
    positions = np.arange(count)
    width = read(positions[:1]).size
    return np.concatenate([sample_hashes(read(positions[rows])) for rows in blocks(count, width)])


def _of_both(read: Reader, n: int, more: np.ndarray) -> Reader:
    """Reads ascending positions, of which those from `n` on are in `more`."""
    more = more.reshape(len(more), -1)
    return lambda at: np.concatenate([read(at[at < n]), more[at[at >= n] - n]])


def _given(chosen: Selection, own_test: bool, held: int) -> np.ndarray:
    """A lone held-out folder is the test split, and validation then comes out of training."""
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


def _of_windows(
    ids: list[np.ndarray], given: np.ndarray, n: int, length: int, by_row: bool
) -> tuple[list[np.ndarray], np.ndarray, int | None]:
    """The windows' IDs and roles, and their length if they are of one series.

    Where IDs tell several series apart, each is a group, and a window over two of them is unused.
    """
    rows = n + length - 1
    ids = [each for each in ids if repeats(each)]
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
    samples: Samples, chosen: Selection, seed: int, second: SecondFile
) -> tuple[StoredSplit, list[Note]]:
    """The first file is what the network was trained on, but for rows that are the test file's."""
    positions = np.arange(len(samples.given))
    trained_on = (positions < chosen.count) & (samples.given < TEST)
    if second.as_read.source == chosen.content.source:
        trained_on[second.tested] = False
    order = samples.order[(trained_on | (positions >= chosen.count))[samples.order]]
    split, notes = divide(replace(samples, order=order), seed, chosen.options.past, trained_on)
    if split is chosen.options.past.split:
        return split, notes
    # Nothing trains here, so these two splits need keep nothing apart.
    unknown = np.full(len(positions), UNUSED)
    roles = draw_groups(samples.order, positions, samples.given, unknown, samples.held)
    train, validation = (samples.order[roles[samples.order] == r] for r in (TRAIN, VALIDATION))
    return replace(split, train=train, validation=validation), notes

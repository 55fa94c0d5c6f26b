"""What may be shared of the notes, warnings and errors of a run on the user's own data.

Notes and errors are written with the user's file at hand, and quote its cells, lines and file
names. So only the kinds that are listed here pass. Warnings are written from measurements, and pass
without the lists of names that they may end in.
"""

import re
from collections.abc import Sequence

COUNT = r"\d[\d,]*"

WHOLE_NOTES = (
    rf"{COUNT} samples × {COUNT} features?",
    rf"{COUNT} samples?\.$",
    rf"Set aside ({COUNT} [\w ]+ columns?:|the labels \()",
    rf"Will generate {COUNT} more columns?",
    rf"Filled {COUNT} missing or infinite cells?",
    rf"Moved {COUNT} validation samples",
    rf"Kept ({COUNT} principal components|the units, as|the split that the folders give)",
    r"Grouped the rows by .* \(data\.group=none does not\)\.$",
    rf"Kept each of {COUNT} groups? in one split\.$",
    rf"Found {COUNT} repeated samples? that chance cannot explain\.$",
    rf"Left (out )?{COUNT} (test )?samples? (out of training|that the network has already met)",
    r"There are too few groups to hold any out",
    r"Split the series in time",
    r"Prepared the columns as they were",
    r"Standardised each column",
    r"Did not magnify columns",
    r"Centred .*, to keep their precision\.$",
    r"Put the angles .* on circles\.$",
    r"Warning: (kept .* among the features, but|over two full turns in)",
    r"Applied \w+ to every value\.$",
    r"Made each row a window of",
    r"There are more columns than rows",
    r"Transposed the table",
    r"Found no header",
    r"Took (line \d+ for column names|pixel value \S+ for black|the last channel for opacity)",
    r"Read (array|sheet) ",
    r"(Resized|Made) the images",
    r"Mapped the pixels",
    rf"Converted to {COUNT} channels?\.$",
    r"The DataModule has no \w+ loader",
    r"\S+ takes data\.augment itself",
)
"""The openings of notes that hold only counts, settings and the names of columns."""

NOTE_HEADS = (
    rf"(Removed|Ignored|Skipped) {COUNT} [a-z ,-]+(?=:)",
    rf"Put {COUNT} files? with transparency on white",
    rf"Took only the first frame of {COUNT} files?",
    rf"Numbered {COUNT} classes from 0",
    r"Matched labels to the network's outputs",
    r"Read (decimal commas|thousands separators)",
)
"""The parts that pass of notes which go on to name rows, files or labels."""

ERRORS = (
    r"The (term|weight) `[\w./]+` (became|is not finite)",
    r"The DDP ranks ended",
    r"The critic has collapsed",
)
"""The openings of errors about the training itself. Any other may quote the data."""

LISTED_NAMES = re.compile(r"(?<=get no dimension): .*", re.DOTALL)
TEST_FILE = "Test file: "


def shared_notes(notes: Sequence[str]) -> list[str]:
    """The notes that may pass, and a count of the others."""
    shared = [text for note in notes if (text := _shared_note(note))]
    if withheld := len(notes) - len(shared):
        shared.append(f"result.json has {withheld} more note{'s' * (withheld > 1)} on the data.")
    return shared


def _shared_note(note: str) -> str | None:
    prefix = TEST_FILE * note.startswith(TEST_FILE)
    text = note.removeprefix(prefix)
    if re.match("|".join(WHOLE_NOTES), text):
        return note
    head = re.match("|".join(NOTE_HEADS), text)
    return head and f"{prefix}{head[0]}."


def shared_warning(warning: str) -> str:
    return LISTED_NAMES.sub(".", warning)


def shared_error(error: str) -> str:
    if re.match("|".join(ERRORS), error):
        return error
    return "It failed. The error may quote the data, so it is only in the run's result.json."

"""What may be shared of the notes, warnings and errors of a run on the user's own data.

Notes and errors are written with the user's file at hand, and may quote its cells, lines and file
names. So they pass only as far as a `Note` says that they may. A plain string is withheld, as are
the notes of a run that did not record this. Warnings are written from measurements, so a plain one
passes, and one that names labels must be a `Note`.
"""

from collections.abc import Sequence

from rankwise.record.notes import Note


def shared_notes(notes: Sequence[str]) -> list[str]:
    """Return the shareable text of each note that has one, and a line that counts the others."""
    shared = [note.shared for note in notes if isinstance(note, Note) and note.shared]
    if withheld := len(notes) - len(shared):
        shared.append(f"result.json has {withheld} more note{'s' * (withheld > 1)} on the data.")
    return shared


def shared_warning(warning: str) -> str:
    """Return a warning as it may be shared: a `Note` without its quotes, or plain text whole."""
    if isinstance(warning, Note):
        return warning.shared or "A warning quotes the data, so it is only in result.json."
    return warning


def shared_error(error: str) -> str:
    """The error of a failed run if it cannot quote the data, and otherwise where to find it."""
    if isinstance(error, Note) and error.shared:
        return error.shared
    return "It failed. The error may quote the data, so it is only in the run's result.json."

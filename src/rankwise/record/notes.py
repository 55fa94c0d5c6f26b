"""Notes for the user, which say for themselves what a shared file may show of them.

The code that writes a note knows whether it quotes the data, so that code decides. Nothing reads a
note's English to find out.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, Self

Kind = Literal["step", "doubt", "classes"]
"""What a note tells: a step that was taken, a doubt about one, or how the classes are numbered."""


class Note(str):
    """A sentence about the user's data. By default it may quote the data, and is never shared.

    Attributes:
        shared: What a report or W&B may show in its place, or None for nothing.
        kind: What the note tells.
        doubt: For a doubt, its sentence without the opening "Warning: ". Otherwise None.
    """

    shared: str | None
    kind: Kind
    doubt: str | None = None

    def __new__(cls, text: str, shared: str | None = None, kind: Kind = "step") -> Self:
        note = super().__new__(cls, text)
        note.shared, note.kind = shared, kind
        return note

    def prefixed(self, prefix: str) -> "Note":
        """Return a copy with `prefix` before the text, and before its shared form and doubt.

        The prefix must not quote the data.
        """
        note = Note(prefix + self, self.shared and prefix + self.shared, self.kind)
        note.doubt = self.doubt and prefix + self.doubt
        return note


def shareable(text: str) -> Note:
    """Make a `Note` that is shared whole: it holds only counts, settings and column names."""
    return Note(text, text)


def quoting(head: str, quoted: str, kind: Kind = "step") -> Note:
    """Make the `Note` "HEAD: QUOTED.", of which only "HEAD." is shared.

    `quoted` is the part that names rows, files or labels.
    """
    return Note(f"{head}: {quoted}.", f"{head}.", kind)


def doubt(text: str) -> Note:
    """Make the shareable `Note` "Warning: TEXT", which says that the data may have been misread."""
    note = Note(f"Warning: {text}", f"Warning: {text}", "doubt")
    note.doubt = text
    return note


def doubts_among(notes: Iterable[str]) -> list[str]:
    """List the text of each doubt among these notes, as shareable warnings for a result."""
    return [shareable(note.doubt) for note in notes if isinstance(note, Note) and note.doubt]


def shared_forms(texts: Iterable[str | None]) -> dict[str, str | None]:
    """Map the text of each `Note` among `texts` to what may be shared of it, or to None.

    JSON records store this as `shared`.
    """
    return {str(text): text.shared for text in texts if isinstance(text, Note)}


def restored(text: str, shared: Mapping[str, str | None]) -> str:
    """Turn a JSON record's `text` back into a `Note`, if the record's `shared` lists it."""
    return Note(text, shared[text]) if text in shared else text

"""Which key a user meant by one that does not exist."""

from collections.abc import Iterable
from difflib import SequenceMatcher

TYPO = 0.8
"""How alike two names must be, as difflib measures it. One wrong letter in five passes."""
WRONG_GROUP = 0.1
"""What a key in another group loses, so that `modle` is `model` and not `logger.mode`."""

OTHER_NAMES = {
    "ckpt_path": "init_from",
    "checkpoint": "init_from",
    "resume": "out",
    "output_dir": "out",
    "save_dir": "out",
    "gpus": "devices",
    "dataset": "data",
    "criterion": "loss",
}
"""What other projects call our keys, where no spelling leads there."""


def hint(key: str, known: Iterable[str]) -> str:
    """Return "Did you mean ...?" with the known key closest to `key`, or "" if none is close.

    Keys are compared by their last part, since a wrong group is the commonest mistake. Among
    equals, the one with the likest group wins, and then the shortest.
    """
    group, _, name = key.rpartition(".")
    close = []
    for other in {*known} - {key}:
        its_group, _, its_name = other.rpartition(".")
        if (similarity := _name_similarity(name.lower(), its_name.lower())) >= TYPO:
            similarity -= WRONG_GROUP * (group != its_group)
            close.append((-similarity, -_ratio(group, its_group), len(other), other))
    return f"Did you mean {min(close)[-1]}?" if close else ""


def _name_similarity(given: str, name: str) -> float:
    """Score from 0 to 1 how likely `given` is a typo, synonym or abbreviation of a key's `name`."""
    if name in (given, OTHER_NAMES.get(given)) or given in (f"n_{name}", f"num_{name}"):
        return 1.0
    short, long = sorted((given, name), key=len)
    initials = len(short) > 1 and short == "".join(word[:1] for word in long.split("_"))
    cut_short = len(given) > 2 and name.startswith(given)
    ratio = _ratio(given, name)
    return max(ratio, TYPO + ratio / 10) if initials or cut_short else ratio


def _ratio(one: str, other: str) -> float:
    """Return difflib's similarity of two strings, from 0 to 1."""
    return SequenceMatcher(None, one, other).ratio()

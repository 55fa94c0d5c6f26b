"""Which output of a network from elsewhere stands for which of a file's labels."""

import re
from collections import Counter
from dataclasses import replace

import torch

from rankwise.data.files.phrases import listing
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.record.notes import Note


def match_classes_to_outputs(
    data: Splits, outputs: int, stated: bool, known: list[str] | None = None
) -> Splits:
    """Renumber a file's labels, so that each is the number of the network's output for it.

    `stated` means that `data.classes` has given the order already. `known` are the names that the
    network gives its outputs. Returns the new data, or raises `InputError` if the labels cannot be
    matched.
    """
    assert data.layout is not None
    names, parts = data.layout["class_names"], (data.train, data.validation, data.test)
    present = _present(data, names)
    folders = _folder_names(data) if data.layout["class_folders"] else None
    order = names if stated else _order_by_names(present, outputs, folders, known)
    if order is None or len(order) > outputs:
        raise InputError(
            f"model.net tells {outputs} classes apart, and the data has {len(present)} classes: "
            f"{listing(present)}. List the network's classes in the order of its outputs, as in "
            "data.classes=[cat,dog,fox]."
        )
    numbers = torch.tensor([order.index(name) if name in order else -1 for name in names])
    train, validation, test = (replace(part, y=numbers[part.labels]) for part in parts)
    mapping = [f"{name} → {i}" for i, name in enumerate(order) if name in present]
    shown = ", ".join(mapping) if len(mapping) <= 30 else listing(mapping)
    notes = [note for note in data.notes if not (isinstance(note, Note) and note.kind == "classes")]
    said = "Matched labels to the network's outputs"
    return replace(
        data,
        train=train,
        validation=validation,
        test=test,
        classes=len(order),
        layout={**data.layout, "class_names": order},
        notes=(*notes, Note(f"{said}: {shown} (see data.classes).", f"{said}.", "classes")),
    )


def _present(data: Splits, names: list[str]) -> list[str]:
    """The classes that have a sample in the user's files, also if a subset leaves it out."""
    labels = torch.cat([part.labels for part in (data.train, data.validation, data.test)])
    found = {names[i] for i in labels.unique().tolist()}
    if data.origin and data.origin.labels is not None:
        found |= set(data.origin.labels)
    return [name for name in names if name in found]


def _folder_names(data: Splits) -> dict[str, str]:
    """Each class's folder as it is spelled. The class of the folder `007` is called `7`."""
    from rankwise.data.files.preparing.roles import spelled_label
    from rankwise.data.files.reading.images import class_and_group_folders

    files = data.origin.ids[1] if data.origin and data.origin.ids else ()
    top = (data.layout or {})["reading"].get("top_folders", False)
    folders, _ = class_and_group_folders(list(files), top)
    return {spelled_label(name): name for name in set(folders)}


def _order_by_names(
    present: list[str], outputs: int, folders: dict[str, str] | None, known: list[str] | None
) -> list[str] | None:
    """List the class of each output, by matching the labels to the network's `known` names.

    A name may list synonyms, as ImageNet's "tabby, tabby cat" does. If the names do not settle it,
    `_order` does, which may give None. An order that contradicts the names raises `InputError`.
    """
    if not known or all(re.fullmatch(r"LABEL_\d+", name) for name in known):
        return _order(present, outputs, folders)
    places = {label: _output_named(label, known) for label in present}
    labels = {place: label for label, place in places.items() if place is not None}
    if len(labels) == len(present):
        short = [labels.get(i, name.partition(",")[0]) for i, name in enumerate(known)]
        counts = Counter(short)
        return [n if i in labels or counts[n] == 1 else f"{n} ({i})" for i, n in enumerate(short)]
    # Sorting would contradict the names that do fit.
    order = _order(present, outputs, folders)
    if order and all(order[place] == label for place, label in labels.items()):
        return order
    strays = [label for label, place in places.items() if labels.get(place or 0) != label]
    raise InputError(
        f"The labels {listing(strays)} do not each name one of the network's {outputs:,} classes: "
        f"{listing([name.partition(',')[0] for name in known])}. Use those names or their numbers "
        "from 0, or list your labels in the order of its outputs as data.classes."
    )


def _output_named(label: str, known: list[str]) -> int | None:
    """The number of the one output that `label` names, or None if none or several match.

    A whole name counts first, then a first synonym, and then any other. Case and spacing are
    ignored.
    """

    def plain(text: str) -> str:
        """A name in lower case, with single spaces in place of underscores and hyphens."""
        return re.sub(r"[\s_-]+", " ", text).strip().casefold()

    synonyms = [[plain(each) for each in (name, *name.split(","))] for name in known]
    for count in (1, 2, None):
        if found := [i for i, names in enumerate(synonyms) if plain(label) in names[:count]]:
            return found[0] if len(found) == 1 else None
    return None


def _order(present: list[str], outputs: int, folders: dict[str, str] | None) -> list[str] | None:
    """The class that each of the network's outputs stands for, or None if the labels do not tell.

    With a label for every output, they are sorted as ImageFolder sorts `folders`, and as
    scikit-learn sorts a column. With fewer, each label must be the number of its output.
    """
    if len(present) != outputs:
        numbers = [str(i) for i in range(outputs)]
        return numbers if set(present) <= set(numbers) else None
    if folders is not None:
        return sorted(present, key=lambda name: folders.get(name, name))
    as_numbers = all(name.removeprefix("-").isdecimal() for name in present)
    return sorted(present, key=int) if as_numbers else sorted(present)

"""Which output of a network from elsewhere stands for which of a file's labels."""

from dataclasses import replace

import torch

from rankwise.data.files.phrases import listing
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.record.notes import Note


def match_classes_to_outputs(data: Splits, outputs: int, stated: bool) -> Splits:
    """Renumber a file's labels, so that each is the number of the network's output for it.

    `stated` means that `data.classes` has given the order already.
    """
    assert data.layout is not None
    names, parts = data.layout["class_names"], (data.train, data.validation, data.test)
    present = _present(data, names)
    folders = _folder_names(data) if data.layout["class_folders"] else None
    order = names if stated else _order(present, outputs, folders)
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
    folders, _ = class_and_group_folders(list(files), top=True)
    return {spelled_label(name): name for name in set(folders)}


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

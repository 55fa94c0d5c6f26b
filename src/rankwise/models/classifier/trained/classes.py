"""Which output of a network from elsewhere stands for which of a file's labels."""

from dataclasses import replace

import torch

from rankwise.data.files.phrases import listing
from rankwise.data.splits import Split, Splits
from rankwise.errors import InputError


def renumbered(data: Splits, outputs: int, stated: bool) -> Splits:
    """A file's samples, with each label as its output's number. `stated`: the order is settled."""
    assert data.layout is not None
    names, parts = data.layout["class_names"], (data.train, data.validation, data.test)
    present = [names[i] for i in torch.cat([part.labels for part in parts]).unique().tolist()]
    order = names if stated else _order(present, outputs, data.layout["class_folders"])
    if order is None or len(order) > outputs:
        raise InputError(
            f"model.net tells {outputs} classes apart, and the data has {len(present)} classes: "
            f"{listing(present)}. List the network's classes in the order of its outputs, as in "
            "data.classes=[cat,dog,fox]."
        )
    numbers = torch.tensor([order.index(name) if name in order else -1 for name in names])
    train, validation, test = (Split(part.x, numbers[part.labels]) for part in parts)
    mapping = [f"{name} → {i}" for i, name in enumerate(order) if name in present]
    shown = ", ".join(mapping) if len(mapping) <= 30 else listing(mapping)
    notes = [note for note in data.notes if "classes from 0: " not in note]
    return replace(
        data,
        train=train,
        validation=validation,
        test=test,
        classes=len(order),
        layout={**data.layout, "class_names": order},
        notes=(*notes, f"Matched labels to the network's outputs: {shown} (see data.classes)."),
    )


def _order(present: list[str], outputs: int, folders: bool) -> list[str] | None:
    """Sorted as ImageFolder and scikit-learn sort. With classes absent, only numbers can tell."""
    if len(present) != outputs:
        numbered = [str(i) for i in range(outputs)]
        if not set(present) <= set(numbered):
            return None
        present = numbered
    as_numbers = not folders and all(name.removeprefix("-").isdecimal() for name in present)
    return sorted(present, key=int) if as_numbers else sorted(present)

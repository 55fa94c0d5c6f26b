"""The reading of a whole data set: of all its splits together, of each class, and of each row."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rankwise.data.files.facts import MEASURED_VALUES, Origin
from rankwise.data.files.phrases import listing, natural
from rankwise.data.splits import Splits, as_floats
from rankwise.dimension import MAX_SAMPLES, Reading
from rankwise.dimension.classical import MAX_POINTS, classical_estimates
from rankwise.errors import InputError
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

MAX_CLASSES, LEAST_IN_A_CLASS, MOST_IN_A_CLASS = 100, 20, 1000


class Survey:
    """Nothing is fitted, so no sample need be held out."""

    def __init__(self, data: Splits, run: RunSettings) -> None:
        self.data, self._axes = data, run.model.components
        self._seed = run.seed, "reading", run.evaluation.seed
        between = [data.between] if data.between else []
        self._splits = data.train, data.validation, data.test, *between
        self._order = torch.randperm(sum(map(len, self._splits)), generator=self._stream())
        self._at_once = max(MEASURED_VALUES // int(np.prod(data.shape)), LEAST_IN_A_CLASS)
        self.reading = self._read(self._order[:MAX_SAMPLES])

    @cached_property
    def metrics(self) -> dict[str, Any]:
        x = self._samples(self._order[: min(MAX_POINTS, self._at_once)]).flatten(1)
        found = self.reading.metrics() | {"classical": classical_estimates(x.numpy())}
        by_class = self._by_class()
        return found | ({"dimension_by_class": by_class} if by_class else {})

    def warnings(self) -> list[str]:
        read = self.metrics.get("dimension_by_class", {})
        unread = [name for name in self._classes if name not in read]
        few = f"Classes with under {LEAST_IN_A_CLASS} different samples get no dimension: "
        return self.reading.warnings() + [f"{few}{listing(unread)}."] * bool(unread)

    def table(self) -> pd.DataFrame:
        """A row for each of the input's, with no dimension for one that was removed."""
        origin, everything = self._origin, torch.arange(len(self._order))
        parts = everything.split(min(self._at_once, MAX_SAMPLES))
        local = np.concatenate([self.reading.local(self._samples(part)) for part in parts])
        table = pd.DataFrame({"row": np.arange(len(origin.samples)) + 1})
        if origin.ids:
            table["id"] = pd.Series(origin.ids[1])
        if origin.labels is not None:
            table["label"] = origin.labels
        return table.assign(
            dimension=pd.Series(local[origin.samples], dtype="Int64").mask(origin.samples < 0)
        )

    @cached_property
    def _origin(self) -> Origin:
        """Data that is no user's file is taken split by split."""
        if self.data.origin:
            return self.data.origin
        labels = [split.y for split in self._splits if split.y is not None]
        names = torch.cat(labels).numpy().astype(str) if len(labels) == 3 else None
        return Origin(np.arange(len(self._order)), labels=names)

    @cached_property
    def _classes(self) -> list[str]:
        """None, if the labels are all alike or too many to be classes."""
        labels = self._origin.labels
        names = set() if labels is None else set(labels) - {""}
        return sorted(names, key=natural) if 1 < len(names) <= MAX_CLASSES else []

    def _by_class(self) -> dict[str, int]:
        origin, found = self._origin, {}
        if origin.labels is None:
            return {}
        labels, used = np.full(len(self._order), "", object), origin.samples >= 0
        labels[origin.samples[used]] = origin.labels[used]
        labels = labels[self._order.numpy()]
        for name in self._classes:
            members = self._order[labels == name][:MOST_IN_A_CLASS]
            if len(members) >= LEAST_IN_A_CLASS:
                with suppress(InputError):  # its samples are all alike
                    found[str(name)] = self._read(members).verdict.dimension
        return found

    def _stream(self) -> torch.Generator:
        return torch_stream(*self._seed)

    def _read(self, samples: Tensor) -> Reading:
        return Reading(self._samples(samples[: self._at_once]), self._stream(), self._axes)

    def _samples(self, wanted: Tensor) -> Tensor:
        """By their positions in the splits laid end to end."""
        x, start = torch.empty(len(wanted), *self.data.shape), 0
        for split in self._splits:
            if (here := (start <= wanted) & (wanted < start + len(split))).any():
                x[here] = as_floats(split.x[wanted[here] - start])
            start += len(split)
        return x

"""Dividing runs by data set, and by kind of model within it, so that each part asks one question.

The page, its exports, the terminal's summary, the verdicts on claims and W&B's summary are all made
one section at a time. So no mean, ranking or plot of theirs spans two data sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from rankwise.report.runs import RunRow, grouped, label, spelled, unequal_keys, varied_keys

SOURCE = ("data", "data._target_", "data.path")
"""The settings that say where the samples come from."""
SAMPLING = ("data.n_train", "data.n_validation", "data.n_test", "data.group", "data.augment")
"""These choose how a data set is split and used. Any other `data.*` key makes another data set."""


@dataclass(frozen=True)
class Section:
    """The runs of one kind of model on one data set, in whatever state each is."""

    runs: list[RunRow]
    data_set: str
    """Its name, such as "a.csv" or "mnist, digit=1", or "" if the other sections have the same."""
    kind: str
    """Such as "classifiers", or "" if the other sections have the same."""
    folder: str = ""

    @property
    def title(self) -> str:
        """What tells the section from the others, such as "sweep: a.csv: classifiers"."""
        return ": ".join(filter(None, [self.folder, self.data_set, self.kind]))

    @property
    def heading(self) -> str:
        """The title as a line for the terminal, or "" if the section is the only one."""
        return self.title and f"== {self.title} =="

    @cached_property
    def finished(self) -> list[RunRow]:
        """The runs that count."""
        return [run for run in self.runs if run.status == "finished"]

    @cached_property
    def keys(self) -> list[str]:
        """The settings that tell the finished runs apart."""
        return varied_keys(self.finished)


def sections(runs: Sequence[RunRow]) -> list[Section]:
    """Divide runs by their folder, then by data set, and then by kind of model."""
    folders: dict[str, list[RunRow]] = {}
    for run in runs:
        folders.setdefault(run.sweep, []).append(run)
    return [replace(each, folder=name) for name, own in folders.items() for each in divided(own)]


def divided(runs: Sequence[RunRow], compared: str = "") -> list[Section]:
    """Divide runs by data set and then by kind of model, whichever folders they are in.

    The setting `compared`, such as `data.digit`, divides nothing. It is for a claim on its effect.
    """
    sources, position = grouped(runs, SOURCE), {run: i for i, run in enumerate(runs)}
    several_kinds = len({run.view.kind for run in runs}) > 1
    found = []
    # By name, since a run that was resumed from another folder has its file's whole path.
    named = zip(sources, _source_names(sources), strict=True)
    for source, name in sorted(named, key=lambda pair: pair[1]):
        for kind in sorted({run.view.kind for run in source}):
            # Each kind prepares a file in its own way by default, which is no news to a reader.
            alike = [run for run in source if run.view.kind == kind]
            keys = [key for key in unequal_keys(alike) if _is_data_key(key) and key != compared]
            variants = [
                (label(own[0], [key for key in keys if key in own[0].settings]), own)
                for own in grouped(alike, keys)
            ]
            for chosen, own in sorted(variants, key=lambda each: bool(each[0])):  # the plain first
                data_set = ", ".join(filter(None, [name, chosen]))
                subjects = ", ".join(sorted({run.view.subject or run.family for run in own}))
                found.append(
                    Section(
                        sorted(own, key=position.__getitem__),
                        data_set if len(sources) > 1 or keys else "",
                        subjects if several_kinds else "",
                    )
                )
    return found


def _is_data_key(key: str) -> bool:
    """Whether two runs that differ in this setting have different data sets."""
    return key.startswith("data.") and key not in SAMPLING


def _source_names(sources: Sequence[Sequence[RunRow]]) -> list[str]:
    """A name for the source of each group of runs. A file's has its folders only if it must."""

    def names(run: RunRow) -> list[str]:
        """A run's source in ever more words."""
        name, target, path = (run.settings.get(key) for key in SOURCE)
        short = [PurePath(path).name, path] if path else [name, f"{name}, {target}"]
        return [*short, ", ".join(map(spelled, filter(None, [name, target, path])))]

    options = [names(runs[0]) for runs in sources]
    return [
        next((name for i, name in enumerate(own) if [o[i] for o in options].count(name) == 1), "")
        for own in options
    ]

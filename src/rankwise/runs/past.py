"""What a network has met: read from its own run's folder, or from that of `init_from`."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rankwise.errors import InputError
from rankwise.models.stored import stored_settings
from rankwise.record.bracket import Dependence
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config, is_user_data
from rankwise.record.migrate import SPLIT_BY_ROW
from rankwise.record.result import Result
from rankwise.record.split import TEST, VALIDATION, Past, StoredSplit, read_split

PREPARATION = ("scale", "pca", "transform", "range", "periodic", "clean")
"""The `data.*` keys that decide what a file's preparation is fitted to do."""
PLACES = ("path", "test_path", "root")
INHERITED = (Dependence.UNKNOWN_PAST, Dependence.CHOSEN)
"""These are true of the weights, and so of any run that starts from them."""
MAY_HAVE_MET = (
    "The weights of init_from may have met these samples, and under model.pick=true only picked "
    "ones may shape the network. Remove init_from, or name a run that began from random weights on "
    "other data of your own."
)


def own_past(folder: RunFolder, result: Result, facts: dict[str, Any] | None) -> Past:
    """Return the `Past` of a stored run: its split, its file's preparation and any dependence.

    It says which samples the run's network has met, for continuing that run or measuring it again.
    """
    by_row = result.split == SPLIT_BY_ROW
    return Past(
        read_split(folder, result.split) if result.split and not by_row else None,
        is_own=True,
        layout=(facts or {}).get("layout"),
        by_row=by_row,
        dependence=result.dependence,
    )


def inherited_past(parent: RunFolder, facts: dict[str, Any], config: Config) -> Past:
    """Return the `Past` that a new run with this `config` gets from the weights of `parent`.

    That is the samples which those weights have met, any dependence that goes with them, and for a
    classifier with the same preparation keys, the parent's preparation.
    """
    result = parent.read_result()
    theirs, ours = result.config["data"], config["data"]
    cause = result.dependence if result.dependence in INHERITED else None
    if not is_user_data(ours):
        return Past(dependence=cause if cause == Dependence.CHOSEN else None)
    split = recorded_split(parent, result, facts, config)
    if is_user_data(theirs) and not split:
        cause = Dependence.UNKNOWN_PAST
    alike = all(theirs.get(key) == ours.get(key) for key in PREPARATION)
    classifies = "classes" in facts  # a generator must follow its own file's units
    layout = facts.get("layout") if alike and classifies else None
    refusal = MAY_HAVE_MET if config["model"].get("pick") else None
    return Past(split, layout=layout, refusal=refusal, dependence=cause)


def check_unmet(
    parent: RunFolder, origin: Result, config: Config, split: StoredSplit | None
) -> None:
    """Refuse `init_from` under `model.pick`, unless its weights never met this run's samples.

    That is known only of a run that began from random weights: on synthetic data of another seed,
    or on the user's own data that shares no sample with this `split`. Drawing the split has refused
    rounded copies and shared IDs already.
    """
    theirs, unmet = origin.config, False
    if split and origin.split and origin.split != SPLIT_BY_ROW:
        earlier = read_split(parent, origin.split)
        ours = split.contents[np.concatenate(split.parts[:2])]
        last = TEST if origin.dependence == Dependence.CHOSEN else VALIDATION  # a search met it
        unmet = not np.isin(ours, earlier.contents[earlier.roles <= last]).any()
    elif theirs["data"]["_target_"] == config["data"]["_target_"] == "rankwise.data.two_spirals":
        unmet = theirs["seed"] != config["seed"]
    if not unmet or origin.parent or "weights" in theirs["model"]:
        raise InputError(MAY_HAVE_MET)


def past_for_other_data(
    folder: RunFolder, result: Result, facts: dict[str, Any], config: Config, new_test: bool
) -> Past:
    """Return the `Past` of a finished run's network, for measuring it on other data in `config`.

    It says which samples the network has met, and how they were prepared.

    With a `new_test` file, nothing that was wrong with the run's own test split matters.
    """
    cause = result.dependence
    if not is_user_data(config["data"]):
        return Past(dependence=cause)
    split = recorded_split(folder, result, facts, config)
    if split is None or cause == Dependence.UNKNOWN_PAST:
        cause = Dependence.UNKNOWN_PAST
    elif new_test:
        if cause == Dependence.CHOSEN:  # its test samples have served as validation
            split = replace(split, roles=np.where(split.roles == TEST, VALIDATION, split.roles))
        cause = None
    return Past(split, layout=facts.get("layout"), dependence=cause)


def recorded_split(
    folder: RunFolder, result: Result, facts: dict[str, Any], config: Config
) -> StoredSplit | None:
    """Return a run's split: the stored one, or one drawn again from its data, or else None.

    The data is looked for where the run read it, and where `config` has its own. No code is run but
    that which `config` names too.
    """
    past = own_past(folder, result, facts)
    theirs, ours = result.config["data"], config["data"]
    if not past.by_row or theirs["_target_"] != ours["_target_"]:
        return past.split
    from rankwise.models.parts import build_data  # it imports torch

    then = Path(result.environment.get("working_folder", ""))
    moved = {key: ours.get(key) for key in PLACES if theirs.get(key)}
    from_there = {key: str(then / theirs[key]) for key in moved}
    for places in ({}, from_there, moved) if moved else ({},):
        tried: Config = deepcopy(result.config) | {"source_folders": config.get("source_folders")}
        tried["data"] |= places
        with suppress(InputError):
            data = build_data(stored_settings(tried), facts, replace(past, dependence=None))
            if data.digest == result.data_digest:
                return data.stored
    return None

"""Readable names for inputs that the records tell apart only by a hash of their content."""

import math
from collections.abc import Sequence
from dataclasses import replace

from rankwise.report.runs import FILES, RunRow, grouped


def with_named_inputs(runs: Sequence[RunRow]) -> list[RunRow]:
    """Return copies of the runs whose settings have one name for each content of an input.

    Equal files get one path. A file that changed between runs becomes "b.csv (version 1)" and
    "b.csv (version 2)", and the user's code "version 1" and "version 2". Where equal settings found
    other data, as under another `data.root`, the runs get the setting `data.version`. Versions are
    numbered in the order in which the runs wrote their configs.
    """
    copies = [replace(run, settings=dict(run.settings)) for run in runs]
    files = {f"source.{key}" for key in FILES}
    code = {key for run in copies for key in run.settings if key.startswith("source.")} - files
    for key in FILES:
        _name_files(copies, key)
    for key in code:
        versions = _versions([(run, run.settings[key]) for run in copies if key in run.settings])
        for run in copies:
            if len(versions) > 1 and key in run.settings:
                run.settings[key] = f"version {versions[run.settings[key]]}"
    _number_data(copies)
    return copies


def _name_files(runs: Sequence[RunRow], key: str) -> None:
    """Give the setting `key`, which is a path, one value for each content of its file."""
    reading = [(run, digest) for run in runs if (digest := run.settings.get(f"source.{key}"))]
    paths: dict[str, str] = {}
    by_path: dict[str, list[tuple[RunRow, str]]] = {}
    for run, digest in reading:
        by_path.setdefault(paths.setdefault(digest, run.settings[key]), []).append((run, digest))
    for path, own in by_path.items():
        versions = _versions(own)
        for run, digest in own:
            run.settings[key] = path + f" (version {versions[digest]})" * (len(versions) > 1)


def _number_data(runs: Sequence[RunRow]) -> None:
    """Set `data.version` in the runs whose data differs although its settings and seed do not."""
    read = [run for run in runs if run.data_digest and "data.path" not in run.settings]
    keys = sorted({key for run in read for key in run.settings if key.split(".")[0] == "data"})
    rivals = set()
    for alike in grouped(read, [*keys, "seed"]):
        if len(digests := {run.data_digest for run in alike}) > 1:
            rivals |= digests
    versions = _versions([(run, run.data_digest) for run in read if run.data_digest in rivals])
    for run in read:
        if run.data_digest in rivals:
            run.settings["data.version"] = versions[run.data_digest]


def _versions(digests: Sequence[tuple[RunRow, str]]) -> dict[str, int]:
    """Number the different digests from 1, in the order in which their runs began."""
    if len({digest for _, digest in digests}) > 1:
        digests = sorted(digests, key=lambda pair: _begun(pair[0]))
    return {digest: i for i, digest in enumerate(dict.fromkeys(d for _, d in digests), 1)}


def _begun(run: RunRow) -> float:
    """When a run wrote its config, or infinity if it has not."""
    try:
        return run.folder.config_file.stat().st_mtime
    except OSError:
        return math.inf

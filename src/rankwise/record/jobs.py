"""A sweep's list of planned jobs. Without it, a job that never started would leave no trace."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from rankwise.errors import InputError
from rankwise.record.files import has_keys, safe_output_path, write_json
from rankwise.record.folder import RunFolder, read_sweep_file
from rankwise.record.identity import Config
from rankwise.record.migrate import migrated_config
from rankwise.record.result import FORMAT


def read_jobs(sweep: Path) -> dict[str, Config]:
    """Read each planned job's config, by the name of its folder. Empty if there is no list."""
    jobs = read_sweep_file(_file(sweep)).get("jobs", {})
    return {name: migrated_config(config) for name, config in jobs.items() if _is_name(name)}


def read_command(sweep: Path) -> Config:
    """Read a sweep's latest command: its `arguments`, `working_folder` and the names of its `jobs`.

    It is empty for a sweep that has no record of one.
    """
    return dict(read_sweep_file(_file(sweep)).get("command", {}))


def add_jobs(sweep: Path, jobs: Mapping[str, Config], arguments: list[str]) -> None:
    """Add jobs to a sweep's list, and record the command that planned them.

    A search adds its jobs in several calls, with the same `arguments`.
    """
    stored = read_sweep_file(_file(sweep))
    latest = stored.get("command", {})
    names = {*jobs, *(latest["jobs"] if latest.get("arguments") == arguments else ())}
    command = {"arguments": arguments, "working_folder": str(Path.cwd()), "jobs": sorted(names)}
    planned = {**stored.get("jobs", {}), **jobs}
    write_json(_file(sweep), {"format": FORMAT, "jobs": planned, "command": command})


def stored_configs(folder: RunFolder) -> dict[str, Config]:
    """The config of each job in a folder, begun or only planned, by its path within the folder.

    That path is "." for a single run, and for the folder of one of a sweep's jobs.
    """
    if folder.holds_run() and not folder.is_damaged():
        return {".": folder.read_result().config}
    path = Path(os.path.abspath(folder.path))  # noqa: PTH100 (a link keeps its own name)
    if planned := read_jobs(path.parent).get(path.name):
        return {".": planned}
    configs = read_jobs(path)
    for run in folder.runs_inside():
        with suppress(InputError):
            configs[run.name] = RunFolder(run).read_result().config
    return configs


def _is_name(name: str) -> bool:
    """Whether a job's `name` is that of a folder directly inside the sweep's."""
    return name not in ("", "..") and Path(name).name == name


def _file(sweep: Path) -> Path:
    """The path of a sweep's list of planned jobs."""
    return safe_output_path(sweep / "planned_jobs.json", has_keys("format", "jobs"))

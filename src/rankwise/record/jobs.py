"""A sweep's list of planned jobs. Without it, a job that never started would leave no trace."""

import json
from collections.abc import Mapping
from pathlib import Path

from rankwise.record.files import has_keys, own_name, write_json
from rankwise.record.folder import check_format
from rankwise.record.identity import Config
from rankwise.record.result import FORMAT


def read_jobs(sweep: Path) -> dict[str, Config]:
    """Each job's config, by the name of its folder. Empty for a sweep that has no list."""
    if not (path := _file(sweep)).exists():
        return {}
    stored = json.loads(path.read_bytes())
    check_format(stored["format"], path)
    return dict(stored["jobs"])


def add_jobs(sweep: Path, jobs: Mapping[str, Config]) -> None:
    write_json(_file(sweep), {"format": FORMAT, "jobs": {**read_jobs(sweep), **jobs}})


def _file(sweep: Path) -> Path:
    return own_name(sweep / "planned_jobs.json", has_keys("format", "jobs"))

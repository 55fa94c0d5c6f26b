"""The commands that continue or repeat a stored run or sweep, under the words for each."""

from contextlib import suppress
from pathlib import Path

from rankwise.errors import InputError
from rankwise.record.commands import reproduce_command, train_command
from rankwise.record.folder import RunFolder
from rankwise.record.jobs import read_command, stored_configs
from rankwise.record.queue import read_queues
from rankwise.record.trust import outside_code
from rankwise.report.finding import FoundRuns
from rankwise.report.runs import MALFORMED, RunRow

CONTINUING = {"interrupted": "To resume it", "killed": "To resume it", "failed": "To try it again"}


def run_commands(run: RunRow) -> list[dict[str, str]]:
    """List the `title` and `text` of each command that the page offers for a run."""
    keys = {"To train it": "out"} if run.status == "not started" else {}
    if run.folder.holds_run():
        continues = run.status in CONTINUING and not run.config["trainer"].get("fast_dev_run")
        keys = {CONTINUING[run.status]: "out"} if continues else {}
        keys["To repeat it"] = "repeat"
    commands = {title: train_command(key, run.path, [run.config]) for title, key in keys.items()}
    return [
        {"title": title + ", if you trust its code" * text.endswith(" --trust-code"), "text": text}
        for title, text in commands.items()
    ]


def resume_command(path: Path) -> str | None:
    """Return the command that finishes the run or sweep in a folder, or None if it holds none.

    An experiment needs `rankwise reproduce`, which plans its later jobs and judges its claims.
    """
    latest = read_command(path)
    for queue, _ in read_queues(path):
        if queue.experiment and not outside_code(queue.experiment, {}):
            return reproduce_command(path, queue.experiment, latest.get("working_folder", ""))
    configs = [
        config
        for name, config in stored_configs(RunFolder(path)).items()
        if config["sweep"] or (name == "." and not config["trainer"].get("fast_dev_run"))
    ]
    return train_command("out", path, configs, latest.get("arguments", ())) if configs else None


def resume_commands(found: FoundRuns) -> list[str]:
    """List the commands that finish a page's stopped run, or each of its stopped sweeps."""
    unfinished = found.unfinished()
    jobs = [run for run in found.runs if run.name in unfinished and run.config.get("sweep")]
    sweeps = {run.path.parent for run in jobs if run.path != found.root}
    with suppress(InputError, OSError, *MALFORMED):  # the page says what is damaged
        return list(filter(None, map(resume_command, sorted(sweeps) or [found.root])))
    return []

"""`rankwise sync`."""

import argparse
import subprocess
import sys
from pathlib import Path

from rankwise.errors import InputError, RunFailed
from rankwise.runs.wandb_queue import is_screened, queued_logs, rewrite_unscreened, sync_marker


def main(arguments: list[str]) -> None:
    """Run `rankwise sync`: upload the offline W&B runs under a folder, with `wandb sync`.

    Runs that may hold real data are first rewritten without it, or else left out. It raises
    `RunFailed` if any run was not uploaded.
    """
    parser = argparse.ArgumentParser(
        prog="rankwise sync",
        description="Upload the offline and timed-out W&B runs under a folder.",
        epilog="Other options, such as --project, --entity and --dry-run, go to `wandb sync`.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder = parser.parse_args(arguments[:1]).folder.expanduser()
    options = arguments[1:]
    if not queued_logs(folder):
        raise InputError(f"{folder} holds no offline W&B runs. Name a folder that was run offline.")
    if {"--dry-run", "--help"} & {*options}:
        _run_wandb_sync(queued_logs(folder), options)
        return
    if {"--include-synced", "--no-skip-synced"} & {*options}:
        for log in queued_logs(folder):
            sync_marker(log).unlink(missing_ok=True)
    rewrite_unscreened(folder)
    logs = queued_logs(folder)
    if screened := list(filter(is_screened, logs)):
        _run_wandb_sync(screened, options)
    missing = [log for log in logs if not sync_marker(log).exists()]
    if refused := [log.parent for log in missing if is_screened(log)]:
        raise RunFailed(
            f"{len(refused)} of {len(logs)} W&B runs were not uploaded, such as {refused[0]}. "
            "Check `wandb login` and your access to the project, and repeat."
        )
    if missing:
        raise RunFailed(
            f"{len(missing)} of {len(logs)} W&B runs were left out, such as {missing[0].parent}. "
            "They may hold real data, and could not be written again from a run's result.json. "
            "`wandb sync` uploads them as they are."
        )


def _run_wandb_sync(logs: list[Path], options: list[str]) -> None:
    """Upload W&B's log files with `wandb sync`, and copy its output to standard error.

    It raises `RunFailed` if that command fails.
    """
    command = [sys.executable, "-m", "wandb", "sync", "--yes", "--no-skip-online", *options]
    # Its lines go through our own output, so a reader that leaves does not end the upload.
    with subprocess.Popen(
        [*command, *map(str, logs)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as upload:
        for line in upload.stdout or ():
            print(line, end="", file=sys.stderr, flush=True)
    if upload.returncode:
        raise RunFailed("`wandb sync` did not upload everything. Check `wandb login`, and repeat.")

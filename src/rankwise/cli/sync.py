"""`rankwise sync`."""

import argparse
import subprocess
import sys
from pathlib import Path

from rankwise.errors import InputError, RunFailed
from rankwise.runs.tracking import UNSENT


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="rankwise sync",
        description="Upload the offline and timed-out W&B runs under a folder.",
        epilog="Other options, such as --project, --entity and --dry-run, go to `wandb sync`.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder = parser.parse_args(arguments[:1]).folder.expanduser()
    options = arguments[1:]
    timed_out = [mark.parent for mark in folder.glob(f"**/wandb/run-*/{UNSENT}")]
    runs = [*folder.glob("**/wandb/offline-run-*"), *timed_out]
    logs = sorted(log.resolve() for run in runs for log in run.glob("*.wandb"))
    if not logs:
        raise InputError(f"{folder} holds no offline W&B runs. Name a folder that was run offline.")
    # `wandb sync` exits with 0 when an upload is refused. Only these files show success.
    receipts = [log.with_suffix(".wandb.synced") for log in logs]
    uploading = not {"--dry-run", "--help"} & {*options}
    if uploading and {"--include-synced", "--no-skip-synced"} & {*options}:
        for receipt in receipts:
            receipt.unlink(missing_ok=True)
    command = [sys.executable, "-m", "wandb", "sync", "--yes", "--no-skip-online", *options]
    if subprocess.run([*command, *map(str, logs)], check=False).returncode:
        raise RunFailed("`wandb sync` did not upload everything. Check `wandb login`, and repeat.")
    if uploading and (missing := [each.parent for each in receipts if not each.exists()]):
        raise RunFailed(
            f"{len(missing)} of {len(logs)} W&B runs were not uploaded, such as {missing[0]}. "
            "Check `wandb login` and your access to the project, and repeat."
        )

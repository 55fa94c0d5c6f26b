"""`rankwise sync`."""

import argparse
import subprocess
import sys
from pathlib import Path

from rankwise.errors import InputError, RunFailed


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="rankwise sync",
        description="Upload the offline W&B runs of a run, a sweep or a folder of many.",
        epilog="Other options, such as --project, --entity and --dry-run, go to `wandb sync`.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    folder = parser.parse_args(arguments[:1]).folder.expanduser()
    offline = sorted(folder.glob("**/wandb/offline-run-*"))
    if not offline:
        raise InputError(f"{folder} holds no offline W&B runs. Name a folder that was run offline.")
    paths = [str(path.resolve()) for path in offline]
    command = [sys.executable, "-m", "wandb", "sync", "--yes", *arguments[1:], *paths]
    if subprocess.run(command, check=False).returncode:
        raise RunFailed("`wandb sync` did not upload everything. Check `wandb login`, and repeat.")

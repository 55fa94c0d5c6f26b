"""`rankwise dimension`: `rankwise train data=file model=lwgan_nested`, and its report."""

import argparse
import os

from rankwise.cli.arguments import run_defaults
from rankwise.errors import InputError
from rankwise.models import views
from rankwise.record.folder import RunFolder


def main(arguments: list[str]) -> None:
    """Run `rankwise dimension`: estimate the intrinsic dimension of the user's file.

    It trains `lwgan_nested` on that file as `rankwise train` would, and writes the run's report.
    """
    parser = argparse.ArgumentParser(
        prog="rankwise dimension",
        description="Estimate the intrinsic dimension of your data, and train a generator for it.",
    )
    parser.add_argument(
        "path",
        metavar="PATH",
        help=".csv, .tsv, .xlsx, .parquet, .npy, .npz, .mat, .h5, .h5ad, or a folder or zip of "
        "images",
    )
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        default=[],
        help="such as data.exclude=[batch], model.generate=false, seed=1 or out=runs/mine",
    )
    options, flags = parser.parse_known_args(arguments)
    if flags:
        raise InputError(f"There is no option {flags[0]}. Write KEY=VALUE, as in out=runs/mine.")
    from rankwise.config.command import Command
    from rankwise.sweep.command import run_command

    command = Command(options.overrides)
    defaults = {"data": "file", "data.path": options.path, "model": "lwgan_nested"}
    if fixed := sorted(defaults.keys() & command.keys):
        raise InputError(f"`rankwise dimension` sets {fixed[0]} itself. Use `rankwise train`.")
    exists = os.path.lexists(os.path.expanduser(options.path))  # noqa: PTH111
    if not exists and "data.root" not in command.keys:
        raise InputError(f"{options.path} does not exist. Check the path.")
    defaults |= run_defaults(command.keys)
    # A stored run may have raised its latent size by itself, which its command does not show.
    if command.out and (stored := RunFolder(command.out)).holds_run():
        size = stored.read_result().config["model"].get("latent_dim")
        defaults |= {"model.latent_dim": str(size)} if size else {}
    folders = run_command(command.with_defaults(defaults))

    from rankwise.report.page.write import write_report

    for folder in folders:
        print(f"Report: {write_report(folder, views())[0]}")

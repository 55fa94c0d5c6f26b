"""`rankwise dimension`: `rankwise train data=file model=lwgan_nested`, growing it if need be."""

import argparse
import logging
from pathlib import Path

from rankwise.errors import InputError
from rankwise.models import views
from rankwise.models.nested.growth import grow
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.result import Result
from rankwise.settings.fields import override_key

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="rankwise dimension",
        description="Estimate the intrinsic dimension of your data, and train a generator for it.",
    )
    parser.add_argument(
        "path",
        metavar="PATH",
        help=".csv, .tsv, .xlsx, .parquet, .npy, .npz, or a folder or zip of images",
    )
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        default=[],
        help="such as data.exclude=[batch], data.transform=log1p, seed=1 or out=runs/mine",
    )
    options, flags = parser.parse_known_args(arguments)
    if flags:
        raise InputError(f"There is no option {flags[0]}. Write KEY=VALUE, as in out=runs/mine.")
    from rankwise.cli import train
    from rankwise.runs.config import quoted

    typed = {override_key(text): text for text in options.overrides}
    if fixed := sorted({"data", "data.path", "model"} & typed.keys()):
        raise InputError(f"`rankwise dimension` sets {fixed[0]} itself. Use `rankwise train`.")
    if not Path(options.path).expanduser().exists() and "data.root" not in typed:
        raise InputError(f"{options.path} does not exist. Check the path.")
    uploads = any(key.startswith("logger.") for key in typed)
    chosen = {
        "data": "data=file",
        "data.path": f"data.path={quoted(options.path)}",
        "model": "model=lwgan_nested",
        "logger": f"logger={'wandb' if uploads else 'none'}",
        "out": f"out=runs/{unique_name()}",
    } | typed
    folder = RunFolder(chosen["out"].partition("=")[2].strip("'\""))
    sized = "model.latent_dim" in typed
    stored = folder.read_result().config["model"].get("latent_dim") if folder.holds_run() else None

    def train_at(size: int | None) -> tuple[Result, None]:
        if size != stored:
            log.info("\nThat answer is provisional. Training again with latent size %d.\n", size)
            folder.set_aside(f"latent-{folder.read_result().metrics['latent_dim']}")
        train.main(
            [*chosen.values(), *([f"model.latent_dim={size}"] if size and not sized else [])]
        )
        return folder.read_result(), None

    grow(train_at, stored, fixed=sized)

    from rankwise.report.page.write import write_report

    print(f"Report: {write_report(folder.path, views())[0]}")

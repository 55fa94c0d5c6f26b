"""`rankwise dimension`: `rankwise train data=file model=lwgan_nested`, and its report."""

import argparse
import os

from rankwise.errors import InputError
from rankwise.models import views
from rankwise.record.folder import RunFolder, unique_name
from rankwise.settings.fields import override_key


def main(arguments: list[str]) -> None:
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
    from rankwise.cli import train
    from rankwise.config.paths import named_path, with_paths_quoted
    from rankwise.config.quoting import quoted
    from rankwise.sweep.destinations import destinations

    typed = {override_key(text): text for text in options.overrides}
    if fixed := sorted({"data", "data.path", "model"} & typed.keys()):
        raise InputError(f"`rankwise dimension` sets {fixed[0]} itself. Use `rankwise train`.")
    if not os.path.lexists(os.path.expanduser(options.path)) and "data.root" not in typed:  # noqa: PTH111
        raise InputError(f"{options.path} does not exist. Check the path.")
    uploads = any(key.startswith("logger.") for key in typed)
    chosen = {
        "data": "data=file",
        "data.path": f"data.path={quoted(options.path)}",
        "model": "model=lwgan_nested",
        "logger": f"logger={'wandb' if uploads else 'none'}",
        "out": f"out=runs/{unique_name()}",
    } | typed
    out = named_path(with_paths_quoted([chosen["out"]], multirun=False), "out")
    with destinations() as folders:
        train.main([*(_stored_latent_size(out) | chosen).values()])

    from rankwise.report.page.write import write_report

    for folder in folders:
        print(f"Report: {write_report(folder, views())[0]}")


def _stored_latent_size(out: str | None) -> dict[str, str]:
    """A stored run may have raised its latent size by itself, which its command does not show."""
    if (
        out
        and (folder := RunFolder(out)).holds_run()
        and (size := folder.read_result().config["model"].get("latent_dim"))
    ):
        return {"model.latent_dim": f"model.latent_dim={size}"}
    return {}

"""What the commands on a finished run share."""

import argparse
from typing import TYPE_CHECKING

import rankwise
from rankwise.cli.outputs import check_replaceable
from rankwise.errors import InputError
from rankwise.record.folder import RunFolder, unique_name
from rankwise.settings.fields import expand_whole_numbers

if TYPE_CHECKING:
    from rankwise.models.generative.loaded import GenerativeRun


def run_parser(command: str, description: str) -> argparse.ArgumentParser:
    """Build a subcommand's parser, with the RUN argument and `--trust-code`."""
    parser = argparse.ArgumentParser(prog=f"rankwise {command}", description=description)
    parser.add_argument("run", metavar="RUN", help="the folder of a finished run")
    parser.add_argument(
        "--trust-code", action="store_true", help="import the run's _target_s from outside rankwise"
    )
    return parser


def run_defaults(keys: set[str]) -> dict[str, str]:
    """Return the `logger` and `out` of a run of `dimension` or `evaluate` that has these `keys`.

    It logs to W&B only under `wandb agent`, which also names its folder, or with a `logger.*` key.
    """
    from rankwise.runs.wandb_agent import agent_run

    if agent_run():
        return {}
    logs = any(key.startswith("logger.") for key in keys)
    return {"logger": "wandb" if logs else "none", "out": f"runs/{unique_name()}"}


def whole_number(text: str) -> int:
    """Read a whole number from the command line, where it may be written as 1e3."""
    return int(expand_whole_numbers(text))


def add_rank_option(parser: argparse.ArgumentParser) -> None:
    """Add `--rank`, the number of latent coordinates to use, to a parser."""
    parser.add_argument("--rank", type=int, help="for lwgan_nested (default: its latent_rank)")


def load_generative_run(options: argparse.Namespace) -> "GenerativeRun":
    """Load and return the finished generative run that the command's options name.

    It refuses a classifier's run, and an `-o` that would overwrite a run's files, its training data
    or a workbook's other sheets.
    """
    model = RunFolder(options.run).read_finished().config["model"]["name"]
    check_replaceable(options.output, RunFolder(options.run))
    run = rankwise.load(options.run, trust_code=options.trust_code)
    if not hasattr(run, "decode"):
        raise InputError(f"{options.run} is a run of {model}. Name a run of a generative model.")
    return run

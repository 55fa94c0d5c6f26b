"""`rankwise train`."""

import argparse
from pathlib import Path

from rankwise.config.application import start_hydra
from rankwise.config.command import Command
from rankwise.config.stored_commands import expand_command
from rankwise.errors import InputError
from rankwise.sweep.command import run_command

INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def train_parser() -> argparse.ArgumentParser:
    """Build the parser of `rankwise train`. Its flags are Hydra's, and `--trust-code`."""
    parser = argparse.ArgumentParser(prog="rankwise train", add_help=False)
    add, show = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="the settings, as KEY=VALUE")
    add("--help", "-h", action="store_true", help="list the choices and the keys")
    add("--hydra-help", action="store_true", help="list these flags and Hydra's own choices")
    add("--config-dir", "-cd", help="a folder with config files of your own")
    add("--config-name", "-cn", help="a primary config in that folder, in place of train.yaml")
    add("--trust-code", action="store_true", help="let out=RUN or repeat=RUN run its own code")
    show("--multirun", "-m", action="store_true", help="sweep over KEY=A,B,...")
    show("--cfg", "-c", choices=("job", "hydra", "all"), help="print a config: job, hydra or all")
    show("--info", "-i", choices=INFO, nargs="?", const="all", help=f"print {', '.join(INFO)}")
    add("--package", "-p", help="with --cfg, print only this part")
    add("--resolve", action="store_true", help="with --cfg or --help, fill in each ${...}")
    return parser


def command_from(options: argparse.Namespace) -> Command:
    """Make the training command out of the options that `train_parser` has read."""
    files = options.config_dir, options.config_name
    return Command(options.overrides, options.multirun, *files, options.trust_code)


def run_or_show(command: Command, options: argparse.Namespace) -> list[Path]:
    """Train and return the folders, or print the help or config that the options ask for."""
    if not (options.help or options.hydra_help or options.cfg or options.info):
        if options.resolve or options.package:
            raise InputError(
                "--resolve and --package go with --cfg. Add --cfg job, or remove them."
            )
        return run_command(command)
    with start_hydra(expand_command(command)[0]) as hydra:
        hydra.show(train_parser(), options)
    return []


def main(arguments: list[str]) -> None:
    """Run `rankwise train`: train a run or a sweep, or print the help or the config."""
    options = train_parser().parse_intermixed_args(arguments)
    run_or_show(command_from(options), options)

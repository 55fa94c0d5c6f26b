"""The `rankwise` command: choose a subcommand, and turn its outcome into an exit status."""

import argparse
import os
import sys
from importlib import import_module
from importlib.metadata import version

from rankwise.errors import InputError, Interrupted, RunFailed, as_known_error, exit_status
from rankwise.processes import collect_garbage_seldom, prepare_output
from rankwise.signals import stopping_on_signals
from rankwise.streams import lost_output

COMMANDS = {
    "train": "train a model, or with -m a sweep of them",
    "dimension": "estimate the intrinsic dimension of your own data",
    "reproduce": "run one of the paper's experiments, and judge its claims",
    "summarize": "rebuild a sweep's table and summary.csv from its runs",
    "report": "write report.html for a run, a sweep or a folder of many",
    "sync": "upload a folder's offline W&B runs",
    "evaluate": "measure a finished run again, or attack a network of your own",
    "sample": "draw new data from a finished run",
    "encode": "map data to a finished run's latent coordinates",
}
TRAINING = ("train", "dimension", "evaluate")
"""The commands that `wandb agent` can start, since they make a run."""


def _parser() -> argparse.ArgumentParser:
    """Build the parser that reads the subcommand's name and lists the subcommands."""
    listing = "\n".join(f"  {name:11}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="rankwise",
        usage="rankwise COMMAND ...",
        description=f"commands:\n{listing}",
        epilog="Try `rankwise train data=s_curve model=lwgan`, or `rankwise COMMAND --help`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"rankwise {version('rankwise')}")
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    return parser


def main(argv: list[str] | None = None) -> int:
    """Run the `rankwise` command with `argv`, or the process's arguments, and return its status.

    The status is 0 on success, 1 for a failed run, 2 for bad input, and 128 plus a signal's number.
    """
    if argv is None:  # the process is ours
        argv = sys.argv[1:]
        collect_garbage_seldom()
    prepare_output()
    command = _parser().parse_args(argv[:1] or ["--help"]).command
    if command not in TRAINING or "WANDB_SWEEP_ID" not in os.environ or "logger=none" in argv:
        return _run(command, argv[1:])
    from rankwise.runs.tracking import tell_agent_of_failure

    status = 1
    try:
        status = _run(command, argv[1:])
    except SystemExit as stop:  # argparse has printed the help, or refused an argument
        status = int(stop.code or 0)
    finally:
        tell_agent_of_failure(status)
    return status


def _run(command: str, arguments: list[str]) -> int:
    """Run a subcommand, print the cause of any known error, and return the exit status."""
    try:
        with stopping_on_signals():
            if command in TRAINING:
                from rankwise.cli.agent_arguments import as_overrides

                arguments = as_overrides(arguments, "WANDB_SWEEP_ID" in os.environ)
            import_module(f"rankwise.cli.{command}").main(arguments)
        if lost := lost_output():
            raise RunFailed(f"The command has finished, but its output is lost: {lost.strerror}.")
    except Exception as error:
        if (cause := as_known_error(error)) is None:
            raise
        print(f"{'Error' if isinstance(cause, InputError) else 'Failed'}: {cause}", file=sys.stderr)
        return exit_status(cause)
    except Interrupted as stop:
        print(f"Stopped: {stop}.", file=sys.stderr)
        return exit_status(stop)
    return 0

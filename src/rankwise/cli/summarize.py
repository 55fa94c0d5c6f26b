"""`rankwise summarize`."""

import argparse
from pathlib import Path

from rankwise.models import views


def main(arguments: list[str]) -> None:
    """Run `rankwise summarize`: print a stored sweep's table, and write its summary.csv again."""
    parser = argparse.ArgumentParser(
        prog="rankwise summarize",
        description="Rebuild a sweep's table and summary.csv from its run folders.",
    )
    parser.add_argument("sweep", metavar="DIR", type=Path, help="the folder of a sweep")
    folder = parser.parse_args(arguments).sweep
    from rankwise.report.sweep import summarize

    print(*summarize(folder, views()), sep="\n")

"""`rankwise report`. It does not import torch, so it works on a cluster's login node."""

import argparse
from pathlib import Path

from rankwise.cli.outputs import check_output
from rankwise.models import views

SHOW_DATA = {"show_data=true": True, "show_data=false": False}


def main(arguments: list[str]) -> None:
    """Run `rankwise report`: write the HTML page of the runs in a folder, and print its path.

    With `--tables`, each table is also written as CSV and LaTeX, and with `--figures` each plot
    as a PDF. With `--watch`, the page is first kept current until Ctrl-C.
    """
    parser = argparse.ArgumentParser(
        prog="rankwise report",
        description="Write one self-contained page for a run, a sweep or a folder of many.",
    )
    parser.add_argument("folder", metavar="DIR", type=Path)
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, help="default: DIR/report.html"
    )
    parser.add_argument(
        "--tables", action="store_true", help="also write each table as CSV and LaTeX, in tables/"
    )
    parser.add_argument(
        "--figures", action="store_true", help="also write each plot as a PDF, in figures/"
    )
    parser.add_argument(
        "--watch", action="store_true", help="keep the page current as runs arrive, until Ctrl-C"
    )
    parser.add_argument(
        "show_data",
        nargs="?",
        choices=SHOW_DATA,
        type=str.lower,
        metavar="show_data=true|false",
        help="whether your own rows and images go on the page (default: as each run was trained)",
    )
    options = parser.parse_intermixed_args(arguments)
    if options.output:
        check_output(options.output, (".html",))
    from rankwise.report.page.live import watch
    from rankwise.report.page.write import PageWriter

    folder, show_data = options.folder.expanduser(), SHOW_DATA.get(options.show_data)
    writer = (watch if options.watch else PageWriter)(folder, views(), options.output, show_data)
    writer.write_once()
    print(f"Report: {(page := writer.path)}")
    if options.tables:
        print(f"Tables: {writer.write_tables()[0].parent}")
    if options.figures:
        from rankwise.report.finding import find_runs
        from rankwise.report.paper import write_figures

        found = find_runs(folder, views(), show_data)
        print(f"Figures: {write_figures(found, page.parent, show_data)[0].parent}")

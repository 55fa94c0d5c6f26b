"""`rankwise encode`."""

import logging
from pathlib import Path
from typing import Any

from rankwise.cli.arguments import add_rank_option, load_generative_run, run_parser
from rankwise.cli.outputs import check_output, write_array, write_frame
from rankwise.errors import InputError
from rankwise.record.files import TABLE_SUFFIXES

log = logging.getLogger(__name__)


def main(arguments: list[str]) -> None:
    """Run `rankwise encode`: write a file's samples as a finished run's latent coordinates.

    A table that is written keeps the input's ID column.
    """
    parser = run_parser("encode", "Map each row of PATH to the learned rank's coordinates.")
    parser.add_argument(
        "path", metavar="PATH", type=Path, help="a table, an array or images, in the data's units"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        required=True,
        help=f".npy, {', '.join(TABLE_SUFFIXES)}",
    )
    add_rank_option(parser)
    options = parser.parse_args(arguments)
    check_output(options.output, (".npy", *TABLE_SUFFIXES))
    if options.output.resolve().is_relative_to(options.path.resolve()):
        raise InputError(f"{options.output} is also the input. Choose another -o.")
    import pandas as pd

    from rankwise.data.files import read_rows

    run = load_generative_run(options)
    rows = (run._layout.read if run._layout else read_rows)(options.path)
    for note in rows.notes:
        log.info(note)
    codes = run._encode_prepared(rows.x, options.rank)
    if (
        options.output.suffix.lower() == ".npy"
        or rows.ids is None
        or _has_only_saved_index(run, rows)
    ):
        write_array(options.output, codes, column_prefix="z")
    else:
        frame = pd.DataFrame(codes, columns=[f"z{i + 1}" for i in range(codes.shape[1])])
        frame.insert(0, *rows.ids, allow_duplicates=True)
        write_frame(options.output, frame)
    print(f"Wrote {len(codes):,} rows of {codes.shape[1]} coordinates to {options.output}")


def _has_only_saved_index(run: Any, rows: Any) -> bool:
    """Whether the run is on built-in data, and the rows' only ID is a column named `index`.

    Such a column is left out of the output.
    """
    return run._layout is None and rows.ids[0] == "index"

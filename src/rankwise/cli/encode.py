"""`rankwise encode`."""

from pathlib import Path

from rankwise.cli.arguments import generative_run, run_parser
from rankwise.cli.outputs import check_output, write_array
from rankwise.errors import InputError


def main(arguments: list[str]) -> None:
    parser = run_parser("encode", "Map each row of PATH to the learned rank's coordinates.")
    parser.add_argument("path", metavar="PATH", type=Path, help=".npy, .csv or .tsv, in data units")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help=".npy or .csv"
    )
    options = parser.parse_args(arguments)
    check_output(options.output, (".npy", ".csv"))
    if options.output.resolve() == options.path.resolve():
        raise InputError(f"{options.output} is also the input. Choose another -o.")
    from rankwise.data.tables import read_array

    rows = read_array(options.path)
    codes = generative_run(options).encode(rows)
    write_array(options.output, codes, column_prefix="z")
    print(f"Wrote {len(codes):,} rows of {codes.shape[1]} coordinates to {options.output}")

"""`rankwise sample`."""

from pathlib import Path

from rankwise.cli.arguments import generative_run, run_parser
from rankwise.cli.outputs import check_output, write_array


def main(arguments: list[str]) -> None:
    parser = run_parser("sample", "Draw new data from a finished run, in the data's own units.")
    parser.add_argument("-n", type=int, default=100, help="how many samples (default: 100)")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help=".npy, .csv or .png"
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the draws (default: 0)")
    options = parser.parse_args(arguments)
    check_output(options.output, (".npy", ".csv", ".png"))
    samples = generative_run(options).sample(options.n, options.seed)
    write_array(options.output, samples, column_prefix="x")
    print(f"Wrote {len(samples):,} samples to {options.output}")

"""`rankwise sample`."""

from pathlib import Path

from rankwise.cli.arguments import add_rank, generative_run, run_parser
from rankwise.cli.outputs import TABLES, check_output, write_array, write_frame


def main(arguments: list[str]) -> None:
    suffixes = (".npy", *TABLES, ".png")
    parser = run_parser("sample", "Draw new data from a finished run, in the data's own units.")
    parser.add_argument("-n", type=int, default=100, help="how many samples (default: 100)")
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help=", ".join(suffixes)
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the draws (default: 0)")
    add_rank(parser)
    options = parser.parse_args(arguments)
    check_output(options.output, suffixes)
    run = generative_run(options)
    samples, layout = run.sample(options.n, options.seed, rank=options.rank), run._sampler.layout
    if layout and options.output.suffix.lower() in TABLES:
        write_frame(options.output, layout.frame(samples))
    else:
        pictured = layout and not layout.is_table and options.output.suffix.lower() == ".png"
        black, white = layout.span or (0, 1) if layout and pictured else (0, 1)
        write_array(
            options.output, (samples - black) / (white - black) if pictured else samples, "x"
        )
    print(f"Wrote {len(samples):,} samples to {options.output}")

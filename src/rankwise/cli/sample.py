"""`rankwise sample`."""

from pathlib import Path

from rankwise.cli.arguments import add_rank_option, load_generative_run, run_parser, whole_number
from rankwise.cli.outputs import check_output, write_array, write_frame
from rankwise.record.files import TABLE_SUFFIXES


def main(arguments: list[str]) -> None:
    """Run `rankwise sample`: draw samples from a finished generative run, into the file `-o`."""
    suffixes = (".npy", *TABLE_SUFFIXES, ".png")
    parser = run_parser("sample", "Draw new data from a finished run, in the data's own units.")
    parser.add_argument(
        "-n", type=whole_number, default=100, help="how many samples (default: 100)"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, required=True, help=", ".join(suffixes)
    )
    parser.add_argument("--seed", type=int, default=0, help="fixes the draws (default: 0)")
    parser.add_argument("--class", dest="label", metavar="NAME", help="draw only this class")
    add_rank_option(parser)
    options = parser.parse_args(arguments)
    check_output(options.output, suffixes)
    run = load_generative_run(options)
    layout, asked = run._layout, {"rank": options.rank, "label": options.label}
    if layout and options.output.suffix.lower() in TABLE_SUFFIXES:
        write_frame(options.output, run.sample_table(options.n, options.seed, **asked))
    else:
        samples = run.sample(options.n, options.seed, **asked)
        if layout and layout.span and options.output.suffix.lower() == ".png":
            black, white = layout.span  # images in units of their own
            samples = (samples - black) / (white - black)
        write_array(options.output, samples, column_prefix="x")
    print(f"Wrote {options.n:,} samples to {options.output}")

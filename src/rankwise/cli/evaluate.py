"""`rankwise evaluate`."""

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser

from rankwise.cli.arguments import run_parser
from rankwise.cli.overrides import explained, prepare
from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.report.summary import summary_lines
from rankwise.runs.evaluate import evaluate


def main(arguments: list[str]) -> None:
    parser = run_parser(
        "evaluate", "Measure a finished run again. The result is a new file in RUN/evaluations."
    )
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        default=[],
        help="such as evaluation.split=validation",
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over KEY=A,B,...")
    options = parser.parse_intermixed_args(arguments)
    overrides = [prepare(text, options.multirun) for text in options.overrides]
    with explained(overrides):
        parsed = OverridesParser.create().parse_overrides(overrides)
        (jobs,) = BasicSweeper.split_arguments(parsed, max_batch_size=None)
        if len(jobs) > 1 and not options.multirun:
            raise InputError("A key has several values. Add -m to sweep over them.")
        evaluations = evaluate(RunFolder(options.run), jobs, options.trust_code)
        for job, evaluation in zip(jobs, evaluations, strict=True):
            heading = [" ".join(job)] if len(jobs) > 1 else []
            lines = summary_lines(evaluation.config, evaluation.metrics, evaluation.warnings)
            print(*heading, *lines, f"Evaluation: {evaluation.path}", sep="\n", flush=True)

"""`rankwise evaluate`."""

from rankwise.cli.arguments import run_defaults, run_parser
from rankwise.config.grid import expand_grid
from rankwise.config.messages import explaining_errors
from rankwise.config.overrides import normalise_overrides, parse_overrides
from rankwise.errors import InputError
from rankwise.models import family_of, views
from rankwise.record.folder import RunFolder
from rankwise.runs.evaluate import evaluate
from rankwise.settings.fields import override_key

OWN_NETWORK = ("model", "model.net._target_", "model.weights")


def main(arguments: list[str]) -> None:
    """Run `rankwise evaluate`: measure a finished run again, and store and print the results.

    With `-m` it does so for each combination of values, and writes the report. Given a network in
    place of a run, it attacks that network.
    """
    parser = run_parser(
        "evaluate",
        "Measure a finished run again, into a new file in RUN/evaluations. In place of RUN, "
        "model.weights=FILE.onnx, model.weights=hf:OWNER/NAME, or model.net._target_=MODULE.CLASS "
        "model.weights=FILE attacks a network trained elsewhere.",
    )
    # A run's folder may be called anything, even model=wae.
    keys = [text for text in arguments if "=" in text and not RunFolder(text).holds_run()]
    if any(override_key(text) in OWN_NETWORK for text in keys):
        return _evaluate_own_network(arguments)
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        default=[],
        help="such as evaluation.split=validation",
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over KEY=A,B,...")
    options = parser.parse_intermixed_args(arguments)
    overrides = normalise_overrides(options.overrides, options.multirun)
    with explaining_errors(overrides):
        jobs = expand_grid(parse_overrides(overrides))
        if len(jobs) > 1 and not options.multirun:
            raise InputError("A key has several values. Add -m to sweep over them.")
        evaluations = evaluate(RunFolder(options.run), jobs, options.trust_code)
        for job, evaluation in zip(jobs, evaluations, strict=True):
            heading = [" ".join(job)] if len(jobs) > 1 else []
            lines = family_of(evaluation.config).view.summary(
                evaluation.metrics, evaluation.warnings
            )
            table, _ = RunFolder(options.run).verdict_files(evaluation.path)
            lines += [f"Verdicts: {table}"] * table.exists()
            print(*heading, *lines, f"Evaluation: {evaluation.path}", sep="\n", flush=True)
    if options.multirun:
        _print_robustness(RunFolder(options.run))
        _write_report(RunFolder(options.run))


def _evaluate_own_network(arguments: list[str]) -> None:
    """Attack a network that was trained elsewhere, as a run of `model=trained` with no steps.

    It also writes that run's report. `arguments` must name the test data.
    """
    from rankwise.cli.train import command_from, run_or_show, train_parser

    options = train_parser().parse_intermixed_args(arguments)
    command = command_from(options)
    if not {"data", "data.path", "data.test_path"} & command.keys:
        raise InputError("Name the test data, as in data=mnist or data.test_path=test.csv.")
    defaults = {"model": "trained", "data": "file", "attack": "pgd"}
    defaults |= run_defaults(command.keys)
    for folder in run_or_show(command.with_defaults(defaults), options):
        _write_report(RunFolder(folder), announce=not command.multirun)


def _print_robustness(folder: RunFolder) -> None:
    """Print a classifier's table of errors under each attack that it has been evaluated with."""
    from rankwise.models.classifier.robustness import evaluation_table
    from rankwise.report.exports import printed
    from rankwise.report.finding import read_run

    run = read_run(folder.path, "", views())
    if "eval_epsilon" in run.metrics:
        print("", *printed(evaluation_table(run)), sep="\n")


def _write_report(folder: RunFolder, announce: bool = True) -> None:
    """Write a folder's report and tables, and print where the page and the LaTeX tables are.

    With `announce` false, the page's path is not printed.
    """
    from rankwise.report.page.write import write_report

    page, *tables = write_report(folder.path, views(), tables=True)
    lines = [f"Report: {page}"] * announce
    lines += [f"LaTeX: {path}" for path in tables if path.match("robust*.tex")]
    print(*lines, sep="\n")

"""`rankwise evaluate`."""

from hydra.core.override_parser.overrides_parser import OverridesParser

from rankwise.cli.arguments import run_parser
from rankwise.config.grid import grid_of
from rankwise.config.overrides import explained, prepared
from rankwise.errors import InputError
from rankwise.models import family_of, views
from rankwise.record.folder import RunFolder, unique_name
from rankwise.runs.evaluate import evaluate
from rankwise.settings.fields import override_key
from rankwise.sweep.destinations import destinations

OWN_NETWORK = ("model", "model.net._target_", "model.weights")


def main(arguments: list[str]) -> None:
    parser = run_parser(
        "evaluate",
        "Measure a finished run again, into a new file in RUN/evaluations. In place of RUN, "
        "model.net._target_=MODULE.CLASS model.weights=FILE attacks a network trained elsewhere.",
    )
    # A run's folder may be called anything, even model=wae.
    keys = [text for text in arguments if "=" in text and not RunFolder(text).holds_run()]
    if any(override_key(text) in OWN_NETWORK for text in keys):
        return _evaluate_own([text for text in arguments if text != "--trust-code"])
    parser.add_argument(
        "overrides",
        metavar="KEY=VALUE",
        nargs="*",
        default=[],
        help="such as evaluation.split=validation",
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over KEY=A,B,...")
    options = parser.parse_intermixed_args(arguments)
    overrides = prepared(options.overrides, options.multirun)
    with explained(overrides):
        jobs = grid_of(OverridesParser.create().parse_overrides(overrides))
        if len(jobs) > 1 and not options.multirun:
            raise InputError("A key has several values. Add -m to sweep over them.")
        evaluations = evaluate(RunFolder(options.run), jobs, options.trust_code)
        for job, evaluation in zip(jobs, evaluations, strict=True):
            heading = [" ".join(job)] if len(jobs) > 1 else []
            lines = family_of(evaluation.config).view.summary(
                evaluation.metrics, evaluation.warnings
            )
            print(*heading, *lines, f"Evaluation: {evaluation.path}", sep="\n", flush=True)
    if options.multirun:
        _print_robustness(RunFolder(options.run))
        _report(RunFolder(options.run))


def _evaluate_own(arguments: list[str]) -> None:
    """Each setting is a run of `model=trained`, which takes no steps."""
    from rankwise.cli import train

    typed = {override_key(text): text.partition("=")[2] for text in arguments}
    if "data" not in typed and not {"data.path", "data.test_path"} & typed.keys():
        raise InputError("Name the test data, as in data=mnist or data.test_path=test.csv.")
    usual = {"model": "trained", "data": "file", "attack": "pgd", "logger": "none"}
    usual |= {"logger": "wandb"} if any(key.startswith("logger.") for key in typed) else {}
    usual["out"] = f"runs/{unique_name()}"
    defaults = [f"{key}={value}" for key, value in usual.items() if key not in typed]
    with destinations() as folders:
        train.main([*defaults, *arguments])
    for folder in folders:
        _report(RunFolder(folder), announce=not {*train.MULTIRUN_FLAGS} & {*arguments})


def _print_robustness(folder: RunFolder) -> None:
    from rankwise.models.classifier.robustness import evaluation_table
    from rankwise.report.exports import printed
    from rankwise.report.finding import read_run

    run = read_run(folder.path, "", views())
    if "eval_epsilon" in run.metrics:
        print("", *printed(evaluation_table(run)), sep="\n")


def _report(folder: RunFolder, announce: bool = True) -> None:
    from rankwise.report.page.write import write_report

    page, *tables = write_report(folder.path, views(), tables=True)
    lines = [f"Report: {page}"] * announce
    lines += [f"LaTeX: {path}" for path in tables if path.name == "robustness.tex"]
    print(*lines, sep="\n")

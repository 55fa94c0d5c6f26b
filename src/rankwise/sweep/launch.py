"""`rankwise train -m`: plan the jobs, hand them to Hydra's launcher and account for each."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import JobReturn, JobStatus
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf, open_dict

from rankwise.errors import InputError, RunFailed
from rankwise.record.folder import RunFolder, make_folder
from rankwise.report.summary import summary_lines
from rankwise.runs.config import override_key
from rankwise.sweep.plan import PlannedJob, plan


def run_sweep(
    master: DictConfig, context: HydraContext, launcher: Launcher, grid: Sequence[Sequence[str]]
) -> None:
    """`grid` holds one list of overrides for each job."""

    def compose(overrides: list[str]) -> DictConfig:
        config = context.config_loader.load_sweep_config(master, overrides)
        with open_dict(config):
            del config["hydra"]
        return config

    if len({text for overrides in grid for text in overrides if override_key(text) == "out"}) > 1:
        raise InputError("out= cannot be swept. Name one folder, and each job gets one inside it.")
    sweep = RunFolder(master.out)
    jobs = plan(sweep, grid, compose)
    make_folder(sweep.path)
    hydra_files = Path(master.hydra.sweep.dir).expanduser()
    make_folder(hydra_files)
    OmegaConf.update(master, "hydra.sweep.dir", str(hydra_files))

    shared = [
        f"sweep={quoted(master.sweep or sweep.path.resolve().name)}",
        f"hydra.sweep.dir={quoted(hydra_files)}",
    ]
    batch = [[*job.overrides, *shared, f"out={quoted(job.folder.path)}"] for job in jobs]
    _account(sweep, jobs, launcher.launch(batch, initial_job_idx=0))


def quoted(text: object) -> str:
    """As one string in Hydra's override grammar."""
    return QuotedString(str(text), Quote.single).with_quotes()


def _account(sweep: RunFolder, jobs: list[PlannedJob], returns: Sequence[JobReturn]) -> None:
    """Hydra would show only the first failure."""
    width = max(len(job.folder.path.name) for job in jobs)
    failures: dict[str, BaseException] = {}
    print()
    for job, returned in zip(jobs, returns, strict=True):
        name = job.folder.path.name
        if returned.status == JobStatus.COMPLETED:
            result = job.folder.read_result()
            outcome = summary_lines(result.config, result.metrics, [])[0]
            outcome += f"  [warnings: {len(result.warnings)}]" if result.warnings else ""
        else:
            failures[name], outcome = returned._return_value, "failed"
        print(f"{name:{width}}  {outcome}")
    print(f"Sweep: {sweep.path}", flush=True)
    if failures:
        refused = all(isinstance(error, InputError) for error in failures.values())
        causes = "".join(f"\n  {name}: {error}" for name, error in failures.items())
        message = f"{len(failures)} of {len(jobs)} jobs failed:{causes}"
        raise InputError(message) if refused else RunFailed(message)

"""Opening a finished run, wherever its folder is now."""

import logging
import os
from pathlib import Path

from torch import nn

from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.build import refuse_foreign_code
from rankwise.runs.checkpoint import load_weights, read_checkpoint
from rankwise.runs.families import family_of
from rankwise.runs.family import Facts, Run
from rankwise.runs.own_code import code_record, make_importable, own_modules
from rankwise.seeding import global_stream

log = logging.getLogger(__name__)


def open_run(run: str | os.PathLike[str], trust_code: bool) -> Run:
    folder = RunFolder(run)
    result = folder.read_finished()
    nets, facts = load_nets(folder, result, trust_code)
    return family_of(result.config).wrap(nets, facts, folder, result)


def load_nets(folder: RunFolder, result: Result, trust_code: bool) -> tuple[nn.Module, Facts]:
    if not trust_code:
        refuse_foreign_code(result.config)
    else:
        _find_own_code(result)
    saved = read_checkpoint(folder)
    with global_stream(0):  # building draws initial weights; leave the caller's stream alone
        nets = family_of(result.config).build(result.config, saved["facts"])
    load_weights(nets, saved["weights"], folder)
    return nets.eval(), saved["facts"]


def _find_own_code(result: Result) -> None:
    """In the working folder, and else where it was when the run was trained."""
    if not own_modules(result.config):
        return
    make_importable([str(Path.cwd()), *(result.config.get("source_folders") or ())])
    then = result.config.get("source") or {}
    for name, digest in code_record(result.config, []).items():
        if then.get(name, digest) != digest:
            log.warning("%s has been edited since this run was trained.", name)

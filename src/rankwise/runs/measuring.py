"""Giving a model's final measurement a journal in its run's folder, so that it can be resumed."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version

import torch

from rankwise.data.splits import Splits
from rankwise.models.model import BaseModel
from rankwise.record.folder import RunFolder
from rankwise.record.identity import EXTRAS, fingerprint
from rankwise.record.journal import Journal
from rankwise.record.user_code import code_record

log = logging.getLogger(__name__)


@contextmanager
def resumable(model: BaseModel, data: Splits, folder: RunFolder) -> Iterator[None]:
    """Within the block, give the model a journal in `folder`, so that a measurement can resume.

    Long attacks and proofs save their finished pieces there, and reuse those of a stopped command.
    The pieces are deleted once the block succeeds.
    """
    with Journal(folder.unfinished, lambda: _measurement_name(model, data)) as journal:
        if journal.resumes:
            log.info("Resuming the attacks and proofs.")
        model.journal = journal
        yield


def _measurement_name(model: BaseModel, data: Splits) -> str:
    """A hash of all that a measurement depends on: settings, data, weights and code."""
    config = asdict(model.run)
    extras = [config["evaluation"].get(key) for key in EXTRAS]
    facts = fingerprint(config), extras, data.digest, code_record(config, []), version("rankwise")
    digest = hashlib.sha256(repr(facts).encode())
    for weights in model.nets.state_dict().values():
        if isinstance(weights, torch.Tensor):
            digest.update(weights.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]

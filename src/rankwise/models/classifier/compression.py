"""`bits` and `risk_upper_train`, for a quantised network. docs/compression.md has the argument."""

from pathlib import Path
from typing import Any

from torch import nn

from rankwise.attacks.modules import batch_size, logits_of
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.occam import occam_bound
from rankwise.data.splits import Split, Splits
from rankwise.models.classifier.attack import build_attack, evaluation_attack
from rankwise.nets.coding import decode
from rankwise.record.identity import Config
from rankwise.record.jobs import read_jobs

RECIPE_TRIES = 256
"""More than all the settings that were tried in choosing the defaults and the file's format."""
EFFORT = 0.1
"""The training set's share of `evaluation.effort`. Training on intervals leaves little to gain."""


def run_tries(config: Config, steps: int) -> int:
    """What a run pays for its sweep, and for a callback's choice of a step.

    Among J planned jobs it pays J(J + 1). The sum of 1 / J(J + 1) over the jobs then stays below 1,
    however many a search or a later command adds.
    """
    folder = Path(config["out"]).expanduser()
    jobs = read_jobs(folder.parent) if config["sweep"] else {}
    return max(len(jobs) * (len(jobs) + 1), 1) * (steps if config["callbacks"] else 1)


def compression_metrics(
    content: bytes, data: Splits, config: Config, tries: int
) -> tuple[dict[str, Any], list[str]]:
    """Of the network that `content` decodes to."""
    bits, evaluation, n = 8 * len(content), config["evaluation"], len(data.train)
    if cause := broken_assumption(data, config):
        return {"bits": bits}, [f"There is no bound from the training set alone. {cause}"]
    threat = build_attack(evaluation_attack(config), data, config).threat
    effort = 1.0 if evaluation.get("effort") is None else evaluation["effort"]
    errors = count_unproved(decode(content).build(), data.train, threat, EFFORT * effort)
    tries *= RECIPE_TRIES * (evaluation.get("tries") or 1)
    return {
        "bits": bits,
        "certified_train_error": errors / n,
        "tries": tries,
        "risk_upper_train": occam_bound(errors, n, bits, tries),
    }, []


def count_unproved(network: nn.Module, data: Split, threat: Threat, effort: float) -> int:
    """At least the number of samples that some attack breaks."""
    parts = data.parts(batch_size(data.x))
    if threat.epsilon == 0:
        return sum(int(is_wrong(logits_of(network, p.x), p.labels).sum()) for p in parts)
    certifier, count = Certifier(network, data.x[:16], threat), 0
    for part in parts:
        certifier.renew(effort * len(part) / len(data))
        count += int((~certifier.certify(part.x, part.labels).safe).sum())
    return count


def broken_assumption(data: Splits, config: Config) -> str | None:
    """The samples must be independent, and prepared in a way that they did not choose."""
    if data.stand_in:
        return "The data is a stand-in, whose samples may repeat."
    if not (layout := data.layout):
        return None
    units, unpaid = layout["units"], "on the data, which the network's file does not hold."
    if config["data"].get("clean"):
        return "Cleaning lets samples remove one another. Set data.clean=false."
    if units and ("components" in units or units["centre"].any() or (units["scale"] != 1).any()):
        return f"The columns' scales were fitted {unpaid} Set data.scale=none, and no data.pca."
    if any(note.startswith("Filled ") for note in data.notes):
        return f"Missing cells were filled with medians measured {unpaid} Fill them with constants."
    if layout["span"] and layout["span"] != layout["range"]:
        return f"Black and white were measured {unpaid} State them with data.range."
    return None

"""`bits` and `risk_upper_train`, for a quantised network. docs/compression.md has the argument."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from rankwise.attacks.modules import batch_size, logits_of
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.failures import failure_reason
from rankwise.bounds.occam import occam_bound
from rankwise.data.files.facts import Fitted
from rankwise.data.splits import Split, Splits
from rankwise.estimates import capped_sums, group_cap
from rankwise.models.classifier.attack import build_attack
from rankwise.models.classifier.proving import chunk_size, likely_work
from rankwise.nets.coding import decode
from rankwise.record.bracket import REASONS, WITHIN_TRAINING, Dependence
from rankwise.record.jobs import read_jobs
from rankwise.settings.run import RunSettings

RECIPE_TRIES = 256
"""More than all the settings that were tried in choosing the defaults and the file's format.

For `model.pick` those were under 64. The two other factors of 2 let a run pay nothing more for its
own threat and a plain preparation, as all other threats, or preparations, get as much together.
"""
EFFORT, WORK = 0.1, 10.0
"""In units of `evaluation.effort`: what a training sample may use, and all of them together.

The nearest misses go first. Training on intervals leaves little to gain.
"""

NO_BOUND = "There is no bound from the training set alone."
UNPAID = "on all the data, which the bound does not pay for."
FITTED = {
    Fitted.REMOVED_ROWS: REASONS[Dependence.CLEANED],
    Fitted.SCALES: f"The columns' scales were fitted {UNPAID} Set data.scale=none, and no "
    "data.pca.",
    Fitted.GAP_VALUES: f"The values that mean a gap were found {UNPAID} Name them in "
    "data.missing, or set data.missing=[].",
    Fitted.FILLED_GAPS: f"Missing cells were filled with medians measured {UNPAID} Fill them with "
    "constants.",
    Fitted.CONSTANT_COLUMNS: f"The choice of columns depends {UNPAID} Set data.clean=false.",
    Fitted.SET_ASIDE_COLUMNS: f"The columns that were set aside depend {UNPAID} Name the features "
    "in data.columns, or the others in data.exclude.",
    Fitted.PIXEL_RANGE: f"Black and white were measured {UNPAID} State them with data.range.",
    Fitted.IMAGE_SIZE: f"The images' size was chosen {UNPAID} Give it as "
    "data.image_size=[rows,columns].",
}


def run_tries(run: RunSettings, steps: int) -> int:
    """How many tries the bound must pay for: for the run's sweep, and a callback's choice of step.

    Among J planned jobs it pays J(J + 1). The sum of 1 / J(J + 1) over the jobs then stays below 1,
    however many a search or a later command adds.
    """
    folder = Path(run.out).expanduser()
    jobs = read_jobs(folder.parent) if run.sweep else {}
    return max(len(jobs) * (len(jobs) + 1), 1) * (steps if run.callbacks else 1)


def reported_tries(tries: int) -> int | float:
    """The metric `tries`, which is a float where a logger's 64-bit integers could not hold it."""
    return tries if tries < 2**63 else float(tries)


def compression_metrics(
    content: bytes, data: Splits, run: RunSettings, tries: int
) -> tuple[dict[str, Any], list[str]]:
    """Return the size and training-set bound of the coded network `content`, and any warnings.

    Where the bound does not hold or cannot be computed, a warning says why.
    """
    bits, evaluation = 8 * len(content), run.evaluation
    if cause := broken_assumption(data):
        return {"bits": bits}, [f"{NO_BOUND} {cause}"]
    threat = build_attack(run.measured_attack, data, run).threat
    effort = 1.0 if evaluation.effort is None else evaluation.effort
    try:
        wrong = unproved(decode(content).build(), data.train, threat, effort)
    except Exception as error:  # the run's other results are worth more than this bound
        return {"bits": bits}, [f"{NO_BOUND} {failure_reason(error)}"]
    # The bound holds for any independent values in [0, 1], such as the groups' capped errors.
    groups = np.arange(len(wrong)) if data.train.groups is None else data.train.groups.numpy()
    sizes = np.unique(groups, return_counts=True)[1]
    cap = group_cap(sizes, len(sizes))
    tries *= RECIPE_TRIES * (evaluation.tries or 1)
    bound = occam_bound(math.ceil(capped_sums(wrong, groups, cap).sum()), len(sizes), bits, tries)
    beyond = np.maximum(sizes - cap, 0).mean()  # these samples may all be wrong
    return {
        "bits": bits,
        "certified_train_error": float(wrong.mean()),
        **({"train_groups": len(sizes)} if sizes.max() > 1 else {}),
        "tries": reported_tries(tries),
        "risk_upper_train": min(float((bound * cap + beyond) / sizes.mean()), 1.0),
    }, []


def unproved(network: nn.Module, data: Split, threat: Threat, effort: float) -> np.ndarray:
    """Try to prove each sample of `data` safe, and return the mask of those that are not.

    `effort` limits the work, which goes to the nearest misses first. At ε = 0 the mask is of the
    misclassified samples.
    """
    parts = data.parts(batch_size(data.x))
    if threat.epsilon == 0:
        return np.concatenate([is_wrong(logits_of(network, p.x), p.labels).numpy() for p in parts])
    certifier, masks = Certifier(network, data.x[:16], threat), []
    for part in parts:
        x, y, budget = part.x, part.labels, WORK * effort * len(part) / len(data)
        margins = certifier.margins(x, y)
        # The bound is on the true training error, so any rule may choose what to prove.
        order = margins.argsort(descending=True, stable=True)
        order = order[((margins <= 0) & ~is_wrong(logits_of(network, x), y))[order]]
        for rows in order.split(chunk_size(likely_work(certifier, EFFORT * effort))):
            if budget <= 0 or not len(rows):
                break
            found = certifier.verify(x[rows], y[rows], EFFORT * effort, margins=margins[rows])
            margins[rows], budget = found.margins, budget - float(found.work.sum())
        masks.append((~(margins > 0)).numpy())
    return np.concatenate(masks)


def broken_assumption(data: Splits, paid: Fitted = Fitted.IMAGE_SIZE) -> str | None:
    """Why the training-set bound does not hold for this data, or None if it does.

    The samples must be independent, and prepared in a way that they did not choose, apart from the
    steps that are `paid` for. A network's file holds its images' size.
    """
    if data.stand_in:
        return "The data is a stand-in, whose samples may repeat."
    if data.stored and (cause := data.stored.dependence) in WITHIN_TRAINING:
        return REASONS[cause]
    return next((reason for step, reason in FITTED.items() if step in data.fitted & ~paid), None)

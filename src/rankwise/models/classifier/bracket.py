"""The true error under attack: at least what is broken, and at most what is not proved safe.

A broken sample is an error under the best attack, and a safe one is not. So on any samples that
were chosen without looking at them, the limits hold whichever samples got how much work.

Proofs for a large test set go first to a random subset, which is drawn before any verdict is known.
If they stop there, the upper limit is the lower of two: the subset's, and that of all the samples,
of which the untried count as errors. The two share the upper end's 2.5%. The lower limit always
comes from all the samples.
"""

from typing import Any

import numpy as np

from rankwise.data.holdout.drawing import spread_over_groups
from rankwise.estimates import risk_limits, sample_risk_limits
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.record.split import StoredSplit

DELTA = 0.05
SUBSET_DELTA = 0.02
"""The subset's part of `DELTA`. Half of each goes to the upper end."""


def random_order(
    samples: int, groups: np.ndarray | None, stream: np.random.Generator
) -> np.ndarray:
    """Shuffle the samples' positions so that any start has each group's fair share of them."""
    order = stream.permutation(samples)
    if groups is None:
        return order
    return spread_over_groups(order, np.unique(groups, return_inverse=True)[1])


def bracket(verdicts: Verdicts, split: StoredSplit | None = None) -> dict[str, Any]:
    """The 95% limits on the true error under attack, as metrics.

    It is the error per sample, as the test error is. Where samples belong together, it is that in
    new groups, with the sizes that they have in `split`. If a random subset was planned for the
    proofs, the upper limit is the lower of the subset's and that of all the samples.
    """
    found = limits(verdicts, np.arange(len(verdicts)), split)
    if not verdicts.may_use_subset:
        return found
    lower = found["risk_lower"]
    found = limits(verdicts, np.arange(len(verdicts)), split, DELTA - SUBSET_DELTA)
    if verdicts.subset is not None:
        part = limits(verdicts, verdicts.subset, split, SUBSET_DELTA)
        # A lucky subset must not claim fewer errors than have been found.
        part["risk_upper"] = max(part["risk_upper"], float(verdicts.broken.mean()))
        if part["risk_upper"] < found["risk_upper"]:
            found = part | {"risk_lower_samples": len(verdicts)}
    return found | {"risk_lower": lower}


def certified_rows(verdicts: Verdicts, split: StoredSplit | None) -> np.ndarray:
    """The positions of the samples that the bracket's upper limit rests on."""
    if verdicts.subset is not None and "risk_lower_samples" in bracket(verdicts, split):
        return verdicts.subset
    return np.arange(len(verdicts))


def limits(
    verdicts: Verdicts, rows: np.ndarray, split: StoredSplit | None, delta: float = DELTA
) -> dict[str, Any]:
    """Return the limits on the true error under attack from the samples at `rows`, as metrics.

    The lower limit counts the broken samples, and the upper one all that are not proved safe. Each
    fails with probability δ/2. Samples that belong together are counted by their groups.
    """
    broken, unproved, samples = verdicts.broken[rows], ~verdicts.safe[rows], len(rows)
    counts = {"risk_samples": samples}
    low, high = risk_limits(int(broken.sum()), int(unproved.sum()), samples, delta)
    if verdicts.groups is not None:
        assert split is not None
        groups, sizes = verdicts.groups[rows], split.group_sizes * samples / len(split.test)
        if (count := len(np.unique(groups))) < samples or sizes.max() > 1:
            low, high = sample_risk_limits(broken, unproved, groups, sizes, delta)
            counts["risk_groups"] = count
    return {"risk_lower": low, "risk_upper": high, **counts}

"""How well a model gives away which samples it was trained on."""

from torch import Tensor

from rankwise.estimates import Estimate, auc_estimate


def membership_auc(training_errors: Tensor, held_out_errors: Tensor) -> Estimate:
    """The chance that a held-out sample is rebuilt worse than a training one. 0.5 tells nothing."""
    return auc_estimate(held_out_errors.numpy(), training_errors.numpy())

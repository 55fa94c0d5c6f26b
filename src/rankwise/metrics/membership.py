"""How well a model gives away which samples it was trained on."""

from torch import Tensor

from rankwise.estimates import Estimate, auc_estimate


def membership_auc(training_errors: Tensor, held_out_errors: Tensor) -> Estimate:
    """Estimate the chance that a held-out sample's reconstruction error exceeds a training one's.

    At 0.5, the errors tell nothing of which samples the model was trained on.
    """
    return auc_estimate(held_out_errors.numpy(), training_errors.numpy())

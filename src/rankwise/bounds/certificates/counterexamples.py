"""Looking for attacked inputs that the user's own network gets wrong, and confirming them."""

import torch
from torch import Tensor, nn

from rankwise.attacks.base import autograd_grad
from rankwise.attacks.modules import batch_size, full_precision, logits_of
from rankwise.attacks.scores import is_wrong, lead, log_odds
from rankwise.attacks.threat import Threat, choose, per_sample

FIRST_STEP, LAST_STEP = 1.0, 0.01
"""An ascent's steps shrink from the one share of ε to the other."""


def for_rows(threat: Threat, rows: Tensor | slice) -> Threat:
    """Return the threat to some samples, from one whose ε is a tensor with a row for each."""
    return threat._replace(epsilon=torch.as_tensor(threat.epsilon)[rows])


def climb(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    threat: Threat,
    starts: Tensor,
    steps: int,
    targets: Tensor | None = None,
) -> Tensor:
    """Run PGD with shrinking steps from `starts`, and return each sample's most wrong point.

    It raises the lead of the classes `targets`, or without them the odds against the true class.
    """
    found = []
    with full_precision(model, x) as (f, like):
        for rows in torch.arange(len(x)).split(batch_size(x)):
            centres, labels = x[rows].to(like), y[rows].to(like.device)
            ball = threat._replace(epsilon=torch.as_tensor(threat.epsilon)[rows].to(like))
            goal = labels if targets is None else torch.stack([targets, y], 1)[rows].to(like.device)
            best = point = ball.project(centres, starts[rows].to(like))
            best_lead = like.new_full(labels.shape, -torch.inf)
            for step in range(steps + 1):
                gradient, logits = autograd_grad(
                    f, point, goal, log_odds if targets is None else _target_lead
                )
                leads = lead(logits, labels)
                best, best_lead = choose(leads > best_lead, point, best), leads.fmax(best_lead)
                size = FIRST_STEP * (LAST_STEP / FIRST_STEP) ** (step / steps)
                point = ball.project(centres, point + size * ball.epsilon * ball.steepest(gradient))
            found.append(best.cpu())
    return torch.cat(found)


def _target_lead(logits: Tensor, classes: Tensor) -> Tensor:
    """Return how far the first of each sample's two `classes` is ahead of the second."""
    return -logits.gather(1, classes).diff()[:, 0]


def confirm(
    model: nn.Module, x: Tensor, y: Tensor, threat: Threat, points: Tensor
) -> tuple[Tensor, Tensor]:
    """Move `points` strictly into the threat's set, and tell which of them `model` gets wrong.

    The set is computed in double precision, and the points are rounded towards x, into its dtype.
    Returns the moved points, and the mask of the wrong ones.
    """
    centres = x.double()
    offsets = threat.clipped(points.double().nan_to_num()) - centres
    if threat.norm == "inf":
        offsets = offsets.minimum(torch.as_tensor(threat.epsilon))
        offsets = offsets.maximum(-torch.as_tensor(threat.epsilon))
    else:  # the length must also be within ε when it is computed in fp32
        length = per_sample(offsets.flatten(1).norm(dim=1), x).clamp_min(1e-300)
        offsets = offsets * (threat.epsilon * (1 - 1e-6) / length).clamp_max(1)
    points = (centres + offsets).to(x.dtype)
    outside = (points.double() - centres).abs() > offsets.abs()
    outside |= threat.clipped(points.double()) != points
    points = points.nextafter(x).where(outside, points)
    return points, is_wrong(logits_of(model, points), y)

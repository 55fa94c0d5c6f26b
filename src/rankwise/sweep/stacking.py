"""Which jobs can train as one model, and how to share them between workers.

One small network cannot keep a processor busy. So jobs that differ only in the keys of `MAY_DIFFER`
are merged into a stack: one vectorised model that trains them all, with the objective functions of
a single run. A stacked job equals the same job run alone up to rounding, which training can then
amplify. Generative jobs that differ only in their λs share their warm-up and its search over ranks.
A stack that needs more than about 1 GB, or half a GPU, is split further where it is trained.

Convolutional networks, `lwgan_nested`, a user's own parts, `init_from`, fp16, DDP and changes to
the training run alone. On a CPU, under four generative jobs are quicker one by one.
"""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise

from rankwise.record.identity import identity
from rankwise.record.result import ADAM, CROSS_ENTROPY
from rankwise.settings.model import LAMBDAS
from rankwise.settings.run import RunSettings

STACKABLE_TRAINER_KEYS = (
    *("accelerator", "devices", "precision", "strategy", "deterministic", "compile"),
    *("enable_progress_bar", "check_val_every_n_epoch"),
)
STACKABLE_ATTACKS = (None, *(f"rankwise.attacks.{name}" for name in ("Fgsm", "Pgd", "Apgd")))
STACKABLE_NETWORKS = ("rankwise.nets.mlp", "rankwise.nets.ConstrainedMlp")

MAY_DIFFER = (
    "seed",
    *(f"data.{key}" for key in ("angle", "scale", "noise")),
    *(f"attack.{key}" for key in ("epsilon", "step_size", "fraction")),
    *(f"model.{key}" for key in (*LAMBDAS, "stop_risk", "stop_gap")),
    *(f"model.{key}" for key in ("lr", "prior_lr", "critic_lr", "unroll_lr")),
    *(f"model.{net}{key}" for net in ("", "net.") for key in ("spectral_norm", "norm", "dropout")),
)

MAX_STACK = 64
"""Every member holds a lock and perhaps a W&B run open."""

MIN_GENERATIVE_STACK, MAX_GENERATIVE_STACK = 4, 12
"""For a model whose time goes to matrix products, on a CPU. Fewer do not win back vmap's own time,
and more gain nothing further.
"""

MIN_SPLIT = 16
"""A small stack of tiny models takes nearly as long as a large one, so it is not worth halving."""


def reason_not_stacked(settings: RunSettings, on_gpu: bool) -> str | None:
    """Say why a job cannot train in a stack with others, or return None if it can."""
    model = asdict(settings.model)
    if not settings.model.STACKS:
        return f"model={model['name']} does not stack"
    if model.get("pick"):
        return "each picks its own samples"
    if model.pop("penalties"):
        return "they have penalties of their own"
    if settings.data._target_.partition(".")[0] != "rankwise":
        return "their data may differ in shape"
    if getattr(settings.data, "augment", None):
        return "a stack cannot take data.augment"
    networks = [node for node in model.values() if isinstance(node, dict)]
    for target in (network.get("_target_") for network in networks):
        if target not in STACKABLE_NETWORKS:
            return f"{target} is not one of rankwise's fully connected networks"
    if settings.attack.get("_target_") not in STACKABLE_ATTACKS:
        return "their attack is not FGSM, PGD or APGD"
    if settings.optimizer not in (None, ADAM) or settings.scheduler:
        return "a stack has only plain Adam, on the model's own schedule"
    if settings.loss not in (None, CROSS_ENTROPY):
        return f"a stack cannot take loss={settings.loss['name']}"
    if settings.callbacks or settings.loggers:
        return "callbacks and Lightning's loggers follow one model"
    for key, value in vars(settings.trainer).items():
        if value is not None and key not in STACKABLE_TRAINER_KEYS:
            return f"a stack cannot take trainer.{key}"
    if settings.init_from:
        return "they start from another run's weights"
    if settings.trainer.ranks > 1:
        return "each uses several devices"
    precision = settings.trainer.precision
    if on_gpu:
        import torch

        from rankwise.training.devices import choose_precision

        index = min(settings.trainer.indices[0], torch.cuda.device_count() - 1)
        precision = choose_precision(precision, torch.device("cuda", index))
    if precision == "16-mixed":
        return "fp16 has one loss scale, which one job's overflow would lower for all"
    return None


def group_into_stacks(
    jobs: Sequence[RunSettings], workers: int, on_gpu: bool, max_stack: int | None
) -> list[list[RunSettings]]:
    """Group a sweep's jobs into stacks, some of one job, that keep `workers` workers busy.

    A stack is a list of at most `max_stack` jobs that train as one vectorised model. This is given
    finished jobs too and looks at no folder, so a rerun forms the same stacks.
    """
    groups = defaultdict(list)
    for job in jobs:
        groups[job.out if reason_not_stacked(job, on_gpu) else _stacking_key(job)].append(job)
    result = []
    for group in groups.values():
        group.sort(key=lambda job: job.seed)  # jobs of one seed share their data and warm-up
        generative_on_cpu = not group[0].model.LABELLED and not on_gpu
        parts = math.ceil(
            len(group) / (max_stack or (MAX_GENERATIVE_STACK if generative_on_cpu else MAX_STACK))
        )
        if generative_on_cpu:
            share = math.ceil(workers / len(groups))
            parts = min(share * math.ceil(parts / share), len(group))
            if len(group) // parts < MIN_GENERATIVE_STACK and not max_stack:
                parts = len(group)
        result += _split(group, parts)
    # The stacks of a last round that would leave workers idle are shared with those.
    full_rounds = len(result) - len(result) % workers
    result, last_round = result[:full_rounds], result[full_rounds:]
    for stack in last_round:
        result += _split(stack, max(min(workers // len(last_round), len(stack) // MIN_SPLIT), 1))
    return result


def _split(jobs: list[RunSettings], parts: int) -> list[list[RunSettings]]:
    """Divide jobs, in order, into `parts` lists of nearly equal length."""
    ends = [math.ceil(k * len(jobs) / parts) for k in range(parts + 1)]
    return [jobs[start:end] for start, end in pairwise(ends)]


def _stacking_key(job: RunSettings) -> str:
    """Return a key that is equal for jobs that take the same steps on tensors of equal shapes."""
    fixed = {key: value for key, value in identity(asdict(job)).items() if key not in MAY_DIFFER}
    has_dropout = bool(getattr(job.model, "net", {}).get("dropout"))
    return json.dumps([fixed, has_dropout, asdict(job.trainer), job.threads], sort_keys=True)

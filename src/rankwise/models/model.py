"""What a family of models supplies, so that training, loading and evaluating are written once."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import torch

from rankwise.data.splits import Splits
from rankwise.models.loaded import Run
from rankwise.models.penalties import build_penalties
from rankwise.models.training_parts import attach_optimizer
from rankwise.record.folder import RunFolder
from rankwise.record.journal import Journal
from rankwise.record.result import Result
from rankwise.seeding import global_stream
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Algorithm
from rankwise.training.stacks.stack import Stack

Facts = dict[str, Any]
Metrics = dict[str, Any]


class BaseModel(ABC):
    """The networks of one run, and all that is done with them.

    SciPy and POT are imported where they are used, to keep `rankwise.load` quick.
    """

    def __init__(self, run: RunSettings, data: Splits | None, facts: Facts | None = None) -> None:
        """Build untrained networks. A stored run needs no `data`, only its checkpoint's `facts`."""
        self.run = run
        self.recorded: Metrics = {}
        """The metrics of a finished run that was opened."""
        self.earlier_evaluations = 0
        """How many times `rankwise evaluate` has measured that run before."""
        self.journal = Journal()
        """Where `measure` keeps the finished pieces of long work."""
        self.facts = self.data_facts(data) if data and not facts else facts or {}
        with global_stream(run.seed, "weights"):
            self.nets = self.build(data)

    def data_facts(self, data: Splits) -> Facts:
        """Return what `build` needs to know of the data: a sample's shape, and any file's layout.

        The checkpoint stores these facts.
        """
        return {"shape": list(data.shape), **({"layout": data.layout} if data.layout else {})}

    @abstractmethod
    def build(self, data: Splits | None) -> Any:
        """Build untrained networks, as one module. Sizes chosen from `data` go into `facts`."""

    def inherited_weights(self, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The weights that `init_from` starts with, given that run's. By default they are those."""
        return weights

    def adapt_data(self, data: Splits) -> Splits:
        """Return the data as the built networks need it, as in its channels and class order.

        By default it is unchanged.
        """
        return data

    @abstractmethod
    def algorithm(self, data: Splits) -> Algorithm:
        """Create the algorithm that trains `nets` on `data`."""

    @abstractmethod
    def penalty_inputs(self, data: Splits) -> dict[str, Any]:
        """What a user's penalty may ask for: the networks, and an example of each tensor."""

    def ready_algorithm(self, data: Splits) -> Algorithm:
        """Create the algorithm, and attach the run's optimiser, scheduler and penalties to it."""
        algorithm = self.algorithm(data)
        attach_optimizer(algorithm)
        if getattr(self.run.model, "penalties", None):
            algorithm.penalties = build_penalties(self.run, self.nets, self.penalty_inputs(data))
        return algorithm

    def stack(self, members: list[Any], device: torch.device, compile: bool | None) -> Stack:
        """Combine several jobs' algorithms into a `Stack` that trains them as one model.

        A family may compile it for `device`, where `compile=None` means if that pays.
        """
        return Stack(members)

    @abstractmethod
    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Measure the trained networks on `data`: the final metrics, and warnings about them."""

    def early_findings(self, data: Splits) -> list[str]:
        """Return lines to print before training, with results that need no network. Here, none."""
        return []

    def export(self, data: Splits, folder: RunFolder) -> None:  # noqa: B027
        """Write a family's extra files into the run's `folder`. By default there are none."""

    def write_evidence(self, data: Splits, folder: RunFolder) -> None:  # noqa: B027
        """Write the files that the run's own `measure` rests on. By default there are none."""

    def write_verdicts(self, data: Splits, table: Path, counterexamples: Path) -> None:  # noqa: B027
        """Write each held-out sample's verdict to `table`, and any `counterexamples`.

        They are those that `measure` found. By default nothing is written.
        """

    @abstractmethod
    def preview(self, data: Splits, metrics: Metrics) -> dict[str, Any]:
        """The content of `preview.json`, which the family's view draws."""

    @abstractmethod
    def as_loaded_run(self, result: Result, path: Path) -> Run:
        """Wrap the trained networks in the object that `rankwise.load` returns."""

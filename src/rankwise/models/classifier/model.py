"""How a classifier is built, trained, measured and opened."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from rankwise.attacks.auto_pgd import Apgd
from rankwise.attacks.base import Attack
from rankwise.bounds.failures import failure_reason
from rankwise.data.splits import Splits
from rankwise.losses import OFFERED
from rankwise.models.classifier.algorithm import ClassifierTraining, standard_layers
from rankwise.models.classifier.attack import build_attack
from rankwise.models.classifier.kernel import KernelTraining, kernel_outcomes
from rankwise.models.classifier.loaded import ClassifierRun
from rankwise.models.classifier.preview import preview
from rankwise.models.classifier.quantizing import QuantizedTraining
from rankwise.models.classifier.stack import ClassifierStack
from rankwise.models.model import BaseModel, Facts, Metrics
from rankwise.models.parts import build_network, by_names
from rankwise.nets import Quantized
from rankwise.nets.coding import encode, read_network
from rankwise.record.files import atomic_write
from rankwise.record.folder import Row, RunFolder
from rankwise.record.result import CROSS_ENTROPY, Result
from rankwise.training.algorithm import Algorithm
from rankwise.training.stacks.graphs import TINY

if TYPE_CHECKING:
    from rankwise.models.classifier.checking import Findings

# Compiling takes about a minute, which a shorter or smaller stack does not win back.
COMPILE_STEPS, COMPILE_MEMBERS = 10_000, 16


class Model(BaseModel):
    """A classifier of chapter 4. The other classifiers' models build on it."""

    ALGORITHM: type[ClassifierTraining] = KernelTraining
    QUANTIZING: type[ClassifierTraining] = QuantizedTraining
    NO_BOUNDS = "There are no bounds from chapter 4."

    findings: "Findings"
    """What the latest `measure` has found for each held-out sample."""
    still_wrong: np.ndarray | None = None
    """Under `model.pick`, the rows beside the picked ones in the latest compression set."""

    @property
    def network(self) -> nn.Module:
        """The part of `nets` that classifies."""
        return self.nets

    def data_facts(self, data: Splits) -> Facts:
        """The samples' shape, a file's layout, and the number of classes."""
        return {**super().data_facts(data), "classes": data.classes}

    def build(self, data: Splits | None) -> nn.Module:
        """Build `model.net`, with an output for each class."""
        shapes = tuple(self.facts["shape"]), (self.facts["classes"],)
        return build_network("net", self.run, *shapes)

    def algorithm(self, data: Splits) -> Algorithm:
        """Create the training, with the run's attack and loss, and any quantisation."""
        run = self.run
        attack = build_attack(run.attack, data, run) if run.attack["name"] != "none" else None
        quantized = isinstance(self.network, Quantized)
        kind = self.QUANTIZING if quantized else self.ALGORITHM
        algorithm = (
            self._picking(data, attack) if self.picks else kind(self.nets, data, run, attack)
        )
        if quantized:
            from rankwise.models.classifier.compression import run_tries

            self._keep_tries(run_tries(self.run, algorithm.steps))
        if run.loss not in (None, CROSS_ENTROPY):
            spec = {key: value for key, value in run.loss.items() if key != "name"}
            algorithm.objective = by_names("loss", spec, self.run, OFFERED)
        return algorithm

    def _keep_tries(self, tries: int) -> int:
        """Fix, at the run's start, the tries that its bound pays for, and return them.

        A `repeat` pays for no fewer than the run that it repeats, which a sweep may have chosen.
        """
        repeated: int = self.facts.pop("repeated_tries", 1)
        self.facts.setdefault("tries", max(tries, repeated))
        return int(self.facts["tries"])

    @property
    def picks(self) -> bool:
        """Whether the network is trained by Pick-to-Learn."""
        return bool(getattr(self.run.model, "pick", None))

    def _picking(self, data: Splits, attack: Attack | None) -> ClassifierTraining:
        """Create the training of `model.pick`, or refuse data on which its bound cannot hold."""
        from rankwise.models.classifier.compression import RECIPE_TRIES, run_tries
        from rankwise.models.classifier.pick_preparation import preparation_tries
        from rankwise.models.classifier.picking import PickTraining

        run, facts = self.run, self.facts
        tries = RECIPE_TRIES * run_tries(run, steps=1)
        tries = self._keep_tries(tries) * (run.evaluation.tries or 1)
        # A checkpoint holds no huge integer. Rounding is far within what the count leaves unused.
        tries *= int(facts.setdefault("preparation_tries", float(preparation_tries(data))))
        return PickTraining(self.nets, self.network, data, run, attack, facts, tries, self.curves)

    def curves(self, x: torch.Tensor) -> Row:
        """What this kind of network adds to a picked run's history, given some samples x."""
        return {}

    def penalty_inputs(self, data: Splits) -> dict[str, Any]:
        """What a penalty may ask for: the network, and example samples, labels and logits."""
        picked = self.facts["pick"]["rows"] if self.picks else [0, 1]
        rows = torch.tensor([picked[0], picked[-1]])
        x, y = data.train.read_alike(rows, 0), data.train.labels[rows]
        return {"x": x, "y": y, "logits": torch.zeros(2, data.classes), "network": self.network}

    def stack(
        self, members: list[Any], device: torch.device, compile: bool | None
    ) -> ClassifierStack:
        """Combine several classifiers' trainings into one that trains them all at once.

        `compile=None` compiles only long, large stacks, and False also turns the C kernel off.
        """
        declined = compile is False
        if compile is None:
            # On a CPU the gain is in fusing tiny layers; wide ones spend their time in BLAS anyway.
            tiny = max([*members[0].nets.hidden, members[0].samples.x[0].numel()]) <= TINY
            worth_it = members[0].steps >= COMPILE_STEPS and len(members) >= COMPILE_MEMBERS
            worth_it &= not isinstance(members[0].attack, Apgd)  # its steps are a huge graph
            compile = worth_it and (tiny or device.type == "cuda")
        return ClassifierStack(members, compile, declined)

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Measure the errors, bounds and size, and return the metrics and the warnings.

        A picked or quantised network also gets its bound from compression. A bound that fails
        becomes a warning. Each held-out sample's verdict is kept in `findings`.
        """
        network, declined = standard_layers(self.network), self.run.trainer.compile is False
        shortcut = None if declined else partial(kernel_outcomes, self.network)
        metrics, warnings, stream = self.measure_errors(network, data, shortcut=shortcut)
        try:
            metrics |= self.bounds(network, data, stream)
        except Exception as error:  # the measured errors are worth more than these bounds
            warnings.append(f"{self.NO_BOUNDS} {failure_reason(error)}")
        compression, refusals = self.compression(data)
        return metrics | self.size() | compression, warnings + refusals

    def measure_errors(
        self, network: nn.Module, data: Splits, **options: Any
    ) -> tuple[Metrics, list[str], torch.Generator]:
        """Measure the clean, attacked and certified errors, and store the `findings`.

        Returns the metrics, the warnings, and the random stream for later measurements. `options`
        go to `measure.measure_errors`.
        """
        from rankwise.models.classifier.long_work import LongWork
        from rankwise.models.classifier.measure import measure_errors

        work = LongWork.of(self.run, self.journal)
        metrics, warnings, stream, self.findings = measure_errors(
            network, data, self.run, work, **options
        )
        return metrics, warnings, stream

    def write_verdicts(self, data: Splits, table: Path, counterexamples: Path) -> None:
        """Write each held-out sample's verdict and, under an attack, the counterexamples."""
        found, names = self.findings, (data.layout or {}).get("class_names")
        found.verdicts.write_table(table, found.predictions, names, *found.source(data))
        if found.check.threat.epsilon > 0:
            found.verdicts.write_counterexamples(counterexamples)

    def bounds(self, network: nn.Module, data: Splits, stream: torch.Generator) -> Metrics:
        """The paper's bounds for the trained `network`, as metrics. Here they are chapter 4's."""
        from rankwise.models.classifier.measure import chain_metrics

        return chain_metrics(network, data, self.run, stream)

    def compression(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Return the training-set bound and what it rests on as metrics, and any warnings.

        Both are empty for a network that is neither picked nor quantised.
        """
        if self.picks:
            from rankwise.models.classifier.pick_bound import pick_metrics

            network, record = standard_layers(self.network), self.facts["pick"]
            metrics, warnings, self.still_wrong = pick_metrics(
                network, data, self.run, record, self._pick_tries(data)
            )
            return metrics, warnings
        if not isinstance(self.network, Quantized):
            return {}, []
        from rankwise.models.classifier.compression import compression_metrics

        content = encode(self.network.integers())
        return compression_metrics(content, data, self.run, self.facts["tries"])

    def _pick_tries(self, data: Splits) -> int:
        """The tries that a picked network's bound pays for.

        Another threat than the run's own is another question. As the run's j-th evaluation, it pays
        j(j + 1) times as much, so that all of them together cost no more than the run.
        """
        run, j = self.run, self.earlier_evaluations + 1
        own, asked = (build_attack(a, data, run).threat for a in (run.attack, run.measured_attack))
        chosen = 1 if asked == own else j * (j + 1)
        chosen *= int(self.facts.get("preparation_tries", 1))
        return self.facts["tries"] * (run.evaluation.tries or 1) * chosen

    def write_evidence(self, data: Splits, folder: RunFolder) -> None:
        """Write a picked network's `compression_set.csv`, if `measure` has found its bound."""
        if self.still_wrong is not None:
            from rankwise.models.classifier.pick_bound import write_compression_set

            record = self.facts["pick"]
            write_compression_set(folder.compression_set_file, data, record, self.still_wrong)

    def export(self, data: Splits, folder: RunFolder) -> None:
        """Write a quantised network's file, `network.bin`."""
        if isinstance(self.network, Quantized):
            with atomic_write(folder.network_file) as file:
                file.write(encode(self.network.integers()))

    def size(self) -> Metrics:
        """The metric `parameters`: how many numbers the network has."""
        return {"parameters": sum(p.numel() for p in self.network.parameters())}

    def preview(self, data: Splits, metrics: Metrics) -> dict[str, Any]:
        """The content of `preview.json`: the boundary or attacked images, and the verdicts.

        Under `varies_epsilon` it also measures the error against ε, as the entry `curve`.
        """
        from rankwise.models.classifier.sample_previews import class_counts, counterexample_preview

        found, run = self.findings, self.run
        content = preview(found.check.model, data, run) | {"by_class": class_counts(found, data)}
        if run.figures or not run.sweep:
            content["counterexamples"] = counterexample_preview(found, data)
        if self.varies_epsilon():
            from rankwise.models.classifier.curve import error_curve

            content["curve"] = error_curve(found, data)
        return content

    def varies_epsilon(self) -> bool:
        """Whether the error is measured against ε too, which takes seconds."""
        return bool(self.run.figures)

    def as_loaded_run(self, result: Result, path: Path) -> ClassifierRun:
        """The `ClassifierRun` that `rankwise.load` returns. A quantised one reads its file."""
        coded = isinstance(self.network, Quantized)
        network = (
            read_network(RunFolder(path).network_file) if coded else standard_layers(self.network)
        )
        return ClassifierRun(result, path, self.facts, network)

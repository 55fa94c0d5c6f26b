"""How a run of the nested LWGAN is built, trained and measured.

The dimension comes from `rankwise.dimension`, and no network has a part in it. It and the distances
between neighbours set the highest rank, unless `model.latent_dim` does, and whether the warm-up
unrolls the data. If the highest rank is below the dimension, the run warns, and `next_latent_dim`
suggests another.
"""

import math
from pathlib import Path
from typing import Any

import torch

from rankwise.data.splits import Splits, first_samples
from rankwise.dimension.dataset import DatasetEstimate
from rankwise.errors import InputError
from rankwise.metrics.reconstruction import reconstruction_errors
from rankwise.models.generative.autoencoder import in_chunks
from rankwise.models.generative.loaded import GenerativeRun
from rankwise.models.generative.model import GenerativeModel
from rankwise.models.generative.nested.algorithm import Nested
from rankwise.models.generative.nested.denoiser import Denoiser
from rankwise.models.generative.nested.dimension import (
    estimate_for_run,
    map_preview,
    metrics_without_generator,
    refuse_augmentation,
)
from rankwise.models.generative.nested.frame import Frame
from rankwise.models.generative.nested.local_rank import local_rank
from rankwise.models.generative.nested.nets import AtRank, NestedNets
from rankwise.models.generative.nested.objective import RANKS_IN_A_BATCH, denoising_gain
from rankwise.models.generative.nested.scales import REFERENCES, THINNEST_AXIS, plan_scales
from rankwise.models.generative.nested.view import headline
from rankwise.models.model import Metrics
from rankwise.models.parts import build_network
from rankwise.ops.axes import PrincipalAxes, principal_axes
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.seeding import torch_stream

MIN_DENOISED, MIN_DENOISER_WIDTH = 32, 96
MAX_UNROLLED = 8
"""Above about this dimension, a few thousand points give Isomap no better start than PCA's."""

SCORED_SAMPLES = 2000

POLISH = (0.1, 0.05, 0.025)
"""Scales at which the denoiser finishes a sample, where it keeps just the dimension."""


class Model(GenerativeModel):
    """The nested LWGAN. Under `model.generate=false` it has no networks, and only measures."""

    _estimated: tuple[Splits, DatasetEstimate] | None = None

    def estimate(self, data: Splits) -> DatasetEstimate:
        """Estimate the intrinsic dimension of `data`, and keep the result for later calls."""
        if self._estimated is None or self._estimated[0] is not data:
            self._estimated = data, estimate_for_run(data, self.run)
        return self._estimated[1]

    def build(self, data: Splits | None) -> torch.nn.Module:
        """Build the untrained `NestedNets`, or an empty module under `model.generate=false`.

        For a new run, their sizes and principal axes are chosen from `data`, and the sizes go into
        `facts`.
        """
        run, facts = self.run, self.facts
        if not run.model.generate:
            return torch.nn.Module()
        axes = self._plan(data) if data and "plan" not in facts else None
        shape, k, d = tuple(facts["shape"]), facts["components"], facts["latent_dim"]
        # A projection keeps the dimension of a manifold, if it has room to spare.
        denoised = min(len(facts["plan"]["stds"]), max(MIN_DENOISED, 2 * d))
        frame, lens = Frame(shape, k), Frame(shape, denoised)
        if axes:  # a stored run's come with its weights
            frame.adopt(axes)
            lens.adopt(axes)
        width = max(MIN_DENOISER_WIDTH, denoised + denoised // 4)
        return NestedNets(
            build_network("encoder", run, (k + d,), (d,)),
            build_network("generator", run, (2 * d,), (k,)),
            build_network("critic", run, (k + d,), (1,)),
            Denoiser(lens.stds, width, facts["plan"]["frequency"]),
            frame,
            lens,
            d,
            facts["plan"],
        )

    def penalty_inputs(self, data: Splits) -> dict[str, Any]:
        """Return an example of each tensor that a user's penalty may ask for, and no networks."""
        x, z = self.nets.frame(data.train.x[:2]), torch.ones(2, self.nets.latent_dim)
        return {"x": x, "codes": z, "latents": z, "reconstructed": x, "generated": x}

    def algorithm(self, data: Splits) -> Nested:
        """Create the training algorithm, on the training data in the networks' coordinates.

        It refuses `data.augment`, and a batch size that cannot be divided between the ranks. Only
        data of low dimension gets the unrolled start.
        """
        nets, run = self.nets, self.run
        if run.batch_size % (block := 2 * RANKS_IN_A_BATCH * run.trainer.ranks):
            raise InputError(f"lwgan_nested needs a batch_size that is a multiple of {block}.")
        refuse_augmentation(data.augment)
        curled = nets.plan["guess"] < MAX_UNROLLED and nets.latent_dim < len(data.train)
        train = in_chunks(nets.coordinates, torch.device("cpu"), data.train.x)
        return Nested(nets, train, run, unroll=curled)

    def early_findings(self, data: Splits) -> list[str]:
        """Return a line that states the estimated dimension, to print before training."""
        later = "A generator is trained next, which model.generate=false leaves out."
        return [f"{headline(self.estimate(data).metrics())}. {later}"]

    def latent_model(self, metrics: Metrics, rank: int) -> AtRank:
        """The networks at one rank. Samples are polished from the dimension up, where the prior
        reaches off the manifold.
        """
        enough = rank >= metrics["intrinsic_dimension"]
        return AtRank(self.nets, rank, metrics["polish"] if enough else ())

    def current_generator(self) -> AtRank:
        """Return the networks as a generator at their highest rank, without the denoiser."""
        return AtRank(self.nets, self.nets.latent_dim)

    def ranks(self, metrics: Metrics) -> range:
        """Return the ranks that the model works at: 1 to `latent_dim`, or none without networks."""
        return range(1, self.nets.latent_dim + 1) if metrics["latent_rank"] else range(0)

    def export(self, data: Splits, folder: RunFolder) -> None:
        """Write the table of local dimensions into the run's `folder`."""
        from rankwise.data.files import write_table

        write_table(folder.local_dimension_file, self.estimate(data).table())

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Return the metrics of the dimension, the chosen rank and the fit, with warnings.

        Validation data chooses the rank, and held-out data measures the fit. Under
        `model.generate=false`, only the dimension is measured.
        """
        found = self.estimate(data)
        metrics, warnings = metrics_without_generator(found), found.warnings()
        if not self.run.model.generate:
            return metrics, warnings
        from rankwise.models.generative import measure

        metrics |= self._rank_metrics(data, metrics)
        size = self.nets.latent_dim
        if (dimension := metrics["intrinsic_dimension"]) > size < self.facts["components"]:
            metrics["next_latent_dim"] = min(dimension + 2, self.facts["components"])
            warnings.append(f"model.latent_dim ({size}) is too small to generate this data.")
        chosen = self.recorded or metrics  # measured again, a run keeps the generator that it has
        metrics |= {"latent_rank": chosen["latent_rank"], "polish": chosen["polish"]}
        model = self.sampler(self.latent_model(chosen, chosen["latent_rank"]), data)
        fit, more = measure.fit_metrics(model, data, self.run)
        return metrics | fit, warnings + more + measure.poor_fit_warnings(fit)

    def preview(self, data: Splits, metrics: Metrics) -> dict[str, Any]:
        """Return the content of `preview.json`: samples, and a map of local dimensions."""
        mapped = map_preview(self.estimate(data), self.run, data.stand_in)
        return super().preview(data, metrics) | mapped

    def as_loaded_run(self, result: Result, path: Path) -> GenerativeRun:
        """Return the `GenerativeRun` for `rankwise.load`, and drop the model's hold on the data."""
        self._estimated = None  # it holds the data, which a pickled estimator must not
        return super().as_loaded_run(result, path)

    def _rank_metrics(self, data: Splits, estimate: Metrics) -> Metrics:
        """The validation error at each rank, the rank that is kept, and the denoiser's scales."""
        nets, run, dimension = self.nets, self.run, estimate["intrinsic_dimension"]
        x, device = first_samples(data.validation.x[:SCORED_SAMPLES]), nets.frame.unit.device
        y, seen = nets.split_coordinates(in_chunks(nets.coordinates, device, x).to(device))
        spread, errors = reconstruction_errors(y, y.new_zeros(())).mean().item(), []
        for rank in range(1, nets.latent_dim + 1):
            mask = nets.masks(torch.full((len(y),), rank, device=device))
            with torch.no_grad():
                error = reconstruction_errors(y, nets.G(nets.Q(y, mask), mask)).mean()
            errors.append(error.item() / spread)
        stream = torch_stream(run.seed, "local rank", run.evaluation.seed)
        curved = estimate["dimension_basis"] == "plateau" and not nets.plan["blur"]
        scales = [scale for scale in POLISH if curved and scale >= nets.plan["finest"]]
        return {
            "latent_dim": len(errors),
            "latent_rank": enough_rank(errors, at_least=min(dimension, len(errors))),
            "rank_errors": errors,
            "polish": [s for s in scales if local_rank(nets.P, seen, s, stream) == dimension],
            "denoising_gains": _denoising_gains(nets, seen, estimate["scales"], stream),
        }

    def _plan(self, data: Splits) -> PrincipalAxes:
        """Add the networks' sizes and scales to the facts, and return the data's principal axes."""
        run, facts, dimension = self.run, self.facts, self.estimate(data).whole.dimension
        order = torch.randperm(len(data.train), generator=torch_stream(run.seed, "frame"))
        x = first_samples(data.train.x[order[:REFERENCES]]).flatten(1)
        axes = principal_axes(x, run.model.components)
        if axes.stds[0] == 0:
            raise InputError("All training samples are equal, so there is nothing to generate.")
        stds = axes.stds[axes.stds > THINNEST_AXIS * axes.stds[0]] / axes.stds[0]
        plan = plan_scales((x - axes.centre) @ axes.axes[:, : len(stds)] / axes.stds[0])
        facts["plan"] = plan | {"blur": 0.0, "stds": stds.tolist()}
        wanted = run.model.latent_dim or max(math.ceil(2 * plan["guess"]), dimension) + 2
        facts["components"], facts["latent_dim"] = len(stds), min(wanted, len(stds))
        return axes


def enough_rank(errors: list[float], at_least: int) -> int:
    """The lowest rank, from `at_least` up, whose error is within 25% and 0.02 of the best."""
    limit = 1.25 * min(errors[at_least - 1 :]) + 0.02
    return next(s for s in range(at_least, len(errors) + 1) if errors[s - 1] <= limit)


def _denoising_gains(
    nets: NestedNets, points: torch.Tensor, scales: list[float], stream: torch.Generator
) -> list[float]:
    """The `denoising_gain` at each scale. Few points are repeated, so that noise cannot decide."""
    points = points.repeat(SCORED_SAMPLES // len(points), 1)
    noise = torch.randn(points.shape, generator=stream).to(points)
    return [denoising_gain(nets.P, points, scale, noise, nets.lens.stds) for scale in scales]

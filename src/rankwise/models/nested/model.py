"""How a run of the nested LWGAN is built, trained and measured."""

import math
from typing import Any

import torch

from rankwise.data.splits import Splits, first_samples, is_image
from rankwise.errors import InputError
from rankwise.metrics.reconstruction import reconstruction_errors
from rankwise.models.generative.autoencoder import in_chunks
from rankwise.models.generative.model import GenerativeModel
from rankwise.models.model import Facts, Metrics
from rankwise.models.nested.algorithm import Nested
from rankwise.models.nested.blur import blurred, choose_blur
from rankwise.models.nested.classical import MAX_POINTS, classical_estimates
from rankwise.models.nested.denoiser import Denoiser
from rankwise.models.nested.evidence import Evidence
from rankwise.models.nested.frame import Frame
from rankwise.models.nested.local_rank import local_rank
from rankwise.models.nested.nets import AtRank, NestedNets
from rankwise.models.nested.objective import RANKS_IN_A_BATCH, denoising_gain
from rankwise.models.nested.reading import read_dimension
from rankwise.models.nested.scales import REFERENCES, THINNEST_AXIS, noise_scales, plan_scales
from rankwise.models.parts import build_network
from rankwise.ops.axes import PrincipalAxes, principal_axes
from rankwise.record.identity import Config
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

MIN_DENOISED, MIN_DENOISER_WIDTH = 32, 96
MAX_UNROLLED = 8
"""Above about this dimension, a few thousand points give Isomap no better start than PCA's."""

SCORED_SAMPLES = 2000

POLISH = (0.1, 0.05, 0.025)
"""Scales at which the denoiser finishes a sample, where they lie on the plateau."""


class Model(GenerativeModel):
    def build(self, data: Splits | None) -> NestedNets:
        config, facts = self.config, self.facts
        found = _survey(config, facts, data) if data else None
        shape, k, d = tuple(facts["shape"]), facts["components"], facts["latent_dim"]
        # A projection keeps the dimension of a manifold, if it has room to spare.
        denoised = min(len(facts["plan"]["stds"]), max(MIN_DENOISED, 2 * d))
        frame, lens = Frame(shape, k), Frame(shape, denoised)
        for each, axes in zip((frame, lens), found or (), strict=False):
            each.adopt(axes)
        width = max(MIN_DENOISER_WIDTH, denoised + denoised // 4)
        return NestedNets(
            build_network("encoder", config, (k + d,), (d,)),
            build_network("generator", config, (2 * d,), (k,)),
            build_network("critic", config, (k + d,), (1,)),
            Denoiser(lens.stds, width, facts["plan"]["frequency"]),
            frame,
            lens,
            d,
            facts["plan"],
        )

    def at_hand(self, data: Splits) -> dict[str, Any]:
        x, z = self.nets.frame(data.train.x[:2]), torch.ones(2, self.nets.latent_dim)
        return {"x": x, "codes": z, "latents": z, "reconstructed": x, "generated": x}

    def algorithm(self, data: Splits, run: RunSettings) -> Nested:
        nets = self.nets
        if run.batch_size % (block := 2 * RANKS_IN_A_BATCH * run.trainer.ranks):
            raise InputError(f"lwgan_nested needs a batch_size that is a multiple of {block}.")
        if data.augment:
            raise InputError(
                "lwgan_nested measures the dimension of the data as it is, which data.augment "
                "would change. Remove it."
            )
        curled = nets.plan["guess"] < MAX_UNROLLED and nets.latent_dim < len(data.train)
        train = in_chunks(nets.coordinates, torch.device("cpu"), data.train.x)
        return Nested(nets, train, run, unroll=curled)

    def latent(self, metrics: Metrics, rank: int) -> AtRank:
        """With more coordinates than dimensions, the prior reaches off the manifold."""
        if (
            metrics["dimension_basis"] != "plateau"
            or metrics["blur"]
            or rank < metrics["intrinsic_dimension"]
        ):
            return AtRank(self.nets, rank)
        low, high = metrics["dimension_scales"]
        return AtRank(self.nets, rank, [scale for scale in POLISH if low <= scale <= high])

    def unfinished(self) -> AtRank:
        return AtRank(self.nets, self.nets.latent_dim)

    def ranks(self, metrics: Metrics) -> range:
        return range(1, self.nets.latent_dim + 1)

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """The dimension and the rank are read on validation data, and the fit on test data."""
        from rankwise.models.generative import measure

        nets, config = self.nets, self.config
        x, device = first_samples(data.validation.x[:SCORED_SAMPLES]), nets.frame.unit.device
        y, seen = nets.apart(in_chunks(nets.coordinates, device, x).to(device))
        stream = torch_stream(config["seed"], "local rank", config["evaluation"]["seed"])
        scales = noise_scales(nets.plan["finest"])
        spread = reconstruction_errors(y, y.new_zeros(())).mean().item()
        errors = []
        for rank in range(1, nets.latent_dim + 1):
            mask = nets.masks(torch.full((len(y),), rank, device=device))
            with torch.no_grad():
                errors.append(reconstruction_errors(y, nets.G(nets.Q(y, mask), mask)).mean().item())
        evidence = Evidence(
            scales=scales,
            local_ranks=[local_rank(nets.P, seen, s, stream) for s in scales],
            gains=_gains(nets, seen, scales, stream),
            resolved=nets.plan["resolved"],
            stds=nets.plan["stds"],
            denoised=len(nets.lens.stds),
            blur=nets.plan["blur"],
            errors=[error / spread for error in errors],
            classical=classical_estimates(
                first_samples(data.train.x[:MAX_POINTS]).flatten(1).numpy()
            ),
            samples=len(data.train),
            truncated=len(nets.frame.stds) == config["model"]["components"] < math.prod(data.shape),
        ).checked()
        reading = read_dimension(evidence)
        metrics = reading.as_metrics() | evidence.as_metrics()
        model = self.latent(metrics, reading.latent_rank)
        fit, warnings = measure.fit_metrics(model, data, config)
        return metrics | fit, reading.warnings + warnings + measure.poor_fit(fit)


def _gains(
    nets: NestedNets, points: torch.Tensor, scales: list[float], stream: torch.Generator
) -> list[float]:
    """A small validation set is repeated, so that the draw of noise does not decide."""
    points = points.repeat(SCORED_SAMPLES // len(points), 1)
    noise = torch.randn(points.shape, generator=stream).to(points)
    return [denoising_gain(nets.P, points, scale, noise, nets.lens.stds) for scale in scales]


def _survey(config: Config, facts: Facts, data: Splits) -> tuple[PrincipalAxes, PrincipalAxes]:
    """The axes of the frame and of the lens. Sizes and scales are added to `facts` if missing."""
    order = torch.randperm(len(data.train), generator=torch_stream(config["seed"], "frame"))
    x = first_samples(data.train.x[order[:REFERENCES]])
    most = config["model"]["components"]
    sharp = seen = principal_axes(x.flatten(1), most)
    if sharp.stds[0] == 0:
        raise InputError("All samples are equal, so there is no dimension to find.")
    if blur := choose_blur(x) if is_image(data.shape) else 0.0:
        smooth = principal_axes(blurred(x, blur).flatten(1), most)
        axes = blurred(smooth.axes.T.unflatten(1, data.shape), blur).flatten(1).T
        seen = PrincipalAxes(sharp.centre, axes, smooth.stds)
    stds = seen.stds[: _wide_axes(seen)] / seen.stds[0]
    points = (x.flatten(1) - seen.centre) @ seen.axes[:, : len(stds)] / seen.stds[0]
    plan = facts.setdefault("plan", plan_scales(points) | {"blur": blur, "stds": stds.tolist()})
    wanted = config["model"]["latent_dim"] or math.ceil(2 * plan["guess"]) + 2
    facts.setdefault("latent_dim", min(wanted, facts.setdefault("components", _wide_axes(sharp))))
    return sharp, seen


def _wide_axes(found: PrincipalAxes) -> int:
    return int((found.stds > THINNEST_AXIS * found.stds[0]).sum())

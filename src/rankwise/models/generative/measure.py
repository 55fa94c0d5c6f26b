"""The final metrics that generative runs share."""

import torch
from torch import Tensor

from rankwise.data.splits import Split, Splits, as_floats, first_samples
from rankwise.errors import InputError
from rankwise.metrics import generalization, generative
from rankwise.metrics.copies import near_copy_share
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.autoencoder import Autoencoder, in_chunks
from rankwise.models.model import Metrics
from rankwise.record.identity import Config
from rankwise.seeding import torch_stream

MAX_W1_RATIO = 2.0
"""Generated data may be this many times as far from real data as other real data is."""

COPY_CHECKS = 500
EXCESS_COPIES = 0.1
"""A warning is due when near-copies are this much commoner than in held-out data."""

FEATURE_SAMPLES, FEATURE_BATCH = 10_000, 256


def held_out(data: Splits, config: Config) -> Tensor:
    return first_samples(getattr(data, config["evaluation"]["split"]).x)


def _stream(config: Config, purpose: str) -> torch.Generator:
    return torch_stream(config["seed"], purpose, config["evaluation"]["seed"])


def fit_metrics(model: LatentModel, data: Splits, config: Config) -> tuple[Metrics, list[str]]:
    evaluation, x = config["evaluation"], held_out(data, config)
    metrics: Metrics = {"latent_rank": model.rank}
    if model.has_encoder:
        metrics |= generative.reconstruction_metrics(model, first_samples(data.train.x), x)
    metrics |= generative.distribution_metrics(
        model, x, evaluation["samples"], evaluation["repeats"], _stream(config, "evaluation")
    )
    warnings = _check_copies(model, data, x, config, metrics) if data.layout else []
    if evaluation.get("features"):
        try:
            scores, caveats = _image_scores(model, data, config)
        except InputError as error:  # the trained model is worth more than its scores
            scores, caveats = {}, [f"There are no image scores yet. {error}"]
        metrics |= scores
        warnings += caveats
    return metrics, warnings


def autoencoder_metrics(
    model: Autoencoder, data: Splits, config: Config
) -> tuple[Metrics, list[str]]:
    metrics, warnings = fit_metrics(model, data, config)
    if model.has_encoder and model.nets.has_critic:
        metrics |= generalization_metrics(model, data, config)
    return metrics, warnings


def poor_fit(metrics: Metrics) -> list[str]:
    if metrics["w1"] <= MAX_W1_RATIO * metrics["w1_floor"]:
        return []
    return [
        f"Generated data is far from the real data: w1 is {metrics['w1']:.3g}, and two real "
        f"samples give {metrics['w1_floor']:.3g}. Train longer, or try another latent size."
    ]


def selection_metrics(model: LatentModel, data: Splits, config: Config) -> Metrics:
    x, samples = first_samples(data.validation.x), config["evaluation"]["samples"]
    return generative.selection_scores(model, x, samples, _stream(config, "selection"))


def _check_copies(
    model: LatentModel, data: Splits, x: Tensor, config: Config, metrics: Metrics
) -> list[str]:
    stream = _stream(config, "copies")
    generated = model.decode(model.draw(COPY_CHECKS, stream), stream)
    found, usual = (near_copy_share(rows, data.train.x) for rows in (generated, x[:COPY_CHECKS]))
    metrics |= {"near_copies": found, "near_copies_held_out": usual}
    if found <= usual + EXCESS_COPIES:
        return []
    return [
        f"{found:.0%} of generated samples are near-copies of a training sample, against "
        f"{usual:.0%} of held-out ones. Do not share them as synthetic data."
    ]


def _image_scores(model: LatentModel, data: Splits, config: Config) -> tuple[Metrics, list[str]]:
    """Generated against held-out images, and as Table 5.1's first row, training against those."""
    from rankwise.metrics.images import extract, image_scores, load_features

    evaluation, stream = config["evaluation"], _stream(config, "features")
    network = load_features(
        evaluation["features"],
        evaluation["feature_weights"],
        evaluation["feature_size"],
        model.device,
    )
    x = getattr(data, evaluation["split"]).x
    n = min(evaluation["feature_samples"] or FEATURE_SAMPLES, len(x), len(data.train))
    real, other = (
        extract(network, Split(each)[:n].x.split(FEATURE_BATCH)) for each in (x, data.train.x)
    )
    drawn = model.draw(n, stream).split(FEATURE_BATCH)
    generated = extract(network, (model.decode(z, stream) for z in drawn))
    floors = image_scores(real, other, stream)
    # Scores are floats, and the record of how they were measured is text and counts.
    scores = image_scores(real, generated, stream) | {
        f"{name}_real": value for name, value in floors.items() if isinstance(value, float)
    }
    return scores, list(network.provenance.warnings)


def generalization_metrics(model: Autoencoder, data: Splits, config: Config) -> Metrics:
    nets, stream, device = model.nets, _stream(config, "generalization"), model.device
    n, unit = config["evaluation"]["samples"], nets.scaling.scale.item()
    x = held_out(data, config)[: 2 * n]
    train = as_floats(data.train.x[torch.randperm(len(data.train), generator=stream)[: 2 * n]])
    drawn = model.draw(min(n, len(train)), stream)
    generated = model.decode(drawn, stream)

    def f(points: Tensor) -> Tensor:
        return (
            unit * in_chunks(lambda batch: nets.critic(nets.scaling(batch)), device, points)[:, 0]
        )

    metrics = generalization.gap_metrics(model, f, train, x, generated)
    some = slice(generalization.SLOPE_POINTS)
    real, fake = (nets.scaling(each[some].to(device)) for each in (x, generated))
    z = torch.nn.functional.pad(model.latents(drawn[some]), (0, nets.noise_dim)).to(device)
    found = generalization.Slopes(
        generalization.largest_slope(nets.encoder, real, stream) / unit,
        generalization.largest_slope(nets.generator, z, stream) * unit,
        generalization.largest_slope(nets.critic, fake, stream),
    )
    norm_a, parameters = (
        model.eigenvalues[0] ** 0.5,
        sum(map(torch.numel, nets.encoder.parameters())),
    )
    reconstructed = model.decode(model.encode(train[: len(drawn)]))
    encoded, prior = map(generalization.rademacher, (reconstructed, generated))
    epsilon = generalization.theorem_epsilon(
        found, norm_a, nets.latent_dim, model.rank, parameters, len(data.train)
    )
    metrics["theorem_5_3_2"] = {
        "rademacher_encoded": encoded,
        "rademacher_prior": prior,
        "rademacher_samples": len(drawn),
        **{f"lipschitz_{name}": slope for name, slope in found._asdict().items()},
        "norm_a": norm_a,
        "epsilon": epsilon,
        **generalization.theorem_bounds(metrics["w1_bar_train"], encoded, prior, epsilon),
    }
    return metrics

"""The final metrics that generative runs share."""

import torch
from torch import Tensor

from rankwise.data.files.facts import MEASURED_VALUES
from rankwise.data.splits import Splits, as_floats, first_samples, is_image
from rankwise.errors import InputError, TrainingFailed
from rankwise.metrics import generalization, generative
from rankwise.metrics.copies import COPY_CHECKS, near_copy_share
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.autoencoder import Autoencoder, in_chunks
from rankwise.models.generative.image_scores import scores_of_images
from rankwise.models.generative.sampling import Sampler
from rankwise.models.model import Metrics
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

MAX_W1_RATIO = 2.0
"""Generated data may be this many times as far from real data as other real data is."""

MAX_MEMBERSHIP_AUC = 0.6

EXCESS_COPIES = 0.1
"""A warning is due when near-copies are this much commoner than in held-out data."""

LEAST_VARIETY, VARIETY_SAMPLES = 0.1, 256
"""A generator has collapsed if its samples have less than this share of the real ones' spread."""


def held_out(data: Splits, run: RunSettings) -> Tensor:
    """The first samples of the split that `evaluation.split` names, as many as are measured."""
    return first_samples(getattr(data, run.evaluation.split).x)


def _stream(run: RunSettings, purpose: str) -> torch.Generator:
    """The random stream for one `purpose`, from the run's seed and `evaluation.seed`."""
    return torch_stream(run.seed, purpose, run.evaluation.seed)


def fit_metrics(model: Sampler, data: Splits, run: RunSettings) -> tuple[Metrics, list[str]]:
    """Measure how well a model fits its data, with warnings.

    That is its reconstruction and W₁ and, where they apply, near-copies and the scores of tables or
    images.
    """
    evaluation, x = run.evaluation, held_out(data, run)
    metrics: Metrics = {"latent_rank": model.rank}
    if model.has_encoder:
        metrics |= generative.reconstruction_metrics(model, first_samples(data.train.x), x)
    others = first_samples(data.train.x) if data.held_out_in_blocks else None
    blocks, stream = (evaluation.samples, evaluation.repeats), _stream(run, "evaluation")
    metrics |= generative.distribution_metrics(model, x, *blocks, stream, others)
    few_images = is_image(data.shape) and data.train.x.numel() <= MEASURED_VALUES
    may_copy = data.layout or few_images or model.refines
    warnings = _check_copies(model, data, x, run, metrics) if may_copy else []
    if "corrected_pca" in model.fitted:
        metrics["autoencoder"] = "corrected PCA"
    if data.records and metrics.get("membership_auc_interval", [0])[0] > MAX_MEMBERSHIP_AUC:
        warnings.append(
            f"The reconstruction error tells training rows from others: membership_auc is "
            f"{metrics['membership_auc']:.2f}. Do not share the run. More rows would lower it."
        )
    if data.records and data.records.splits:
        from rankwise.models.generative.table_scores import table_scores

        stream = _stream(run, "table")
        scores, caveats = table_scores(model, data, data.records, evaluation.split, stream)
        metrics |= scores
        warnings += caveats
    if evaluation.features:
        try:
            scores, caveats = scores_of_images(model, data, evaluation, _stream(run, "features"))
        except InputError as error:  # the trained model is worth more than its scores
            scores, caveats = {}, [f"There are no image scores yet. {error}"]
        metrics |= scores
        warnings += caveats
    return metrics, warnings


def autoencoder_metrics(
    model: Autoencoder, sampler: Sampler, data: Splits, run: RunSettings
) -> tuple[Metrics, list[str]]:
    """`fit_metrics`, and the generalization gap of a model with an encoder and a critic."""
    metrics, warnings = fit_metrics(sampler, data, run)
    if model.has_encoder and model.nets.has_critic:
        metrics |= generalization_metrics(model, data, run)
    return metrics, warnings


def refuse_collapsed(model: Sampler, data: Splits, run: RunSettings) -> None:
    """Raise `TrainingFailed` if the generator gives about the same sample for every code.

    W₁ does not show this in many dimensions, where the mean is as near to a real sample as another
    real one is. Spreads are taken along each set's widest direction, since a single coordinate can
    give no more than that. A refiner's noise does not count.
    """
    real, stream = as_floats(data.train.x[:VARIETY_SAMPLES]), _stream(run, "variety")
    generated = model.decode(model.codes(len(real), stream)[0], stream)
    ours = _along_widest(generated).std().item()
    positions = _along_widest(real)
    theirs = (positions - positions.median()).abs().median().item()  # which no outlier inflates
    if ours < LEAST_VARIETY * theirs:
        raise TrainingFailed(
            f"The generator has collapsed: its samples have {ours / theirs:.1%} of the spread of "
            "real ones."
        )


def _along_widest(x: Tensor) -> Tensor:
    """The (n,) positions of the samples `x` along their first principal axis."""
    centred = (x - x.mean(0)).flatten(1).nan_to_num().double()
    values, vectors = torch.linalg.eigh(centred @ centred.T)
    return vectors[:, -1] * values[-1].abs().sqrt()


def poor_fit_warnings(metrics: Metrics) -> list[str]:
    """Warn if generated data is much farther from real data, in W₁, than real data is."""
    if metrics["w1"] <= MAX_W1_RATIO * metrics["w1_floor"]:
        return []
    return [
        f"Generated data is far from the real data: w1 is {metrics['w1']:.3g}, and two real "
        f"samples give {metrics['w1_floor']:.3g}. Train longer, or try another latent size."
    ]


def selection_metrics(model: LatentModel, data: Splits, run: RunSettings) -> Metrics:
    """The scores on validation data by which a sweep chooses λ₃."""
    x, samples = first_samples(data.validation.x), run.evaluation.samples
    return generative.selection_scores(model, x, samples, _stream(run, "selection"))


def _check_copies(
    model: LatentModel, data: Splits, x: Tensor, run: RunSettings, metrics: Metrics
) -> list[str]:
    """Add the shares of near-copies of training samples to `metrics`, and return any warning.

    There is one if generated samples have far more of them than the held-out `x`.
    """
    generated = model.sample(COPY_CHECKS, _stream(run, "copies"))
    found, usual = (near_copy_share(rows, data.train.x) for rows in (generated, x[:COPY_CHECKS]))
    metrics |= {"near_copies": found, "near_copies_held_out": usual}
    if found <= usual + EXCESS_COPIES:
        return []
    return [
        f"{found:.0%} of generated samples are near-copies of a training sample, against "
        f"{usual:.0%} of held-out ones. Do not share them as synthetic data."
    ]


def generalization_metrics(model: Autoencoder, data: Splits, run: RunSettings) -> Metrics:
    """The generalization gap in W̄₁, and the terms of Theorem 5.3.2's bound on it.

    The entries of `theorem_5_3_2` are estimates, and certify nothing:

    - `rademacher_encoded`, `rademacher_prior`: the Rademacher terms of reconstructed and of
      generated samples, exact over 1-Lipschitz critics on `rademacher_samples` points.
    - `lipschitz_encoder`, `lipschitz_generator`, `lipschitz_critic`: the largest slopes found.
    - `norm_a`: ‖A‖₂.
    - `epsilon`: Equation 5.16's ε, with its constant and its logarithms taken as 1.
    - `gap_bound`: twice the two Rademacher terms, plus ε (Equation 5.15).
    - `w1_bound`: the training W̄₁ plus `gap_bound`.
    """
    nets, stream, device = model.nets, _stream(run, "generalization"), model.device
    n, unit = run.evaluation.samples, nets.scaling.scale.item()
    x = held_out(data, run)[: 2 * n]
    train = as_floats(data.train.x[torch.randperm(len(data.train), generator=stream)[: 2 * n]])
    drawn = model.draw(min(n, len(train)), stream)
    generated = model.decode(drawn, stream)

    def f(points: Tensor) -> Tensor:
        """Return the critic's score for each of the `points`, with both in the data's own units."""
        return (
            unit * in_chunks(lambda batch: nets.critic(nets.scaling(batch)), device, points)[:, 0]
        )

    metrics = generalization.w1_gap_metrics(model, f, train, x, generated)
    some = slice(generalization.SLOPE_POINTS)
    real, fake = (nets.scaling(each[some].to(device)) for each in (x, generated))
    z = torch.nn.functional.pad(model.latents(drawn[some]), (0, nets.noise_dim)).to(device)
    found = generalization.Slopes(
        generalization.largest_slope(nets.encoder, real, stream) / unit,
        generalization.largest_slope(nets.generator, z, stream) * unit,
        generalization.largest_slope(nets.critic, fake, stream),
    )
    norm_a = model.eigenvalues[0] ** 0.5
    parameters = sum(map(torch.numel, nets.encoder.parameters()))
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

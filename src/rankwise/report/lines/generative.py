"""The closing lines of a generative run."""

from rankwise.report.lines.numbers import Metrics, abridged, with_interval

BASES = {
    "plateau": "the local rank is {dimension} at scales from {scales[0]:.2g} to {scales[1]:.2g}",
    "full": "no direction is constrained, so the data fills the space that it spans",
    "elbow": "the reconstruction error stops falling at that rank",
    "slope": "that is the local rank at scale {scales[0]:.2g}, and there is no plateau",
}


def lwgan_lines(metrics: Metrics) -> list[str]:
    rank, eigenvalues = metrics["latent_rank"], metrics["eigenvalues"]
    low, high = metrics["dimension_range"]
    dropped = f"dropped {abridged(eigenvalues[rank:])}" if eigenvalues[rank:] else "none dropped"
    return [
        f"Intrinsic dimension: {metrics['intrinsic_dimension']}"
        + (f" (between {low} and {high})" if low != high else ""),
        f"  Eigenvalues of AAᵀ: kept {abridged(eigenvalues[:rank])}; {dropped}",
        *_fit_lines(metrics),
    ]


def nested_lines(metrics: Metrics) -> list[str]:
    dimension, rank = metrics["intrinsic_dimension"], metrics["latent_rank"]
    low, high = metrics["dimension_range"]
    basis = BASES[metrics["dimension_basis"]].format(
        dimension=dimension, scales=metrics["dimension_scales"]
    )
    blur = metrics["blur"] and f", in the images blurred by {metrics['blur']:.0%} of their side"
    scales, errors = metrics["scales"], metrics["rank_errors"]
    near = range(max(min(rank, dimension) - 3, 0), min(rank + 2, len(errors)))
    why = " (a closed or tightly curved shape takes more than its dimension)" * (
        rank > dimension and metrics["dimension_basis"] == "plateau" and errors[rank - 1] < 0.1
    )
    return [
        f"Intrinsic dimension: {dimension} (range {low} to {high})",
        f"  Because {basis}{blur or ''}",
        f"  Local rank, at scales from {scales[0]:.2g} to {scales[-1]:.2g} of the widest spread: "
        + " ".join(map(str, metrics["local_ranks"])),
        f"  Latent coordinates: {rank}{why}",
        "  Share left unexplained, by rank: "
        + ", ".join(f"{s + 1}: {errors[s]:.1%}" for s in near),
        "  Cross-check: "
        + ", ".join(f"{name} {v:.3g}" for name, v in metrics["classical"].items()),
        *_fit_lines(metrics),
    ]


def baseline_lines(metrics: Metrics) -> list[str]:
    return [
        f"Latent size {metrics['latent_rank']}, which this model does not learn",
        *_fit_lines(metrics),
    ]


def _fit_lines(metrics: Metrics) -> list[str]:
    lines, rank = [], metrics["latent_rank"]
    if "reconstruction_error" in metrics:
        lines.append(
            f"  Reconstruction error: {with_interval(metrics, 'reconstruction_error')} at rank "
            f"{rank} ({metrics['reconstruction_error_rank_below']:.3g} without the last "
            f"coordinate; PCA at rank {rank}: {metrics['reconstruction_error_pca']:.3g})"
        )
    lines.append(
        f"  W1 from generated to real data: {with_interval(metrics, 'w1')} "
        f"(between two real samples: {with_interval(metrics, 'w1_floor')})"
    )
    for network, score, name in (
        ("inception", "fid", "FID"),
        ("dinov2", "fd_dinov2", "FD (DINOv2)"),
    ):
        if score in metrics:
            lines.append(
                f"  {name} on {metrics[f'{network}_n_generated']:,} images: {metrics[score]:.4g} "
                f"(between two real samples: {metrics[f'{score}_real']:.4g})"
            )
    if "generalization_gap" in metrics:
        lines.append(f"  Generalization gap in W̄1: {with_interval(metrics, 'generalization_gap')}")
    return lines

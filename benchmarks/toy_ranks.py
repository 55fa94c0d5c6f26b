"""How often LWGAN's rank is right on the toy data, each run with a seed of its own.

    python benchmarks/toy_ranks.py [--draw N] [--out FOLDER] [KEY=VALUE ...]

`--draw` fixes which seeds are drawn. Without it they are new each time.
"""

import argparse
import contextlib
import io
import secrets
import tempfile
from pathlib import Path

import numpy as np

import rankwise
from rankwise.cli.main import main as cli
from rankwise.data import manifolds

MANIFOLDS, CLUSTERS = {"swiss_roll": 1, "s_curve": 2, "hyperplane": 4}, {"ring": 1, "grid": 2}
MANIFOLD_RUNS, CLUSTER_RUNS = {5: 7, 8: 7, 10: 6}, {5: 5, 10: 5}
"""By latent size."""


def rarest_cluster(name: str, samples: np.ndarray) -> float:
    """Its share of the samples, over the share that it should have."""
    real = getattr(manifolds, name)(2000, np.random.default_rng(0))
    centres = real[np.unique((real * 2).round(), axis=0, return_index=True)[1]]
    near = np.linalg.norm(samples[:, None] - centres, axis=2) < 0.2
    return near.mean(0).min() * len(centres)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    rng = np.random.default_rng(options.draw)
    print(f"--draw {options.draw}")
    with tempfile.TemporaryDirectory() as scratch:
        for name, truth in (CLUSTERS | MANIFOLDS).items():
            for size, count in (CLUSTER_RUNS if name in CLUSTERS else MANIFOLD_RUNS).items():
                seeds = ",".join(map(str, rng.choice(10**6, count, replace=False)))
                out = Path(options.out or scratch, f"{name}_{size}")
                keys = [f"data={name}", f"model.latent_dim={size}", f"seed={seeds}", f"out={out}"]
                quiet = ["logger=none", "trainer.enable_progress_bar=false"]
                with contextlib.redirect_stdout(io.StringIO()):
                    cli(["train", "-m", *keys, *quiet, *options.overrides])
                runs = [rankwise.load(path.parent) for path in out.glob("*/result.json")]
                ratios = [run.metrics["w1"] / run.metrics["w1_floor"] for run in runs]
                print(
                    f"{name} (truth {truth}), latent size {size}: ranks",
                    *(run.intrinsic_dimension for run in runs),
                    f"; {sum(bool(run.warnings) for run in runs)} warned; w1 over its floor",
                    *(f"{ratio:.2f}" for ratio in ratios),
                    flush=True,
                )
                if name in CLUSTERS:
                    rarest = min(rarest_cluster(name, run.sample(10_000)) for run in runs)
                    print(f"  The rarest cluster has {rarest:.0%} of its share", flush=True)


if __name__ == "__main__":
    main()

"""A sweep's summary, the choice of λ₃, and verdicts on a paper's claims."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rankwise.models.generative.lwgan.selection import select_lambda3
from rankwise.report.claims import Claim, judge
from rankwise.report.reproduction import experiments
from rankwise.report.runs import RunRow
from support import TINY, TINY_CLASSIFIER, result, without, write_mnist


def row(settings, **metrics):
    return RunRow("run", "finished", "lwgan", settings, metrics, [])


def test_the_summary_holds_means_intervals_and_counts(sweep, cli):
    folder = sweep(
        "sweep", "attack=fgsm", "attack.epsilon=1,0.5", "seed=0,1,2", base=TINY_CLASSIFIER
    )
    first, second = csv.DictReader((folder / "summary.csv").read_text().splitlines())
    assert list(first)[:2] == ["attack.epsilon", "count"]
    assert (first["attack.epsilon"], second["attack.epsilon"], second["count"]) == ("0.5", "1", "3")
    gaps = [result(run)["metrics"]["adv_loss_gap"] for run in folder.glob("attack.epsilon-1_*")]
    expected = [np.mean(gaps), *stats.ttest_1samp(gaps, 0).confidence_interval()]
    assert [
        float(second[f"adv_loss_gap_{part}"]) for part in ("mean", "low", "high")
    ] == pytest.approx(expected)

    (folder / "attack.epsilon-1_seed-0/result.json").write_text("{")
    assert "Left out: attack.epsilon-1_seed-0 (unreadable)" in cli("summarize", folder).out
    assert "holds no runs" in cli("summarize", "nowhere", expect=2).err


def test_a_users_text_is_no_formula_in_the_summary(sweep):
    folder = sweep("sweep", "data.name='=1+1',b")
    assert (folder / "summary.csv").read_text().splitlines()[1].startswith("'=1+1,")


def fits(*table):
    """Rows of λ₃, each seed's rank, and the three validation scores."""
    return [
        row(
            {"model.lambda3": value, "seed": seed},
            intrinsic_dimension=rank,
            validation=dict(zip(("relative_error", "mmd_data", "mmd_latent"), scores, strict=True)),
        )
        for value, ranks, *scores in table
        for seed, rank in enumerate(ranks)
    ]


def test_selection_prefers_the_lower_rank_and_rejects_a_collapse():
    chosen = select_lambda3(
        fits(
            (0, [5, 5, 5], 0.004, 0, 0.01),
            (0.1, [2, 3, 2], 0.011, 0.001, 0),
            (1, [1, 1, 1], 0.012, 0.05, 0),
            (3, [1, 1, 1], 0.3, 0, 0),
        )
    )
    assert (chosen.lambda3, chosen.dimension, chosen.agreeing) == (0.1, 2, 2)
    assert chosen.rejected == {1: "data MMD", 3: "reconstruction"}


def test_selection_never_looks_at_the_test_split(sweep):
    folder = sweep("sweep", "model.lambda3=0,3", "model.prior_lr=0.1")
    other = sweep("other", "model.lambda3=0,3", "model.prior_lr=0.1", "data.n_test=50")
    scores = [result(each / "lambda3-3")["metrics"]["validation"] for each in (folder, other)]
    assert scores[0] == scores[1]
    (selection,) = json.loads((folder / "selection.json").read_text())["selections"]
    assert (
        selection["intrinsic_dimension"]
        == result(folder / selection["runs"][0])["metrics"]["intrinsic_dimension"]
    )


def trend(effect, errors):
    """The seed and the other key have large effects, which pairing must remove."""
    return [
        row({"seed": seed, "k": k, "other": other}, gap=100 * (seed + other) + (effect + error) * k)
        for seed, error in enumerate(errors)
        for k in (0, 1)
        for other in (0, 1)
    ]


def test_pure_noise_gets_a_verdict_one_time_in_twenty():
    claim = Claim("", "rises", "gap", key="k", values=[0, 1])
    noises = np.random.default_rng(0).standard_normal((1000, 5))
    verdicts = [judge(claim, trend(0, errors), ["k", "other"]).verdict for errors in noises]
    assert verdicts.count("not resolved") / 1000 == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("test", "effect", "noise", "seeds", "expected"),
    [
        ("rises", 1, 0.1, 5, "supported"),
        ("rises", -1, 0.1, 5, "contradicted"),
        ("rises", 0.1, 5, 5, "not resolved"),
        ("rises", 1, 0.1, 1, "not resolved"),
        ("rises", 1, 0, 2, "not resolved"),
        ("same", 0, 0.01, 5, "supported"),
        ("same", 1, 0.01, 5, "contradicted"),
        ("same", 0, 5, 5, "not resolved"),
    ],
)
def test_verdicts_on_a_trend(test, effect, noise, seeds, expected):
    runs = trend(effect, noise * np.linspace(-1, 1, seeds))
    claim = Claim("", test, "gap", key="k", values=[0, 1], margin=0.5)
    assert judge(claim, runs, ["k", "other"]).verdict == expected


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([2] * 5, "supported"),
        ([3] * 5, "contradicted"),
        ([2, 2, 2, 3, 3], "not resolved"),
        ([2], "not resolved"),
        ([], "not resolved"),
    ],
)
def test_verdicts_on_a_dimension(found, expected):
    runs = [row({"seed": seed}, rank=rank) for seed, rank in enumerate(found)]
    assert judge(Claim("", "equals", "rank", value=2), runs, []).verdict == expected


SMALL = {
    "table_4_1": [
        *without("model", base=TINY_CLASSIFIER),
        "epochs=1",
        "model=nn_5_10_2,nn_5_10_2_5_8",
    ],
    "table_4_1_small_sample": [
        *without("model", "epochs", base=TINY_CLASSIFIER),
        "steps=2",
        "model=nn_5_10_2,nn_5_10_2_5_8",
    ],
    "dimension_mismatch": [*TINY, "steps=2"],
    "toy_dimensions": [*TINY, "model.latent_dim=5"],
    "mnist_dimensions": [
        *without("model.hidden", "data.n_train", "data.n_validation", "data.n_test"),
        "data.root=.",
        "model.width=2",
        "model.latent_dim=3",
    ],
    "training_set_bounds": [
        *("data.root=.", "data.n_train=100,null", "steps=3", "model.channels=[2,2]", "logger=none"),
    ],
}
LONG = ("mnist_dimensions", "table_4_1_small_sample", "training_set_bounds")


# test_cnn_runs.py and test_baselines.py run the others, which need images.
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] if name in LONG else []) for name in SMALL],
)
def test_each_experiment_runs_and_every_claim_finds_its_runs(cli, tmp_path, name):
    write_mnist(tmp_path)
    assert name in cli("reproduce").out
    printed = cli(
        "reproduce", name, *SMALL[name], "seed=0", "hydra.launcher.workers=1", "out=out"
    ).out
    assert "size=small seed=0" in printed
    stored = json.loads((tmp_path / "out/reproduction.json").read_text())
    assert len(stored["verdicts"]) == len(experiments()[name].claims)
    assert all(
        each["verdict"] == "not resolved" and "not run" not in each["evidence"]
        for each in stored["verdicts"]
    )
    header, *rows = stored["table"]
    assert ("published" in header) == bool(experiments()[name].published["rows"])
    assert "published" not in header or all(row[header.index("published")] != "–" for row in rows)


def test_models_with_grids_of_their_own_get_folders_of_their_own(cli, monkeypatch, tmp_path):
    known = experiments()
    by_model = {"wgan_gp": {"steps": [8]}}
    grid = {"model": ["wae", "wgan_gp"], "steps": [4], "seed": [0]}
    known["two"] = replace(known["dimension_mismatch"], grid=grid, by_model=by_model, claims=[])
    monkeypatch.setattr("rankwise.cli.reproduce.experiments", lambda: known)
    printed = cli("reproduce", "two", *without("steps"), "out=out").out
    assert [result(tmp_path / f"out/model-{name}")["step"] for name in grid["model"]] == [4, 8]
    assert printed.count("Report: ") == 1

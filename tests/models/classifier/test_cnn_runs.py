"""`model=all_conv` as a run, and the `cnn_bounds` experiment."""

import csv
import json

import pytest
import torch
from scipy import stats

import rankwise
from pages import page_data, panel, rows
from rankwise.models.classifier.cnn.model import CnnTraining
from rankwise.nets import AllConv
from rankwise.seeding import global_stream
from support import assert_same_run, checkpoint, interrupting, overrides, result, write_mnist

CNN = [
    *("data=mnist", "data.n_train=48", "data.n_validation=16", "data.n_test=16", "model=all_conv"),
    *("model.width=2", "epochs=2", "batch_size=16", "log_every=3", "model.lr=0.01"),
    *("figures=false", "logger=none", "trainer.accelerator=cpu"),
]


@pytest.fixture
def base(tmp_path):
    write_mnist(tmp_path / "mnist")
    return [*CNN, f"data.root={tmp_path}"]


def test_a_run_keeps_its_initial_weights_through_a_resume(train, base):
    with interrupting(CnnTraining):
        train("run", base=base, expect=130)
    run = train("run", "figures=true", base=base)
    assert_same_run(run, train("whole", base=base))
    with global_stream(0, "weights"):
        initial = AllConv((1, 28, 28), (10,), 2)
    network = rankwise.load(run).network
    distance = rankwise.bounds.distance_from_init(
        network, initial.plain(), torch.zeros(1, 1, 28, 28)
    )
    assert result(run)["metrics"]["distance_from_init"] == pytest.approx(distance.total, rel=1e-3)
    first, last = csv.DictReader((run / "metrics.csv").read_text().splitlines())
    assert (
        0
        < float(first["distance"])
        < float(last["distance"])
        == pytest.approx(distance.total, rel=0.01)
    )
    assert float(last["gap"]) == pytest.approx(
        float(last["validation_error"]) - float(last["train_error"])
    )
    (group,) = checkpoint(run)["optimizers"][0]["param_groups"]
    assert group["lr"] == pytest.approx(0.01 * 0.85)
    assert (run / "figures/distance.png").exists()


def test_it_trains_under_attack_at_the_true_spectral_norm(train, base):
    options = ["attack=pgd", "attack.epsilon=8/255", "attack.steps=2", "evaluation.pgd_steps=1"]
    run = rankwise.load(
        train("run", *options, "model.spectral_norm=true", "model.norm=1.5", base=base)
    )
    assert rankwise.bounds.conv_operator_norm(run.network[1], (28, 28)) == pytest.approx(
        1.5, rel=1e-3
    )
    assert run.metrics["adv_test_loss"] > run.metrics["test_loss"]


@pytest.mark.slow
def test_the_experiment_gives_figures_correlations_and_verdicts(cli, base, tmp_path):
    grid = ["model.width=2,3", "seed=0,1", "epochs=1", "hydra.launcher.workers=1", "out=sweep"]
    printed = cli("reproduce", "cnn_bounds", *overrides(*grid, base=base)).out
    metrics = [result(file.parent)["metrics"] for file in tmp_path.glob("sweep/*/result.json")]
    products = [m["parameters"] * m["distance_from_init"] for m in metrics]
    expected = stats.spearmanr(products, [m["gap"] for m in metrics]).statistic
    panels = page_data(tmp_path / "sweep")["reviews"][0]["panels"]
    assert panel(panels, "Rank correlation with the gap")["values"][0][1] == pytest.approx(expected)
    assert [each["title"][:8] for each in panels[:3]] == ["Figure 1", "Figure 2", "Figure 3"]
    near_identity = rows(panel(panels, "§2.4: convolutions near the identity"))
    assert len({row["Equation 1"] for row in near_identity if row["Depth"] == "3"}) == 1
    assert len(json.loads((tmp_path / "sweep/reproduction.json").read_text())["verdicts"]) == 3
    assert "Bartlett et al.'s bound" in printed

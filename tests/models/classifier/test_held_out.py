"""A printed bracket holds the error on new data, or the run says why there is none."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from scipy.special import rel_entr
from sources import SOURCES, error_on_new_data, frame_of

import rankwise
from rankwise.bounds.occam import occam_bound
from rankwise.estimates import (
    grouped_risk_limits,
    mean_estimate,
    risk_limits,
    sample_risk_limits,
    share_estimate,
)
from rankwise.models.classifier.lines import closing_lines
from support import result

QUICK = "figures=false logger=none trainer.accelerator=cpu evaluation.rademacher_draws=0"
SMALL = f"data=file data.path=t.csv model=nn_5_10_2 model.lr=0.02 {QUICK}".split()
MEMORISING = [*SMALL, "model.hidden=[64]", "model.spectral_norm=false", "steps=150"]


def coin_flips(n=200, seed=0):
    rng = np.random.default_rng(seed)
    return frame_of(rng.normal(size=(n, 20)), rng.integers(2, size=n))


def holds(metrics, error):
    return metrics["risk_lower"] <= error <= metrics["risk_upper"]


def last_evaluation(run):
    return rankwise.record.folder.RunFolder(run).read_evaluations()[-1]["metrics"]


@pytest.mark.parametrize(
    ("source", "rows"),
    [("discrete", 20_000), ("imbalanced", 6000), ("glitches", 6000), ("grouped", 1600)],
)
def test_the_bracket_holds_the_error_on_new_data(cli, source, rows):
    SOURCES[source](np.random.default_rng(0), rows).to_csv("t.csv", index=False)
    out = cli("train", *MEMORISING, "out=run").out
    metrics = result("run")["metrics"]
    assert metrics["test_samples"] == pytest.approx(rows / 10, rel=0.5 * (source == "grouped"))
    assert holds(metrics, error_on_new_data(source, rankwise.load("run"), np.random.default_rng(1)))
    assert (" groups)" in out) == (source == "grouped")


def test_init_from_keeps_the_split_down_a_chain_and_as_the_file_grows(cli):
    keys = [*MEMORISING[:-1], "steps=400", "data.scale=columns"]
    coin_flips(400).to_csv("t.csv", index=False)
    cli("train", *keys, "out=a")
    cli("train", *keys, "init_from=a", "seed=1", "out=b")
    np.testing.assert_array_equal(*(np.load(f"{run}/split.npz")["test"] for run in "ab"))
    pd.concat([coin_flips(50, 1), coin_flips(400)[::-1].round(4)]).to_csv("t.csv", index=False)
    cli("train", *keys, "init_from=b", "seed=2", "out=c")
    for run in "abc":
        metrics = result(run)["metrics"]
        assert metrics["train_error"] < 0.05  # it has learned its rows by heart
        assert holds(metrics, 0.5)
    assert metrics["test_samples"] == 45


def test_a_test_file_of_training_rows_is_not_trained_on_or_gives_no_bracket(cli):
    coin_flips().to_csv("t.csv", index=False)
    coin_flips()[:60].to_csv("part.csv", index=False)
    cli("train", *MEMORISING, "data.test_path=part.csv", "out=apart")
    assert holds(result("apart")["metrics"], 0.5)

    cli("train", *MEMORISING, "out=parent")
    child = ["data.test_path=part.csv", "init_from=parent", "seed=1", "out=child"]
    for command in (["train", *MEMORISING, *child], ["evaluate", "parent", child[0]]):
        out = cli(*command).out
        assert "no bracket on the true error. The network has already been trained on" in out
        assert "True error" not in out
    assert not {"risk_upper", "test_error_interval"} & result("child")["metrics"].keys()


def test_a_users_function_that_splits_by_the_seed_keeps_its_split(cli):
    Path("shuffling.py").write_text(
        "import numpy as np\n"
        "def load(seed):\n"
        "    rng, order = np.random.default_rng(0), np.random.default_rng(seed).permutation(200)\n"
        "    x, y = rng.normal(size=(200, 20))[order], rng.integers(2, size=200)[order]\n"
        "    parts = dict(train=slice(140), validation=slice(140, 150), test=slice(150, 200))\n"
        "    return {name: (x[rows], y[rows]) for name, rows in parts.items()}\n"
    )
    keys = ["data=own", "data._target_=shuffling.load", *MEMORISING[2:]]
    cli("train", *keys, "out=a")
    cli("train", *keys, "init_from=a", "seed=1", "out=b")
    cli("evaluate", "b", "--trust-code")
    assert holds(metrics := result("b")["metrics"], 0.5)
    assert metrics["test_samples"] == 50
    assert last_evaluation("b")["test_error"] == metrics["test_error"]


@pytest.fixture
def evaluate_elsewhere(cli):
    """Evaluates a network that takes every sample of 4 values for class 0 of 5."""
    torch.save({"weight": torch.zeros(5, 4), "bias": torch.eye(5)[0]}, "net.pt")
    net = ("_target_=torch.nn.Linear", "in_features=4", "out_features=5")
    keys = [*(f"model.net.{key}" for key in net), "model.weights=net.pt", "model.input_shape=[4]"]
    return lambda *more: cli("evaluate", *keys, "attack=none", "trainer.accelerator=cpu", *more)


def test_a_subset_of_a_sorted_folder_is_a_random_draw(evaluate_elsewhere):
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(250, 2, 2))):
        (folder := Path("d", str(i // 50))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(folder / f"{i}.png")
    evaluate_elsewhere("data.path=d", "data.n_test=50", "out=run")
    assert holds(result("run")["metrics"], 0.8)


def test_a_network_from_elsewhere_is_tested_on_groups_and_not_on_its_training_rows(
    evaluate_elsewhere,
):
    frame = frame_of(np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) % 5)
    frame.assign(patient_id=np.arange(300) // 10).to_csv("t.csv", index=False)
    assert "(300 held-out samples in 30 groups)" in evaluate_elsewhere("data.path=t.csv").out
    frame[:200].to_csv("a.csv", index=False)
    for first, line in [(198, "(100 held-out samples)"), (100, "already been trained on")]:
        frame[first:].to_csv("b.csv", index=False)
        assert line in evaluate_elsewhere("data.path=a.csv", "data.test_path=b.csv").out


def test_evaluate_refuses_changed_data_unless_it_is_named(cli):
    coin_flips().to_csv("t.csv", index=False)
    cli("train", *MEMORISING, "data.scale=columns", "out=run")
    coin_flips()[::-1].to_csv("t.csv", index=False)
    assert "name it: data.path=t.csv" in cli("evaluate", "run", expect=2).err
    cli("evaluate", "run", "data.path=t.csv")
    found, stored = last_evaluation("run"), result("run")["metrics"]
    for name in ("test_error", "test_loss", "train_loss", "risk_upper"):
        assert found[name] == pytest.approx(stored[name], rel=1e-4)
    Path("run/split.npz").write_bytes(b"PK")
    assert "split.npz is missing, damaged" in cli("evaluate", "run", expect=2).err


def test_a_search_by_a_test_metric_leaves_no_bracket_until_there_is_new_data(cli):
    coin_flips().to_csv("t.csv", index=False)
    coin_flips(seed=1).to_csv("new.csv", index=False)
    search = ["train", "-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "out=s", "steps=4"]
    search += [*SMALL, "model.norm=interval(1,2)", "hydra.launcher.workers=1"]
    cli(*search, "optimized_metric=validation_error")
    assert "risk_upper" in result("s/trial-0")["metrics"]
    cli(*search, "optimized_metric=risk_upper", "hydra.sweeper.n_trials=3")
    assert json.loads(Path("s/search.json").read_text())["best"] is not None
    for trial in range(3):
        assert "by a test metric" in result(f"s/trial-{trial}")["metrics"]["no_bracket"]
    assert "by a test metric" in cli("evaluate", "s/trial-0").out
    assert "by a test metric" in cli("train", *SMALL, "steps=1", "init_from=s/trial-0").out
    assert "(200 held-out samples)" in cli("evaluate", "s/trial-0", "data.test_path=new.csv").out


def test_the_bound_from_the_training_set_counts_groups(cli):
    frame = frame_of(x := np.random.default_rng(0).normal(size=(500, 2)), x[:, 0] > 0)
    pd.concat([frame] * 4).to_csv("t.csv", index=False)
    cli("train", *SMALL, "model.quantize=true", "model.hidden=[]", "steps=40", "out=run")
    metrics = result("run")["metrics"]
    errors = round(400 * metrics["certified_train_error"])
    assert metrics["train_samples"] == 1600
    assert metrics["risk_upper_train"] == occam_bound(
        errors, 400, metrics["bits"], metrics["tries"]
    )


def test_a_sweep_trains_seeds_whose_groups_give_splits_of_other_sizes(cli):
    SOURCES["grouped"](np.random.default_rng(0), 800).to_csv("t.csv", index=False)
    stacked = ["hydra.launcher.workers=1", "hydra.launcher.max_stack=8"]
    cli("train", "-m", *SMALL, *stacked, "steps=4", "seed=0,1", "model.norm=1,2", "out=s")
    runs = [result(path.parent) for path in Path("s").glob("*/result.json")]
    assert len({run["metrics"]["train_samples"] for run in runs}) == 2
    assert [run["environment"]["stack_size"] for run in runs] == [2] * 4


def test_the_headline_error_is_the_strongest_attacks():
    metrics = {"eval_attack": "fgsm", "eval_epsilon": 0.1, "eval_norm": "inf", "split": "test"}
    metrics |= {"test_error": 0.01, "adv_test_error": 0.05, "pgd_test_error": 0.6}
    assert closing_lines(metrics | {"no_bracket": "None is needed."})[1:3] == [
        "Test error under the strongest attack at ε = 0.1 (ℓ∞): 60.00%",
        "  Under FGSM alone: 5.00%",
    ]


def test_a_window_of_a_billion_rows_is_refused_at_once(cli):
    coin_flips().to_csv("t.csv", index=False)
    assert "100000" in cli("train", *SMALL, "data.delay=1000000000", expect=2).err
    assert "has 200 rows" in cli("train", *SMALL, "data.delay=100000", expect=2).err


@given(st.integers(1, 300), st.floats(0, 1))
def test_limits_for_groups_solve_hoeffdings_inequality_and_hold_the_binomial_ones(groups, share):
    errors = round(share * groups)
    q, limits = errors / groups, grouped_risk_limits(errors / groups, errors / groups, groups)
    for p in (end for end in limits if 1e-6 < end < 1 - 1e-6):
        assert groups * (rel_entr(q, p) + rel_entr(1 - q, 1 - p)) == pytest.approx(np.log(40), 1e-4)
    exact = risk_limits(errors, errors, groups)
    assert limits[0] - 1e-9 <= exact[0] < exact[1] <= limits[1] + 1e-9


@given(st.lists(st.booleans(), min_size=2, max_size=40), st.integers(1, 5))
def test_copies_do_not_narrow_an_interval(events, times):
    events, groups = np.array(events), np.arange(len(events)).repeat(times)
    wilson = stats.binomtest(int(events.sum()), len(events)).proportion_ci(method="wilson")
    assert share_estimate(events[groups], groups).interval == pytest.approx(tuple(wilson))
    alone = mean_estimate(events).interval
    assert mean_estimate(events[groups], groups).interval == pytest.approx(alone)


@pytest.mark.parametrize(("large", "size"), [(5, 1000), (40, 100), (200, 5), (4, 2)])
def test_limits_hold_the_error_per_sample_where_only_large_groups_are_wrong(large, size):
    sizes, rng, held = np.array([size] * large + [1] * 400), np.random.default_rng(0), 0
    for _ in range(200):
        tested = rng.choice(sizes, 44)
        groups = np.arange(44).repeat(tested)
        wrong = (tested > 1)[groups]
        low, high = sample_risk_limits(wrong, wrong, groups, sizes)
        assert low <= wrong.mean() <= high
        held += low <= large * size / sizes.sum() <= high
    assert held >= 190


def test_a_few_large_groups_hardly_widen_the_limits():
    none, sizes = np.zeros(1000, bool), np.array([1] * 9900 + [50, 50])
    assert sample_risk_limits(none, none, np.arange(1000), sizes)[1] < 0.015


def test_the_bracket_of_uneven_groups_holds_the_test_error(cli):
    rng, who = np.random.default_rng(0), np.arange(220).repeat([50] * 20 + [1] * 200)
    y = rng.integers(2, size=len(who))
    x = 0.2 * rng.normal(size=(len(who), 2)) + np.outer((who >= 20) * (2 * y - 1), [1, 0])
    frame_of(x, y).assign(patient_id=who).to_csv("t.csv", index=False)
    assert "True error per sample, in new groups" in cli("train", *MEMORISING, "out=run").out
    metrics = result("run")["metrics"]
    assert holds(metrics, metrics["test_error"])
    assert holds(metrics, 0.5 * 1000 / 1200)


def test_a_network_from_elsewhere_keeps_its_features_or_names_the_others(cli):
    torch.save({"weight": torch.eye(4), "bias": torch.zeros(4)}, "net.pt")
    net = ("_target_=torch.nn.Linear", "in_features=4", "out_features=4")
    keys = [*(f"model.net.{key}" for key in net), "model.weights=net.pt", "data.path=t.csv"]
    keys += ["attack=none", "trainer.accelerator=cpu"]
    x = np.random.default_rng(0).uniform(0, 6, (200, 4))
    x[:, 0] = x[:, 0].round()
    frame_of(x, x.argmax(1)).rename(columns={"f0": "session"}).to_csv("t.csv", index=False)
    cli("evaluate", *keys, "out=run")
    assert result("run")["metrics"]["test_error"] == 0
    frame_of(x, x.argmax(1)).rename(columns={"f0": "subject"}).to_csv("t.csv", index=False)
    assert "and not subject. Name those" in cli("evaluate", *keys, expect=2).err
    cli("evaluate", *keys, "data.columns=[subject,f1,f2,f3]", "out=named")
    assert result("named")["metrics"]["test_error"] == 0

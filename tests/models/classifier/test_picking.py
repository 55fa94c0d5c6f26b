"""`model.pick`: the property that its proof needs, what it refuses, and what it pays for."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pick_parts import blobs
from PIL import Image

import rankwise
from rankwise.attacks.threat import Threat
from rankwise.bounds import compression_bound
from rankwise.config.application import compose_settings
from rankwise.data import two_spirals
from rankwise.data.augment import warp
from rankwise.data.files.preparing import tables
from rankwise.data.pool import Pool
from rankwise.models import views
from rankwise.models.classifier import picking
from rankwise.models.classifier.compression import RECIPE_TRIES
from rankwise.models.classifier.lines import _compression_lines
from rankwise.models.classifier.pick_preparation import number_tries, subset_tries
from rankwise.models.classifier.pick_scores import Scorer
from rankwise.report.sweep import sweep_in
from rankwise.runs.train import train as train_run
from rankwise.training.digest import weights_digest
from support import assert_same_run, checkpoint, interrupting, overrides, result

PICK = [
    *("model=nn_5_10_2", "model.pick=true", "model.first_picks=12", "batch_size=16"),
    *("epochs=5", "trainer.limit_train_batches=8", "trainer.enable_progress_bar=false"),
    *("logger=none", "figures=false", "trainer.accelerator=cpu", "evaluation.rademacher_draws=0"),
]
CNN_PICK = [key for key in PICK if "rademacher" not in key]
SPIRALS = [
    *(*PICK, "data=two_spirals", "data.n_train=150", "data.angle=120", "data.n_test=20"),
    "evaluation.fresh_samples=0",
]
OWN = ["data=own", "data._target_=pick_parts.from_file"]
IMAGES = [*OWN, "model.net._target_=pick_parts.normalised"]
TABLE = ["data=file", "data.path=rows.csv", "data.test_path=test.csv"]
CASES = {
    "images": [*IMAGES, "optimizer=sgd", "scheduler=one_cycle", "model.lr=0.1"],
    "table": [*TABLE, "data.pca=3"],
    "groups": [*TABLE, "data.group=site"],
    "dataset": [*IMAGES, "+data.shaken=true", "trainer.accumulate_grad_batches=2"],
    "attack": [*OWN, "attack=pgd", "attack.steps=2", "attack.fraction=0.5", "model.dropout=0.1"],
    "muon": [
        *OWN,
        "model=small_cnn",
        "model.channels=[4]",
        "model.hidden=[]",
        "model.muon_lr=0.02",
    ],
}
SLOW = ("groups", "dataset", "attack", "muon")


def table(n, seed=0):
    """Unequal units, gaps, a column that is constant but for one row, and a class of one row."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    frame = pd.DataFrame(x * [1, 1000, 0.01, 5], columns=[*"abcd"])
    frame["label"] = np.where(x[:, 0] + x[:, 1] + 0.2 * rng.normal(size=n) > 0, "yes", "no")
    frame.loc[rng.random(n) < 0.1, "d"] = np.nan
    frame["e"] = 1.5 * (np.arange(n) == 7)
    frame.loc[3, "label"] = "rare" if seed == 0 else "no"
    return frame


def weights_on(case, rows):
    """Train on these rows of a case's data. Returns the weights' hash and the compression set."""
    if case in ("table", "groups"):
        for name, frame, chosen in (("rows", table(200), rows), ("test", table(20, 1), slice(20))):
            if case == "groups":
                frame["site"] = [f"{name}{k // 2}" for k in range(len(frame))]
            frame.iloc[chosen].to_csv(f"{name}.csv", index=False)
    else:
        spirals = two_spirals(0, 200, 4, 4, 120, 3, 0.3).train
        x, y = (spirals.x.numpy(), spirals.y.numpy()) if case == "attack" else blobs(200)
        np.savez("rows.npz", x=x[rows], y=y[rows])
    shutil.rmtree("run", ignore_errors=True)
    base = CNN_PICK if case == "muon" else PICK
    train_run(compose_settings(overrides(*CASES[case], "out=run", base=base)))
    found = pd.read_csv("run/compression_set.csv")
    assert found["round"].max() > 0
    return weights_digest(checkpoint("run")["weights"]), np.sort(rows[found["row"]])


def is_stable(case, shares=(0, 0.5)):
    """Whether sets between the compression set and the whole, shuffled, give the same weights."""
    rng, everything = np.random.default_rng(0), np.arange(200)
    weights, kept = weights_on(case, everything)
    assert 12 < len(kept) < 160
    for share in shares:
        more = rng.random(100).repeat(2) < share  # in pairs, so that groups stay whole
        again, found = weights_on(case, rng.permutation(np.union1d(kept, everything[more])))
        if again != weights:
            return False
        assert case == "dataset" or np.array_equal(found, kept)  # its final count draws transforms
    return True


@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)
def test_any_set_that_holds_the_compression_set_gives_the_same_weights(monkeypatch, tmp_path, case):
    monkeypatch.chdir(tmp_path)
    assert is_stable(case, (0, 0.3, 0.7) if case in SLOW else (0, 0.5))
    record = checkpoint("run")["facts"]["pick"]
    assert record["augment"] == (["strong_warp"] if case in ("images", "muon") else [])
    assert ("train_transformed" in result("run")["metrics"]) == (case == "dataset")
    assert ("train_groups" in result("run")["metrics"]) == (case == "groups")


def plant_scoring_by_the_network_itself(patch):
    scorer = lambda self: Scorer(self._network, self.samples.x, self.threat)  # noqa: E731
    patch.setattr(picking.PickTraining, "_scorer", scorer)


def plant_order_by_position(patch):
    pool = lambda train, seed: Pool(np.arange(len(train), dtype=np.uint64), None, seed)  # noqa: E731
    patch.setattr(picking, "pool_of", pool)
    patch.setattr("rankwise.models.classifier.pick_bound.pool_of", pool)


def plant_a_rate_that_depends_on_n(patch):
    patch.setattr(picking.PickTraining, "decay", lambda self, step: 1 - 1 / len(self.train))


def plant_scales_from_all_rows(patch):
    fit = tables.fit_units
    patch.setattr(tables, "fit_units", lambda x, _, *rest: fit(x, np.arange(len(x)), *rest))


@pytest.mark.parametrize(
    ("case", "plant"),
    [
        ("images", plant_scoring_by_the_network_itself),
        pytest.param("images", plant_order_by_position, marks=pytest.mark.slow),
        pytest.param("table", plant_a_rate_that_depends_on_n, marks=pytest.mark.slow),
        ("table", plant_scales_from_all_rows),
    ],
)
def test_a_planted_dependence_on_other_rows_is_noticed(monkeypatch, tmp_path, case, plant):
    monkeypatch.chdir(tmp_path)
    plant(monkeypatch)
    assert not is_stable(case, shares=(0.5,))


def test_the_bound_counts_the_picked_and_the_wrong_samples(cli, tmp_path):
    given = overrides("evaluation.tries=3", "out=run", base=SPIRALS)
    line = cli("train", *given).out.splitlines()[1]
    run, found = rankwise.load("run"), pd.read_csv("run/compression_set.csv")
    data, metrics = two_spirals(0, 150, 4, 4, 120, 3, 0.3).train, run.metrics
    wrong = np.flatnonzero(run.predict(data.x) != data.y.numpy())
    picked = found["row"][found["round"].notna()]
    assert sorted(found["row"]) == sorted({*picked, *wrong})
    assert (metrics["compression_size"], metrics["picked"]) == (len(found), len(picked))
    assert metrics["risk_upper_train"] == compression_bound(len(found), 150, 0.05 / 768)
    assert f"of 150 samples, {len(picked)} picked and {len(found) - len(picked)} more" in line

    (row,) = sweep_in(tmp_path, views()).runs
    (plot,) = [p for p in row.view.panels([row], []) if p.title == "Bound against the round"]
    estimated, proved = plot.marks
    assert (estimated.x, proved.y) == ([1, 2, 3, 4, 5], [metrics["risk_upper_train"]])
    assert estimated.y[-1] == pytest.approx(proved.y[0], abs=0.1)

    for more in ([], ["attack=fgsm", "attack.epsilon=0.5"]):
        cli("evaluate", "run", *more)
    stored = [json.loads(path.read_text())["metrics"] for path in Path("run/evaluations").iterdir()]
    same, attacked = sorted(stored, key=lambda each: each["eval_epsilon"])
    assert same["risk_upper_train"] == metrics["risk_upper_train"]
    assert attacked["tries"] == 2 * 3 * metrics["tries"]
    assert attacked["compression_size"] >= max(len(found), 150 * attacked["adv_train_error"])
    assert found.equals(pd.read_csv("run/compression_set.csv"))


def test_a_run_resumes_exactly_and_cannot_be_lengthened(cli, train, tmp_path):
    np.savez(tmp_path / "rows.npz", **dict(zip("xy", blobs(100), strict=True)))
    given = [*CASES["images"], "log_every=3"]
    whole = train("whole", *given, base=PICK)
    for _ in range(3):  # the third stop comes after the first picks
        with interrupting(picking.PickTraining):
            broken = train("broken", *given, base=PICK, expect=130)
    assert 8 <= checkpoint(broken)["step"] < 40
    assert_same_run(whole, train("broken", *given, base=PICK))
    longer = overrides(*given, "epochs=6", "out=whole", base=PICK)
    assert "cannot be trained longer" in cli("train", *longer, expect=2).err


def test_a_sweep_is_paid_for_and_its_bounds_are_plotted_and_ranked(sweep):
    folder = sweep("all", "data.n_train=50,150", "epochs=2", base=SPIRALS)
    runs = sorted(sweep_in(folder, views()).runs, key=lambda run: run.metrics["train_samples"])
    assert [run.metrics["tries"] for run in runs] == [2 * 3 * RECIPE_TRIES] * 2
    panels = {panel.title: panel for panel in runs[0].view.panels(runs, ["data.n_train"])}
    proved, *others = panels["Bounds against the size of the training set"].marks
    assert (proved.x, proved.y) == ([50, 150], [run.metrics["risk_upper_train"] for run in runs])
    assert "Theorem 4.2.2" in [each.name for each in others]
    assert "compression_size" in [row[0] for row in panels["Which measure predicts the gap"].rows]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("callbacks=[early_stopping,best]", "callbacks.best"),
        ("trainer.max_time=00:00:01:00", "trainer.max_time"),
        ("trainer.overfit_batches=2", "trainer.overfit_batches"),
        ("scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau", "scheduler"),
        ("model.quantize=true", "Remove one"),
        ("model.pick=false", "model.first_picks has no effect"),
        ("evaluation.split=validation", "evaluation.split"),
        ("data.delay=3", "one series"),
        ("data.path=one.csv data.group=site data.test_path=rows.csv", "so few IDs"),
        ("data.path=wide.csv", "data.exclude"),
        (" ".join([*IMAGES, "+model.net.running=false", "data.path=rows.npz"]), "model.net"),
        (
            "-m hydra/sweeper=optuna model.lr=interval(0.01,0.1) optimized_metric=picked",
            "sampler=random",
        ),
    ],
)
def test_what_would_break_the_proof_is_refused_by_name(cli, tmp_path, given, named):
    frame = table(100)
    frame.to_csv("rows.csv", index=False)
    table(100, 1).assign(site="only").to_csv("one.csv", index=False)
    if "wide" in given:
        more = pd.DataFrame(np.random.default_rng(0).random((100, 400))).add_prefix("x")
        more.iloc[:60, ::2] = np.nan
        frame.join(more).to_csv("wide.csv", index=False)
    x, y = blobs(40)
    np.savez("rows.npz", x=x, y=y)
    keys = overrides(*given.split(), "out=run", base=[*PICK, *TABLE[:2]])
    assert named in cli("train", *sorted(keys, key="-m".__ne__), expect=2).err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("path", "paid"),
    [
        ("coded.csv", 2 * (2 * 15**5) * (7 * 6)),  # −999, in one of six columns
        ("empty.csv", 7 * 15),  # four features among six columns
        ("sizes", (2 * 15**2) ** 2),
        ("range.npz", (2 * 15**3) * (2 * 15**2)),  # from −3 to 4
    ],
)
def test_a_preparation_that_all_samples_chose_is_paid_for(cli, path, paid):
    frame, (x, y) = table(100), blobs(40)
    frame.assign(a=frame["a"].mask(frame.index < 9, -999)).to_csv("coded.csv", index=False)
    frame.assign(a=frame["a"].mask(frame.index < 60)).to_csv("empty.csv", index=False)
    np.savez("range.npz", x=(30 * x - 10).clip(-3, 4), y=y)
    for k in range(40):
        Path(f"sizes/{y[k]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * x[k, 0, k % 2 :])).save(f"sizes/{y[k]}/{k}.png")
    cli("train", *overrides(f"data.path={path}", "epochs=1", "out=run", base=[*PICK, "data=file"]))
    metrics = result("run")["metrics"]
    assert metrics["tries"] == RECIPE_TRIES * 16 * paid
    counts = metrics["compression_size"], metrics["train_samples"]
    assert metrics["risk_upper_train"] == compression_bound(*counts, 0.05 / metrics["tries"])


def test_all_the_choices_of_a_preparation_share_one_chance_of_failure():
    subsets = [bin(mask).count("1") for mask in range(2**7)]
    assert sum(1 / subset_tries(size, 7) for size in subsets) == pytest.approx(1)
    assert sum(1 / number_tries(cents / 100) for cents in range(-20_000, 20_000)) < 0.5
    assert number_tries(1 / 3) == 2**65


def test_the_printed_line_says_which_error_it_limits():
    metrics = {"risk_upper_train": 0.10001, "compression_size": 9, "picked": 5, "train_groups": 90}
    metrics |= {"eval_epsilon": 0.1, "eval_norm": "inf", "no_bracket": ""}
    assert _compression_lines(metrics)[0].startswith(
        "True error under any attack of ε = 0.1 (ℓ∞), from the training set alone: at most 10.01% "
        "per sample, in new groups of the training groups' sizes"
    )


def test_a_picked_cnn_logs_its_distance_and_trains_as_without_it(train, tmp_path):
    np.savez(tmp_path / "rows.npz", **dict(zip("xy", blobs(60), strict=True)))
    given = [*OWN, "model=small_cnn", "model.channels=[2]", "model.hidden=[]", "epochs=2"]
    often, once = (train(f"run{n}", *given, f"log_every={n}", base=CNN_PICK) for n in (5, 100))
    assert weights_digest(checkpoint(often)["weights"]) == weights_digest(
        checkpoint(once)["weights"]
    )
    distances = pd.read_csv(often / "metrics.csv")["distance"].dropna().tolist()
    assert len(distances) == 4
    assert distances[-1] == pytest.approx(result(often)["metrics"]["distance_from_init"], rel=0.02)


@pytest.mark.slow
def test_init_from_keeps_the_parents_columns_and_avoids_a_test_split_that_chose_it(cli, train):
    for seed in (1, 2, 3):
        table(100, seed).assign(e=0).to_csv(f"{seed}.csv", index=False)
    base = [*PICK, "data=file", "data.scale=none", "data.path=1.csv", "data.test_path=2.csv"]
    plain = [key for key in base if "pick" not in key]
    train("plain", base=plain)
    shutil.copytree("plain", "chosen")
    stored = Path("chosen/result.json")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"dependence": "chosen"}))
    given = "data.path=2.csv", "data.test_path=3.csv"
    child = train("child", *given, "init_from=plain", base=base)
    assert checkpoint(child)["facts"]["layout"]["names"] == [*"abcd"]
    assert result(child)["metrics"]["tries"] == RECIPE_TRIES
    refused = overrides(*given, "init_from=chosen", "out=no", base=base)
    assert "may have met" in cli("train", *refused, expect=2).err


@pytest.mark.slow
def test_init_from_needs_weights_that_never_met_the_samples(cli, train):
    for seed in (1, 2):
        table(100, seed).drop(columns="e").to_csv(f"{seed}.csv", index=False)
    pd.read_csv("1.csv").round(4).to_csv("rounded.csv", index=False)
    base = [*PICK, "data=file"]
    train("parent", "data.path=1.csv", base=base)
    for path in ("1.csv", "rounded.csv"):
        given = [*base, f"data.path={path}", "init_from=parent", "out=no"]
        assert "init_from may have met" in cli("train", *given, expect=2).err
    child = train("child", "data.path=2.csv", "init_from=parent", base=base)
    assert result(child)["metrics"]["train_samples"] == 90
    assert "may have met" in cli("train", *base, "data.path=1.csv", "init_from=child", expect=2).err
    assert "not the samples that it picked from" in cli("evaluate", child, "data.path=1.csv").out


@pytest.mark.slow
def test_ddp_ranks_make_the_same_picks(train, tmp_path):
    np.savez(tmp_path / "rows.npz", **dict(zip("xy", blobs(100), strict=True)))
    folder = train("run", *IMAGES, "trainer.devices=2", base=PICK)
    assert len(set(result(folder)["environment"]["rank_weights_sha256"])) == 1
    assert result(folder)["metrics"]["picked"] > 12


@pytest.mark.slow
def test_noisy_labels_do_not_draw_the_picks(monkeypatch, tmp_path):
    """With a fifth of the labels flipped, picks of wrong samples alone would be mostly noise."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3)).astype(np.float32)
    np.savez("rows.npz", x=x, y=(x.sum(1) > 0) ^ (rng.random(2000) < 0.2))
    own = ("model.first_picks", "epochs", "trainer.limit_train_batches", "batch_size")
    settings = compose_settings([*(key for key in PICK if not key.startswith(own)), *OWN])
    assert train_run(replace(settings, out="run")).metrics["risk_upper_train"] < 0.45


def test_a_margin_near_zero_is_decided_alone():
    class Rounding(torch.nn.Module):
        def forward(self, x):
            return torch.cat([x + 1e-5 * (len(x) > 1), -x], 1)

    x, y = torch.tensor([[1.0], [-1e-6], [1e-6], [-1.0]]), torch.zeros(4, dtype=torch.long)
    assert Scorer(Rounding(), x, Threat(0.0)).wrong(x, y).tolist() == [False, True, False, True]


def test_a_pool_orders_members_by_content_and_offers_one_of_equal_ones():
    rng = np.random.default_rng(0)
    hashes, labels = rng.integers(30, size=90).astype(np.uint64), np.arange(90) == 5
    hashes[5] = 99
    order = rng.permutation(90)
    ours, theirs = (
        hashes[rows][Pool(hashes[rows], None, 0).first_picks(labels[rows], 8)]
        for rows in (np.arange(90), order)
    )
    assert ours.tolist() == theirs.tolist()
    assert len(set(ours)) == len(ours)
    assert 99 in ours
    pool = Pool(np.arange(4000, dtype=np.uint64), None, 0)
    early = [
        set(members[draws < 0.1]) for members, draws in map(pool.shuffled, (1, 2), [order] * 2)
    ]
    assert early[0] != early[1]
    assert pool.shuffled(1, np.arange(4000))[1][1999] == pytest.approx(0.5, abs=0.03)


def test_the_first_picks_show_the_unit_of_a_column_that_seldom_varies():
    rng, hashes = np.random.default_rng(0), np.arange(300, dtype=np.uint64)
    x, labels = np.zeros((300, 13)), np.zeros(300, int)
    x[:, 1], x[[5, 9], 1], x[[20, 40, 60], 2] = np.nan, [7, 8], 5e4

    def picks(rows, width):
        return rows[Pool(hashes[rows], None, 0).first_picks(labels[rows], 4, x[rows, :width])]

    first = picks(np.arange(300), 3)
    assert len(first) == 4 + 3
    assert (np.nanstd(x[first, :3], 0) > 0).tolist() == [False, True, True]
    x[100 + np.arange(10), 3 + np.arange(10)] = 1
    first = picks(np.arange(300), 13)
    assert len(first) == 2 * 4
    for share in (0, 0.3, 0.7):
        rows = np.union1d(first, np.flatnonzero(rng.random(300) < share))
        assert picks(rng.permutation(rows), 13).tolist() == first.tolist()


def test_a_short_run_picks_no_faster_than_one_of_twenty_rounds(train):
    folder = train("run", "epochs=2", "data.n_train=2000", base=SPIRALS)
    assert result(folder)["metrics"]["picked"] <= 14 + picking.FEWEST_PICKS


def test_a_warp_keeps_the_range_and_moves_each_image_differently():
    image = torch.zeros(1, 2, 20, 30)
    image[..., 8:12, 12:18] = 1
    warped = warp(image.expand(50, -1, -1, -1), torch.Generator().manual_seed(0), 1, 0.06)
    assert 0 <= warped.min() < warped.max() <= 1 + 1e-6
    assert warped[:, 0].equal(warped[:, 1])
    assert len(warped.unique(dim=0)) == 50
    assert warped.sum((1, 2, 3)).median().item() == pytest.approx(48, rel=0.2)

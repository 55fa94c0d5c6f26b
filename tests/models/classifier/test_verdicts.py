"""Each sample's verdict: who gets a proof, the bracket from a subset, resuming, and the files."""

import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from torch import nn

import rankwise
from pages import page_data, panel
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.data.splits import Split
from rankwise.models.classifier import checking, long_work, proving
from rankwise.models.classifier.bracket import bracket, random_order
from rankwise.models.classifier.checking import RobustnessCheck
from rankwise.models.classifier.settings import AttackedEvaluation
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.record import journal
from support import TINY_CLASSIFIER, overrides, result, wait_until

ATTACKED = overrides("attack=fgsm", "attack.epsilon=0.5", base=TINY_CLASSIFIER)


def problem(samples, features=8):
    """A ReLU network that the quick methods leave much of, and samples that it gets right."""
    torch.manual_seed(0)
    layers = [nn.Linear(features, 12), nn.ReLU(), nn.Linear(12, 12), nn.ReLU(), nn.Linear(12, 2)]
    model, x = nn.Sequential(*layers), torch.randn(samples, features)
    with torch.no_grad():
        model[-1].bias -= model(x).mean(0)
    return model, Split(x, model(x).argmax(1))


def judged(model, data, **keys):
    evaluation = AttackedEvaluation(**{"pgd_steps": 5, "pgd_restarts": 1, "effort": 0.05} | keys)
    check, verdicts = RobustnessCheck(model, data.x, Threat(0.05), evaluation), Verdicts(data)
    check.settle("test", data, verdicts, torch.Generator().manual_seed(0))
    assert check.refusal is None
    return verdicts


def simulated(stream, samples, subset, rate, groups=None):
    """The verdicts of a perfect verifier on a subset, where the attacks find half of the errors."""
    error = (
        stream.random(samples) < rate if groups is None else (stream.random(samples) < rate)[groups]
    )
    data = Split(torch.zeros(samples, 1), torch.zeros(samples).long())
    verdicts = Verdicts(data, error & (stream.random(samples) < 0.5))
    verdicts.groups, verdicts.may_use_subset = groups, True
    verdicts.subset = rows = random_order(samples, groups, stream)[:subset]
    verdicts.broken[rows], verdicts.margins[rows] = error[rows], np.where(error[rows], -1, 1)
    return verdicts


def test_a_subset_gives_the_upper_limit_and_pays_for_being_chosen():
    verdicts = simulated(np.random.default_rng(0), 5000, 500, 0.2)
    found, errors, broken = (
        bracket(verdicts),
        verdicts.counts(verdicts.subset)["broken"],
        verdicts.broken,
    )
    assert stats.binom.cdf(errors, 500, found["risk_upper"]) == pytest.approx(0.01)
    assert stats.binom.sf(broken.sum() - 1, 5000, found["risk_lower"]) == pytest.approx(0.025)
    assert (found["risk_samples"], found["risk_lower_samples"]) == (500, 5000)

    verdicts.margins[~broken] = 1  # now all of them say more
    found = bracket(verdicts)
    assert stats.binom.cdf(broken.sum(), 5000, found["risk_upper"]) == pytest.approx(0.015)
    assert found["risk_samples"] == 5000


@pytest.mark.parametrize("size", [1, 10])
def test_the_bracket_from_a_subset_holds_also_for_groups_that_err_together(size):
    class Stored:
        group_sizes, test = np.full(1000 // size, size), range(1000)

    stream, groups = np.random.default_rng(1), np.arange(1000) // size if size > 1 else None
    found = [bracket(simulated(stream, 1000, 300, 0.2, groups), Stored) for _ in range(200)]
    assert np.mean([each["risk_lower"] <= 0.2 <= each["risk_upper"] for each in found]) >= 0.97
    assert np.median([each["risk_upper"] for each in found]) < 0.35
    assert {each.get("risk_groups") for each in found} == {100 if size > 1 else None}


def test_a_sample_of_the_subset_gets_the_verdict_that_it_gets_among_all(monkeypatch):
    model, data = problem(300)
    whole = judged(model, data)
    assert whole.subset is None
    monkeypatch.setattr(proving, "SUBSET", 100)
    monkeypatch.setattr(proving, "BUDGET", 1e-3)
    part = judged(model, data)
    rows = part.subset
    assert part.tried[rows].sum() >= 10
    assert part.counts(rows) == whole.counts(rows)
    assert part.unknown.sum() > whole.unknown.sum()

    other = judged(model, Split(data.x.flip(0), data.y.flip(0)))
    assert np.array_equal(other.subset, rows)  # the samples have no say in it


def test_hopeless_proofs_stop_unless_the_user_names_their_number(monkeypatch):
    model, data = problem(600)
    verified, costly = proving._verified, {"work": np.ones(1)}
    monkeypatch.setattr(proving, "_verified", lambda *given: verified(*given) | costly)
    monkeypatch.setattr(proving, "BUDGET", 1e-9)
    assert judged(model, data, effort=1e-9).tried.sum() == proving.PROBE
    asked = judged(model, data, effort=1e-9, verified_samples=600)
    assert asked.tried.sum() == asked.unknown.sum() > proving.PROBE
    assert not asked.may_use_subset


def test_counterexamples_that_the_attacks_missed_raise_the_lower_limit(monkeypatch):
    model, data = problem(200, features=3)
    monkeypatch.setattr(checking, "run_attack", lambda attack, model, x, *_, **__: x)
    verdicts = judged(model, data)
    rows = np.flatnonzero(verdicts.broken)
    points = torch.tensor(np.array([verdicts.counterexamples[k] for k in rows]))
    assert not verdicts.attacked.any()
    assert bracket(verdicts)["risk_lower"] > 0
    assert (model(points).argmax(1) != data.y[rows]).all()
    assert (points - data.x[rows]).abs().max() <= 0.05 + 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("travels", [True, False])
def test_workers_give_the_same_verdicts(monkeypatch, travels):
    model, data = problem(300)
    alone = judged(model, data)
    model.note = None if travels else lambda: None
    here, verified = [], proving._verified
    monkeypatch.setattr(proving, "_verified", lambda *given: here.append(1) or verified(*given))
    monkeypatch.setattr(proving, "ALONE_SECONDS", 0)
    monkeypatch.setattr(proving, "CHUNK_WORK", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    shared = judged(model, data)
    assert bool(here) != travels
    assert shared.methods.tolist() == alone.methods.tolist()
    np.testing.assert_allclose(shared.margins, alone.margins, rtol=1e-4)


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_stopped_attacks_and_proofs_go_on_where_they_were(cli, monkeypatch, command):
    keys = overrides("evaluation.fresh_samples=0", "data.n_test=200", base=ATTACKED)
    monkeypatch.setattr(Certifier, "margins", lambda self, x, y: -torch.ones(len(x)).double())
    monkeypatch.setattr(proving, "CHUNK_SAMPLES", (32, 32))
    monkeypatch.setattr(long_work, "batch_size", lambda x: 64)
    chunks, attacks, stop_at = [], [], [None]
    verify, attack = Certifier.verify, checking.run_attack

    def stopping(self, x, *given, **named):
        if len(chunks) == stop_at[0]:
            signal.raise_signal(signal.SIGINT)
        chunks.append(x.tolist())
        return verify(self, x, *given, **named)

    monkeypatch.setattr(Certifier, "verify", stopping)
    monkeypatch.setattr(
        checking, "run_attack", lambda *a, **k: attacks.append(1) or attack(*a, **k)
    )
    cli("train", *keys, "out=whole")
    expected, words = chunks[:], ["train", *keys, "out=run"]
    if command == "evaluate":
        words = ["evaluate", "whole"]
    chunks.clear()
    stop_at[0] = 2
    cli(*words, expect=130)
    stop_at[0] = None
    attacks.clear()
    assert "Resuming the attacks and proofs" in cli(*words).err
    assert (chunks, attacks) == (expected, [])
    if command == "train":
        metrics, table = result("run")["metrics"], Path("run/verdicts.csv")
    else:
        (path,) = Path("whole/evaluations").iterdir()
        metrics, table = json.loads(path.read_text())["metrics"], f"whole/verdicts/{path.stem}.csv"
    assert metrics.items() <= result("whole")["metrics"].items()
    assert Path(table).read_bytes() == Path("whole/verdicts.csv").read_bytes()
    assert not list(Path().glob("*/unfinished"))


def test_another_measurement_or_a_damaged_file_gives_no_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "SAVE_SECONDS", 0)
    killed = journal.Journal(tmp_path / "unfinished", lambda: "a")
    killed.add("first", {"x": np.arange(3)})
    (tmp_path / "unfinished" / "a" / "cut.npz").write_bytes(b"PK\x03\x04")
    assert not journal.Journal(tmp_path / "unfinished", lambda: "b").resumes
    again = journal.Journal(tmp_path / "unfinished", lambda: "a")
    assert again.take("first")["x"].tolist() == [0, 1, 2]


@pytest.mark.slow
def test_a_killed_evaluation_resumes(cli, tmp_path):
    cli("train", *ATTACKED, "out=run")
    words = ["evaluate", "run", "evaluation.fresh_samples=300000", "evaluation.pgd_steps=100"]
    saving_at_once = (
        "from rankwise.cli.main import main; from rankwise.record import journal; "
        f"journal.SAVE_SECONDS = 0; main({words})"
    )
    process = subprocess.Popen([sys.executable, "-c", saving_at_once], cwd=tmp_path)
    wait_until(process, lambda: list(tmp_path.glob("run/unfinished/*/*.npz")))
    process.kill()
    process.communicate()
    assert "Resuming the attacks and proofs" in cli(*words).err
    assert "Resuming" not in cli(*words).err
    first, second = (json.loads(path.read_text()) for path in Path("run/evaluations").iterdir())
    assert first["metrics"] == second["metrics"]


def test_the_output_counts_the_verdicts_and_says_what_would_settle_more(cli):
    keys = overrides("evaluation.fresh_samples=0", "data.n_test=400", base=ATTACKED)
    out = cli("train", *keys, "evaluation.verified_samples=100", "out=run").out
    metrics, table = result("run")["metrics"], pd.read_csv("run/verdicts.csv")
    counts = table["verdict"].value_counts()
    assert f"{counts['safe']} safe, {counts['broken']} broken, {counts['unknown']} unknown" in out
    assert "evaluation.verified_samples=400 tries every sample" in out
    assert metrics["untried_samples"] == (table["method"] == "not tried").sum() > 0
    assert table["in_subset"].sum() == 100
    assert not (table["in_subset"] & (table["method"] == "not tried")).any()
    assert ((table["margin"] > 0) == (table["verdict"] == "safe")).all()
    assert (table["method"] == "clean").mean() == metrics["test_error"]
    run = rankwise.load("run")
    (x, _), (broken, points) = run.test_samples(), run.counterexamples()
    assert 0.49 < (points.double() - x[broken].double()).abs().max() <= 0.5


def write_rows(name, count, seed):
    stream = np.random.default_rng(seed)
    frame = pd.DataFrame(50 + 9 * stream.normal(size=(count, 3)), columns=["a", "b", "c"])
    frame.insert(0, "id", [f'={seed}+"{i}",x' for i in range(count)])
    frame["label"] = np.where(frame["a"] > 50, "@high", "low")
    frame.to_csv(name, index=False)
    return frame


@pytest.mark.parametrize("second", [False, True])
def test_verdicts_samples_and_counterexamples_match_the_users_rows(cli, monkeypatch, second):
    frames = write_rows("rows.csv", 300, 0), write_rows("test.csv", 40, 1)
    keys = "data=file data.path=rows.csv data.scale=columns model=nn_5_10_2 epochs=8 model.lr=0.05"
    keys += " attack=fgsm attack.epsilon=0.3 evaluation.rademacher_draws=0 logger=none"
    cli("train", *keys.split(), *["data.test_path=test.csv"] * second, "figures=false", "out=run")
    with Path("run/verdicts.csv").open(newline="") as file:
        table = pd.DataFrame(csv.DictReader(file))
    rows = frames[second].iloc[table["row"].astype(int)]
    assert table["id"].tolist() == ("'" + rows["id"]).tolist()
    assert table["class"].tolist() == rows["label"].replace("@high", "'@high").tolist()

    monkeypatch.chdir("run")
    run = rankwise.load(".")
    (x, y), (broken, points) = run.test_samples(), run.counterexamples()
    np.testing.assert_allclose(x, rows[["a", "b", "c"]], rtol=1e-5)
    assert [run.class_names[k] for k in y] == rows["label"].tolist()
    assert broken.tolist() == np.flatnonzero(table["verdict"] == "broken").tolist() != []
    assert (run.network(points).argmax(1) != y[broken]).all()
    assert 2 < (points - x[broken]).abs().max() < 3.2  # 0.3 standard deviations

    write_rows("../rows.csv", 300, 2)
    with pytest.raises(rankwise.InputError, match="has changed"):
        run.test_samples()


def test_one_run_reports_its_classes_its_curve_and_counterexamples(cli):
    cli("train", *overrides("figures=true", base=ATTACKED), "out=run")
    cli("report", "run")
    panels, table = page_data(Path("run"))["runs"][0]["panels"], pd.read_csv("run/verdicts.csv")
    by_class = panel(panels, "Errors by class")["figure"]["data"]
    shares = (table["verdict"] == "broken").groupby(table["class"]).mean()
    assert by_class[1]["y"] == pytest.approx(shares.tolist())
    broken, unproved, *_ = panel(panels, "Proved and attacked error against ε")["figure"]["data"]
    metrics = result("run")["metrics"]
    assert broken["x"][4] == 0.5
    assert broken["y"][0] == pytest.approx(unproved["y"][0]) == metrics["test_error"]
    assert unproved["y"][4] == pytest.approx(metrics["certified_test_error"])
    assert (np.diff([broken["y"], unproved["y"]]) >= 0).all()
    assert (np.subtract(unproved["y"], broken["y"]) > -1e-12).all()
    cells = panel(panels, "Counterexamples")["cells"]
    assert all(row[2] != row[3] for row in cells[1::2])


def test_a_point_that_is_wrong_only_outside_the_ball_breaks_no_sample():
    model = nn.Linear(1, 2, bias=False)
    model.weight.data = torch.tensor([[0.0], [1.0]])
    # In fp32, 0.1 rounds up, and the attack's step from -0.1 ends just past the boundary at 0.
    data = Split(torch.tensor([[-0.1], [-0.05], [1e-9]]), torch.zeros(3).long())
    points = torch.tensor([[1e-9], [0.05], [0.05]])
    check = RobustnessCheck(model, data.x, Threat(0.1), AttackedEvaluation())
    broken, found = check._inside(data, points, torch.ones(3, dtype=torch.bool))
    assert broken.tolist() == [False, True, True]
    assert len(found) == 2
    assert (found > 0).all()
    assert (np.abs(found - data.x[1:].double().numpy()) <= 0.1).all()

"""`hydra/sweeper=optuna`: running, resuming and reporting a search."""

import json
import re
import signal
from statistics import fmean

import optuna
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from pages import own_text
from rankwise.config.space import SearchSpace
from rankwise.errors import RunFailed
from rankwise.record.folder import RunFolder
from rankwise.record.jobs import read_jobs
from rankwise.record.result import Result
from rankwise.sweep import local
from rankwise.sweep.objective import metric_value
from support import TINY, TINY_CLASSIFIER, assert_same_run, overrides, result

LAMBDA3 = "model.lambda3=tag(log,interval(0.001,1))"
OVER_LAMBDA3 = (LAMBDA3, "optimized_metric=validation.relative_error")
OVER_RATES = ("model.lr=interval(0.01,0.1)", "hydra.sweeper.n_trials=2")


@pytest.fixture
def search(cli):
    def run(name, *extra, base=TINY, expect=0):
        base = [*base, "hydra/sweeper=optuna", "hydra.launcher.workers=1"]
        return cli("train", "-m", *overrides(*extra, base=base), f"out={name}", expect=expect)

    return run


def trials(folder):
    return json.loads((folder / "search.json").read_text())["trials"]


def test_a_search_resumes_exactly_and_is_reported(search, tmp_path, monkeypatch):
    keys = (*OVER_LAMBDA3, "hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.n_startup_trials=2")
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    outcome = search("whole", *keys)
    values = [result(whole / f"trial-{n}")["metrics"]["validation"] for n in range(3)]
    best = min(range(3), key=lambda n: values[n]["relative_error"])
    lambda3 = result(whole / f"trial-{best}")["config"]["model"]["lambda3"]
    assert f"Best of 3 trials: trial {best}," in outcome.out
    assert f"model.lambda3={lambda3}\n" in outcome.out
    assert "test split" not in outcome.out + outcome.err
    assert len({job["model"]["lambda3"] for job in read_jobs(whole).values()}) == 3
    assert len((whole / "summary.csv").read_text().splitlines()) == 4
    assert re.search("Best of 3 trials.*", outcome.out)[0] in own_text(whole)

    write, rows = RunFolder.write_history, []

    def interrupting(folder, history):
        if folder.path.name == "trial-1" and history and not rows:
            rows.extend(history)
            signal.raise_signal(signal.SIGTERM)
        write(folder, history)

    monkeypatch.setattr(RunFolder, "write_history", interrupting)
    search("broken", *keys, "checkpoint_seconds=0", expect=143)
    stopped = result(broken / "trial-1")
    assert stopped["status"] == "interrupted"
    assert 0 < stopped["step"] < 12
    written = (broken / "trial-0/checkpoint.pt").stat().st_mtime_ns
    search("broken", *keys)
    assert (broken / "trial-0/checkpoint.pt").stat().st_mtime_ns == written
    assert result(broken / "trial-1")["id"] == stopped["id"]
    assert trials(broken) == trials(whole)
    assert_same_run(broken / "trial-1", whole / "trial-1")

    other = search("whole", *keys[1:], "model.lambda3=interval(0,1)", expect=2)
    assert "model.lambda3 over 0.001 to 1.0 on a log scale" in other.err


@pytest.mark.slow
def test_the_metric_can_be_corrected_without_training_again(search, tmp_path):
    def run(metric, *extra, expect=0):
        keys = (*OVER_RATES, "attack=fgsm", "seed=0,1", f"optimized_metric={metric}", *extra)
        return search("s", *keys, base=TINY_CLASSIFIER, expect=expect)

    wrong = run("adv_validation_eror", expect=2).err
    assert "Did you mean adv_validation_error?" in wrong
    assert "adv_test_error" in wrong
    first = tmp_path / "s/trial-0_seed-0"
    written = (first / "checkpoint.pt").stat().st_mtime_ns
    assert "test split" not in run("adv_validation_error").out
    folders = [RunFolder(tmp_path / f"s/trial-1_seed-{seed}") for seed in (0, 1)]
    mean = fmean(folder.read_history()[-1]["adv_validation_error"] for folder in folders)
    assert trials(tmp_path / "s")[1]["value"] == mean
    outcome = run("test_error", "hydra.sweeper.direction=maximize")
    assert "spoils" in outcome.out
    assert f"= {max(trial['value'] for trial in trials(tmp_path / 's')):.4g}," in outcome.out
    assert (first / "checkpoint.pt").stat().st_mtime_ns == written


def test_an_experiment_searches_past_a_failure_and_retries_it(cli, tmp_path, monkeypatch):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/tune.yaml").write_text("""# @package _global_
defaults:
  - override /hydra/sweeper: optuna
  - override /hydra/sweeper/sampler: random
optimized_metric: validation_error
hydra:
  mode: MULTIRUN
  launcher: {workers: 1, max_stack: 1}
  sweeper:
    n_trials: 4
    n_jobs: 2
    storage: sqlite:///trials.db
    params:
      optimizer: adam,sgd
""")
    command = ("train", "--config-dir=conf", "experiment=tune", *TINY_CLASSIFIER, "out=s")
    train = local.train

    def failing(job):
        if job.optimizer["name"] == "sgd":
            raise RunFailed("It diverged.")
        train(job)

    with monkeypatch.context() as patch:
        patch.setattr(local, "train", failing)
        outcome = cli(*command, expect=1)
    assert "It diverged." in outcome.err
    assert "optimizer=adam" in outcome.out
    assert "Best of 4 trials" in cli(*command).out
    assert len(trials(tmp_path / "s")) == 4
    assert len(read_jobs(tmp_path / "s")) == len(RunFolder(tmp_path / "s").runs_inside()) == 2
    copied = optuna.load_study(study_name="s", storage="sqlite:///trials.db")
    assert sorted(trial.params["optimizer"] for trial in copied.trials) == ["adam", "sgd"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([LAMBDA3], "needs optimized_metric"),
        (["optimized_metric=w1", "seed=0,1"], "nothing to search"),
        (["optimized_metric=w1", "model.lambda3=interval(-1,1)"], "lambda3=-1.0 is not allowed"),
        (["optimized_metric=w1", "model.lambda3=tag(log,interval(0,1))"], "cannot be searched"),
        ([*OVER_LAMBDA3, "hydra.sweeper.direction=up"], "minimize, maximize"),
        ([*OVER_LAMBDA3, "hydra.sweeper.sampler.sead=1"], "sampler cannot be built"),
    ],
)
def test_a_wrong_search_writes_nothing(search, tmp_path, keys, message):
    assert message in search("s", *keys, expect=2).err
    assert not (tmp_path / "s").exists()


def test_sweep_syntax_becomes_ranges():
    texts = [
        "a=range(2,9,2)",
        "b=int(interval(1,5))",
        "c=[1,2],[3]",
        "d=null,null",
        "e=range(0,1,.5)",
    ]
    space = SearchSpace(OverridesParser.create().parse_overrides(texts))
    assert space.describe() == {
        "a": "2 to 8 in steps of 2",
        "b": "1 to 5 in steps of 1",
        "c": "[1,2],[3]",
        "e": "0.0 to 0.5 in steps of 0.5",
    }
    assert space.fixed == ["d=null"]


@pytest.mark.parametrize(("metrics", "expected"), [({}, 0.3), ({"best_step": 2}, 0.1)])
def test_a_column_is_read_at_the_final_weights(tmp_path, metrics, expected):
    folder = RunFolder(tmp_path)
    folder.write_result(Result({}, metrics=metrics))
    folder.write_history([{"step": n, "error": e} for n, e in enumerate([0.5, 0.1, 0.3], 1)])
    assert metric_value(folder, "error") == expected

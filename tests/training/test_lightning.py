"""What a Lightning user expects: Trainer arguments, callbacks, loggers, and training for longer."""

import inspect
import signal
import sys
from dataclasses import fields

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rankwise
from rankwise.settings.trainer import REFUSED, TrainerSettings
from rankwise.training.algorithm import Algorithm
from support import (
    ROOT,
    TINY,
    TINY_CLASSIFIER,
    assert_same_run,
    checkpoint,
    overrides,
    result,
    spawn,
    wait_for_step,
    without,
)

BASE = [*TINY_CLASSIFIER, "data.n_validation=100", "evaluation.fresh_samples=0", "log_every=100"]
BASE += ["evaluation.pgd_steps=1", "evaluation.pgd_restarts=1"]
NO_BUDGET = without("epochs", base=BASE)
CALLBACKS = "pytorch_lightning.callbacks"

PARTS = """
import pytorch_lightning as pl
import torch

SEEN = []

class StepLogger(pl.loggers.Logger):
    name = version = ""

    def log_hyperparams(self, *_):
        pass

    def log_metrics(self, metrics, step):
        if "batch" in metrics and "loss" not in metrics:  # and so no row of the history
            SEEN.append(("logged", step))

class LogsBatch(pl.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        SEEN.append(("global", trainer.global_step))
        module.log("batch", float(index))

class Spy(pl.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        SEEN.append(("batch", trainer.current_epoch, index, trainer.global_step))

    def on_validation_end(self, trainer, module):
        SEEN.append(("validation", trainer.global_step))

    def on_train_epoch_end(self, trainer, module):
        SEEN.append(("epoch", trainer.current_epoch))

class Opaque(pl.Callback):
    def state_dict(self):
        return {"self": self}

def one_step(network, x, y, epsilon, reach=1.0):
    x.requires_grad_()
    (slope,) = torch.autograd.grad(torch.nn.functional.cross_entropy(network(x), y), x)
    return x + reach * epsilon * slope.sign()

def adversarial(network, x, y, attack):
    return torch.nn.functional.cross_entropy(network(attack(x, y)), y)

def vector(network, x):
    return network(x)
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(PARTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("mine")
    del sys.modules["mine"]


def history(run):
    return pd.read_csv(run / "metrics.csv", index_col="step")


def interrupted(train, monkeypatch, step, *arguments, base=BASE):
    complete = Algorithm.complete

    def signalling(self, done):
        complete(self, done)
        if done == step:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Algorithm, "complete", signalling)
        return train(*arguments, base=base, expect=130)


def test_every_trainer_argument_is_taken_or_refused_with_a_reason(cli):
    theirs = set(inspect.signature(pl.Trainer).parameters)
    assert theirs <= {item.name for item in fields(TrainerSettings)}
    for key in list(REFUSED)[:3]:
        assert "Use " in cli("train", f"trainer.{key}=1", expect=2).err


def test_max_epochs_and_max_steps_are_the_budget(train, cli):
    assert result(train("a", "trainer.max_epochs=2", base=NO_BUDGET))["step"] == 6
    assert "finished already" in cli("train", *overrides("epochs=2", "out=a", base=BASE)).err
    both = train("b", "trainer.max_epochs=2", "trainer.max_steps=4", base=NO_BUDGET)
    assert result(both)["step"] == 4


def test_each_epoch_validates_under_the_attack(train):
    run = train("run", "attack=fgsm", "attack.epsilon=1", "evaluation.split=validation", base=BASE)
    rows, metrics = history(run), result(run)["metrics"]
    assert list(rows.index) == [3, 6, 9, 12]
    assert rows.adv_validation_error[12] == pytest.approx(metrics["adv_test_error"])
    assert rows.validation_error[12] == pytest.approx(metrics["test_error"])
    assert metrics["adv_test_error"] > metrics["test_error"]


@pytest.mark.parametrize(
    ("key", "steps"),
    [
        ("check_val_every_n_epoch=2", [6, 12]),
        ("val_check_interval=2", [2, 5, 8, 11, 12]),
        ("val_check_interval=5", [5, 10, 12]),
    ],
)
def test_rows_and_lightnings_validations_fall_on_the_same_steps(train, mine, key, steps):
    run = train("run", f"trainer.{key}", "callbacks.spy._target_=mine.Spy", base=BASE)
    assert (
        list(history(run).index)
        == [seen[1] for seen in mine.SEEN if seen[0] == "validation"]
        == steps
    )


@pytest.mark.parametrize("step", [3, 4])
def test_a_callback_sees_real_epochs_and_the_same_ones_through_a_resume(
    train, mine, monkeypatch, step
):
    options = [
        "callbacks.spy._target_=mine.Spy",
        "optimizer=sgd",
        "scheduler=one_cycle",
        "epochs=3",
    ]
    whole, seen = train("whole", *options, base=BASE), list(mine.SEEN)
    first = [("batch", 0, 0, 1), ("batch", 0, 1, 2), ("batch", 0, 2, 3), ("validation", 3)]
    assert seen[:6] == [*first, ("epoch", 0), ("batch", 1, 0, 4)]
    mine.SEEN.clear()
    interrupted(train, monkeypatch, step, "cut", *options)
    assert_same_run(train("cut", *options, base=BASE), whole)
    assert seen == mine.SEEN


def test_lightnings_private_counters_follow_the_steps_of_several_optimisers(
    train, mine, monkeypatch
):
    """`training/counters.py` rests on this, so it must pass before Lightning's bound is raised."""
    options = ["callbacks.logs._target_=mine.LogsBatch", "logger.spy._target_=mine.StepLogger"]
    options += ["steps=6", "log_every=2", "trainer.min_steps=50"]
    interrupted(train, monkeypatch, 3, "run", *options, base=TINY)
    train("run", *options)
    assert [step for kind, step in mine.SEEN if kind == "global"] == [1, 2, 3, 4, 5, 6]
    assert [step for kind, step in mine.SEEN if kind == "logged"] == [1, 3, 5]


def test_early_stopping_ends_the_run_at_its_best_and_keeps_its_patience(train, monkeypatch):
    options = ["callbacks=[early_stopping,best]", "attack=fgsm", "epochs=50", "model.lr=0.2"]
    run = train("run", *options, "evaluation.split=validation", base=BASE)
    errors, record = history(run).adv_validation_error, result(run)
    assert record["metrics"]["best_step"] == errors.idxmin() == record["step"] - 3 * 3
    assert record["metrics"]["adv_test_error"] == pytest.approx(errors.min())
    assert errors.iloc[-1] > errors.min()
    data = rankwise.data.two_spirals(0, 4, 100, 4, 360, 3, 0.3).validation
    wrong = rankwise.load(run).predict(data.x) != data.y.numpy()
    assert wrong.mean() == pytest.approx(record["metrics"]["test_error"])

    options.append("evaluation.split=validation")
    interrupted(train, monkeypatch, record["step"] - 2, "cut", *options)
    assert_same_run(train("cut", *options, base=BASE), run)
    held = train("held", *options, "trainer.min_epochs=40", base=BASE)
    assert result(held)["step"] in range(120, 150)


def test_lightnings_own_callbacks_and_several_loggers_work(train):
    run = train(
        "run",
        *(f"callbacks.rate._target_={CALLBACKS}.LearningRateMonitor", "scheduler=step"),
        *(f"callbacks.files._target_={CALLBACKS}.ModelCheckpoint", "callbacks.files.monitor=loss"),
        *("logger=[tensorboard,none]", "logger.csv._target_=pytorch_lightning.loggers.CSVLogger"),
        base=BASE,
    )
    rows = history(run)
    assert list(rows["lr-Adam"]) == pytest.approx([0.02, 0.02, 0.002, 0.002])
    (best,) = run.glob("checkpoints/*.ckpt")
    assert torch.load(best, weights_only=True)["global_step"] == rows.loss.idxmin()
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    logged = {event.step: event.value for event in events.Scalars("validation_error")}
    assert logged == pytest.approx(rows.validation_error.to_dict())
    assert events.Scalars("test_error")[0].value == pytest.approx(
        result(run)["metrics"]["test_error"]
    )
    assert list(run.glob("lightning_logs/*/metrics.csv"))


def test_watching_changes_no_generative_run_and_it_can_stop_early(train, monkeypatch):
    interrupted(train, monkeypatch, -2, "watched", "logger=tensorboard", base=TINY)
    assert_same_run(train("watched", "logger=tensorboard"), train("plain"))
    stopping = ["callbacks=early_stopping", "callbacks.early_stopping.min_delta=9", "steps=90"]
    run = train("stopped", "model=wae", *stopping, "batch_size=100")
    assert result(run)["step"] == 4 * 2
    assert history(run).validation_loss.notna().all()


def test_a_trial_run_takes_one_batch_and_gives_way_to_the_real_one(train):
    assert result(train("run", "trainer.fast_dev_run=true", base=BASE))["step"] == 1
    assert result(train("run", base=BASE))["step"] == 12
    train("run", "trainer.fast_dev_run=true", base=BASE, expect=2)


@pytest.mark.parametrize("extra", [[], ["callbacks=best"]])
def test_a_larger_budget_trains_on_as_if_it_had_been_there_from_the_start(train, extra):
    train("run", *extra, "epochs=2", "model.lr=0.2", base=BASE)
    longer = train("run", *extra, "epochs=5", "model.lr=0.2", base=BASE)
    assert_same_run(longer, train("whole", *extra, "epochs=5", "model.lr=0.2", base=BASE))
    train("run", *extra, "epochs=3", "model.lr=0.2", base=BASE, expect=2)


def test_a_sweep_trains_longer_in_its_own_folders(sweep):
    sweep("sweep", "seed=0,1", "epochs=2", base=BASE)
    folder = sweep("sweep", "seed=0,1", "epochs=4", base=BASE)
    assert [result(run.parent)["step"] for run in folder.glob("*/result.json")] == [12, 12]
    assert_same_run(folder / "seed-1", sweep("whole", "seed=0,1", base=BASE) / "seed-1")


def test_a_users_attack_and_loss_give_what_ours_give(train, cli, mine):
    ours = train("ours", "attack=fgsm", "attack.epsilon=1", base=BASE)
    # Its step is too long, and is brought back into the ball.
    own = ["attack._target_=mine.one_step", "attack.reach=3", "loss._target_=mine.adversarial"]
    theirs = train("theirs", *own, "attack.epsilon=1", base=BASE)
    torch.testing.assert_close(checkpoint(theirs)["weights"], checkpoint(ours)["weights"])
    metrics = result(theirs)["metrics"]
    assert metrics["adv_test_loss"] == pytest.approx(result(ours)["metrics"]["adv_test_loss"])
    assert metrics["adv_test_loss"] > metrics["test_loss"]
    assert metrics["train_attack"] == "one_step"
    assert "--trust-code" in cli("evaluate", theirs, expect=2).err
    assert "ONE_STEP at ε = 2" in cli("evaluate", theirs, "--trust-code", "attack.epsilon=2").out


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("optimizer.lr=1", "model.lr"),
        ("optimizer.momentum=0.9", "optimizer.momentum has no effect"),
        ("scheduler.gamma=0.5", "Choose a scheduler"),
        ("callbacks.early_stopping.patience=1", "callbacks=early_stopping"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val", "validation_error"),
        ("callbacks.x._target_=mine.Opaque", "must hold only tensors"),
        ("loss=trades", "needs an attack"),
        ("loss._target_=mine.vector", "one number"),
        ("trainer.max_epochs=9", "trainer.max_epochs means epochs"),
    ],
)
def test_a_bad_part_is_named(cli, mine, keys, expected):
    assert expected in cli("train", *overrides(*keys.split(), base=BASE), expect=2).err


def test_jobs_that_cannot_be_stacked_say_why(cli):
    options = ["seed=0,1", "epochs=1", "trainer.gradient_clip_val=1", "hydra.launcher.workers=1"]
    said = cli("train", "-m", *overrides(*options, base=BASE)).err
    assert "2 jobs are not stacked, because a stack cannot take trainer.gradient_clip_val" in said


@pytest.mark.slow
def test_the_documented_experiment_ends_with_the_same_weights_after_a_kill(real_data, tmp_path):
    command = ["train", "--config-dir=conf", "experiment=trades", "threads=1", "figures=false"]
    command += ["data.n_train=1000", "data.n_validation=200", "data.n_test=100"]

    def start(name):
        own = [f"out={tmp_path / name}", "checkpoint_seconds=0"]
        return spawn(*command, *own, cwd=ROOT / "examples/own_network")

    process = start("killed")
    wait_for_step(process, tmp_path / "killed", 13)
    process.kill()
    process.communicate()
    assert result(tmp_path / "killed")["status"] == "running"
    for name in ("killed", "whole"):
        process = start(name)
        _, said = process.communicate()
        assert process.returncode == 0, said
    assert_same_run(tmp_path / "killed", tmp_path / "whole")
    assert result(tmp_path / "whole")["metrics"]["adv_test_error"] < 0.6
    assert list((tmp_path / "killed/tensorboard").glob("events.*"))

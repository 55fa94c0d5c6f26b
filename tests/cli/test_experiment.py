"""`experiment=NAME`: a file in the user's config folder, under the command line."""

import pytest

from rankwise.record.jobs import read_jobs

ROBUST = """# @package _global_
defaults:
  - override /data: mnist
  - override /model: nn_5_10_2
  - override /attack: pgd
  - override /optimizer: sgd
  - override /scheduler: one_cycle
  - override /loss: trades
  - override /callbacks: [early_stopping, best]
  - override /logger: tensorboard
batch_size: 32
trainer: {max_epochs: 3}
loss: {beta: 2.0}
callbacks:
  rates: {_target_: pytorch_lightning.callbacks.LearningRateMonitor}
"""
ROBUST_TYPED = (
    "data=mnist model=nn_5_10_2 attack=pgd optimizer=sgd scheduler=one_cycle loss=trades "
    "callbacks=[early_stopping,best] logger=tensorboard batch_size=32 epochs=3 loss.beta=2.0 "
    "callbacks.rates._target_=pytorch_lightning.callbacks.LearningRateMonitor"
)


@pytest.fixture
def experiment(tmp_path):
    def write(text, name="mine"):
        (tmp_path / "conf/experiment").mkdir(parents=True, exist_ok=True)
        (tmp_path / f"conf/experiment/{name}.yaml").write_text(text)
        return "--config-dir=conf", f"experiment={name}"

    return write


@pytest.fixture
def settings_of(cli, monkeypatch):
    """What a command would train."""

    def stop(settings, *_):
        seen.append(settings)
        raise SystemExit

    def run(*arguments):
        cli("train", *arguments, "out=run")
        seen[-1].command = seen[-1].source_folders = seen[-1].file_keys = None
        seen[-1].config_files = None
        return seen[-1]

    seen = []
    monkeypatch.setattr("rankwise.sweep.command.train", stop)
    return run


@pytest.fixture
def planned(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("rankwise.sweep.launch.run_locally", lambda jobs, options: {})

    def run(*arguments):
        cli("train", *arguments, "out=sweep")
        return list(read_jobs(tmp_path / "sweep").values())

    return run


def test_a_file_equals_the_same_keys_typed(experiment, settings_of):
    folder, name = experiment(ROBUST)
    typed = settings_of(*ROBUST_TYPED.split())
    assert settings_of(folder, name) == typed == settings_of(f"+{name}", folder)


def test_the_command_line_wins(experiment, settings_of):
    file = experiment(ROBUST)
    changed = settings_of(*file, "epochs=5", "optimizer=adamw", "loss.beta=1", "callbacks=best")
    assert (changed.epochs, changed.optimizer["name"], changed.loss["beta"]) == (5, "adamw", 1)
    assert set(changed.callbacks) == {"best", "rates"}
    changed = settings_of(*file, "steps=7")
    assert (changed.steps, changed.epochs) == (7, None)


def test_the_recipe_follows_the_data_that_is_chosen_last(experiment, settings_of):
    file = experiment(
        "# @package _global_\ndefaults: [override /data: mnist, override /model: wae]"
    )
    assert settings_of(*file).model.encoder["_target_"] == "rankwise.nets.conv_down"
    assert settings_of(*file, "data=ring") == settings_of("data=ring", "model=wae")


def test_a_file_can_hold_a_sweep(experiment, planned):
    sweeper = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: '0,1', loss.beta: '1,2,3'}}}"
    jobs = planned(*experiment(ROBUST + sweeper), "loss.beta=4", "epochs=2")
    assert [(job["seed"], job["loss"]["beta"], job["epochs"]) for job in jobs] == [
        (0, 4, 2),
        (1, 4, 2),
    ]


def test_experiments_can_be_swept(experiment, planned):
    folder, _ = experiment(ROBUST, "a")
    experiment(ROBUST.replace("sgd", "adamw"), "b")
    jobs = planned("-m", folder, "experiment=a,b", "attack.epsilon=0.3")
    assert [job["optimizer"]["name"] for job in jobs] == ["sgd", "adamw"]
    assert {job["attack"]["epsilon"] for job in jobs} == {0.3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 3", "The first line must be `# @package _global_`"),
        ("# @package _global_\nmodel: {lamda3: 1}", "mine.yaml: There is no setting model.lamda3"),
        ("# @package _global_\nsteps: many", "mine.yaml: steps is not allowed"),
        ("# @package _global_\nsteps: [3", "mine.yaml"),
    ],
)
def test_a_wrong_file_is_named(cli, experiment, text, message):
    assert message in cli("train", *experiment(text), expect=2).err


def test_a_missing_file_is_explained(cli, experiment):
    folder, name = experiment(ROBUST)
    assert "--config-dir" in cli("train", name, expect=2).err
    assert "Choose from mine" in cli("train", folder, "experiment=other", expect=2).err

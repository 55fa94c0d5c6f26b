"""A job in a stack against the same job alone."""

import csv
import signal

import pytest
import torch

from rankwise.data import synthetic
from rankwise.data.splits import Split
from rankwise.runs import stack
from rankwise.runs.job import Job
from rankwise.training.stacks import graphs
from rankwise.training.stacks.stack import Stack
from support import TINY, TINY_CLASSIFIER, assert_same_run, checkpoint, overrides, result

HUNDRED_STEPS = [text for text in TINY_CLASSIFIER if not text.startswith(("epochs", "model.lr"))]
HUNDRED_STEPS += ["steps=100", "log_every=10"]
UNNORMALISED = [*TINY_CLASSIFIER, "model.spectral_norm=false"]  # whose graph is quick to trace


@pytest.fixture
def doubles(monkeypatch):
    """Training amplifies fp32's rounding by an amount that depends on the CPU. In fp64 a stack and
    a single job agree so closely that any other difference shows.
    """
    monkeypatch.setattr(synthetic, "Split", lambda x, *y: Split(x.double(), *y))
    for kind in (torch.Tensor, torch.nn.Module):
        monkeypatch.setattr(kind, "float", kind.double)
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def assert_close_runs(a, b):
    ours, theirs = checkpoint(a), checkpoint(b)
    if "prior" in ours["weights"]:
        # The critic's last bias cancels out of the loss, so Adam magnifies its rounding errors.
        for saved in (ours, theirs):
            del saved["weights"]["critic.5.bias"]
    torch.testing.assert_close(ours["weights"], theirs["weights"], atol=1e-10, rtol=0)
    rows = [list(csv.DictReader((run / "metrics.csv").read_text().splitlines())) for run in (a, b)]
    for row, other in zip(*rows, strict=True):
        expected = pytest.approx({name: float(cell) for name, cell in other.items()}, abs=1e-10)
        assert {name: float(cell) for name, cell in row.items()} == expected


@pytest.mark.parametrize(
    ("fixed", "swept"),
    [
        (
            ["attack=fgsm"],
            {"attack.epsilon": "0,1", "model.spectral_norm": "false,true", "seed": "0,1"},
        ),
        (["attack=fgsm"], {"model.spectral_norm": "true,false", "model.lr": "0.01,0.001"}),
        pytest.param(
            [
                "attack=pgd",
                "attack.norm=2",
                "attack.steps=2",
                "attack.restarts=2",
                "model.rank=[2,3,2,2]",
            ],
            {"attack.fraction": "1,0.5", "model.dropout": "0.1,0.3", "model.norm": "1,2"},
            marks=pytest.mark.slow,
        ),
        pytest.param(
            ["attack=apgd", "attack.steps=2", "attack.targets=1"],
            {"attack.epsilon": "0.2,0.5"},
            marks=pytest.mark.slow,
        ),
        (["model.hidden=[130,130]"], {"seed": "0,1"}),  # by power iteration, with its buffers
    ],
)
@pytest.mark.usefixtures("doubles")
def test_a_stacked_classifier_matches_the_same_job_alone(sweep, train, fixed, swept):
    folder = sweep("sweep", *fixed, *(f"{k}={v}" for k, v in swept.items()), base=HUNDRED_STEPS)
    last = {key: values.split(",")[-1] for key, values in swept.items()}
    stacked = folder / "_".join(f"{k.removeprefix('model.')}-{v}" for k, v in last.items())
    alone = train("alone", *fixed, *(f"{k}={v}" for k, v in last.items()), base=HUNDRED_STEPS)
    assert result(stacked)["environment"]["stack_size"] == 2 ** len(swept)
    assert_close_runs(stacked, alone)


@pytest.mark.parametrize("model", ["lwgan", "lwgan_published"])
@pytest.mark.usefixtures("doubles")
def test_a_stacked_lwgan_matches_the_same_job_alone(sweep, train, model):
    fixed = [f"model={model}", "steps=90", "log_every=10", "model.activation=silu"]
    if model == "lwgan_published":  # its large rate for A magnifies rounding
        fixed += [f"model.{rate}=1e-3" for rate in ("lr", "critic_lr", "prior_lr")]
    folder = sweep("sweep", *fixed, "model.lambda3=0,1", "seed=0,1")
    assert result(folder / "lambda3-1_seed-1")["environment"]["stack_size"] == 4
    alone = train("alone", *fixed, "model.lambda3=1", "seed=1")
    assert_close_runs(folder / "lambda3-1_seed-1", alone)


@pytest.mark.parametrize(("base", "extra"), [(TINY, []), (UNNORMALISED, ["attack=fgsm"])])
def test_a_member_driven_to_nan_changes_no_other(sweep, base, extra):
    calm = sweep("calm", *extra, "model.lr=0.001,0.002,0.003", base=base)
    wild = sweep("wild", *extra, "model.lr=0.001,1e38,0.003", "logger=wandb", base=base, expect=1)
    (failed,) = wild.glob("lr-1e*")
    assert "became" in result(failed)["error"]
    assert list(failed.glob("wandb/offline-run-*"))
    for name in ("lr-0.001", "lr-0.003"):
        assert_same_run(wild / name, calm / name)


def test_a_member_stops_by_its_own_rule(sweep):
    folder = sweep(
        "sweep", "model.cosine_decay=false", "model.stop_gap=100", "model.stop_risk=0,100"
    )
    assert [result(folder / f"stop_risk-{risk}")["step"] for risk in (0, 100)] == [12, 4]


@pytest.mark.parametrize(
    ("base", "extra"),
    [
        (TINY, []),
        (UNNORMALISED, ["attack=fgsm"]),
        pytest.param(TINY_CLASSIFIER, ["attack=pgd", "attack.steps=1"], marks=pytest.mark.slow),
    ],
)
def test_members_whose_checkpoints_differ_resume_exactly(sweep, monkeypatch, base, extra):
    save = Job.save

    def dying(job, snapshot):  # as a kill between two members' checkpoints would leave them
        if (job.settings.seed, snapshot["step"]) == (1, 7):
            raise SystemExit(9)
        if job.settings.seed != 2 or snapshot["step"] <= 3:
            save(job, snapshot)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "save", dying)
        folder = sweep("cut", *extra, "seed=0,1,2", "checkpoint_seconds=0", base=base, expect=9)
    assert [checkpoint(folder / f"seed-{k}")["step"] for k in range(3)] == [7, 6, 3]
    sweep("cut", *extra, "seed=0,1,2", base=base)
    whole = sweep("whole", *extra, "seed=0,1,2", base=base)
    for k in range(3):
        assert_same_run(folder / f"seed-{k}", whole / f"seed-{k}")


@pytest.mark.usefixtures("doubles")
def test_jobs_that_differ_only_in_lambda_compute_their_start_once(sweep, train, monkeypatch):
    losses, rows = Stack.losses, {}

    def counting(self, update, flats, *others):
        rows[self.step + 1] = len(flats[0])
        return losses(self, update, flats, *others)

    monkeypatch.setattr(Stack, "losses", counting)
    folder = sweep("sweep", "model.lambda3=0,1", "model.lr=0.001,0.002", "seed=0,1")
    assert (rows[min(rows)], rows[0], rows[1]) == (4, 4, 8)
    alone = train("alone", "model.lambda3=0", "model.lr=0.002", "seed=1")
    assert_close_runs(folder / "lambda3-0_lr-0.002_seed-1", alone)


def test_twins_that_are_cut_in_their_shared_start_resume_exactly(sweep, monkeypatch):
    save, saved = Job.save, []

    def dying(job, snapshot):  # the first of four saves its second step, and the others do not
        if len(saved) == 5:
            raise SystemExit(9)
        saved.append(save(job, snapshot))

    grid = ["model.lambda3=0,1", "seed=0,1"]
    with monkeypatch.context() as patch:
        patch.setattr(Job, "save", dying)
        folder = sweep("cut", *grid, "checkpoint_seconds=0", expect=9)
    ahead, behind = (checkpoint(folder / f"lambda3-{k}_seed-0")["step"] for k in (0, 1))
    assert behind + 1 == ahead < 0
    sweep("cut", *grid)
    for run in sweep("whole", *grid).glob("lambda3-*"):
        assert_same_run(folder / run.name, run)


@pytest.mark.usefixtures("doubles")
def test_a_job_from_an_interrupted_stack_resumes_alone(sweep, train, monkeypatch):
    settle = Stack.settle

    def signalling(self):
        if self.step == 4 and not self.members[0].history.rows:
            signal.raise_signal(signal.SIGTERM)
        settle(self)

    with monkeypatch.context() as patch:
        patch.setattr(Stack, "settle", signalling)
        folder = sweep("sweep", "seed=0,1", expect=143)
    assert (result(folder / "seed-1")["status"], result(folder / "seed-1")["step"]) == (
        "interrupted",
        4,
    )
    assert_close_runs(train("sweep/seed-1", "seed=1"), train("alone", "seed=1"))


@pytest.mark.parametrize("base", [TINY, UNNORMALISED])
def test_precision_reaches_a_stack(sweep, base):
    folder = sweep("sweep", "seed=0,1", "trainer.precision=32-true,bf16-mixed", base=base)
    full, mixed = (
        folder / f"seed-0_trainer.precision-{name}" for name in ("32-true", "bf16-mixed")
    )
    assert result(mixed)["environment"]["stack_size"] == 2
    ours, theirs = (checkpoint(run)["history"]["rows"][0]["loss"] for run in (mixed, full))
    assert ours != theirs == pytest.approx(ours, rel=0.05)


def test_stacks_are_split_to_fit_memory(sweep, monkeypatch):
    monkeypatch.setattr(stack, "CPU_STACK_BYTES", 350_000)
    folder = sweep("sweep", "seed=range(5)", base=TINY_CLASSIFIER)
    assert [result(folder / f"seed-{k}")["environment"]["stack_size"] for k in range(5)] == [
        2,
        2,
        2,
        2,
        1,
    ]


def test_without_a_compiler_a_stack_runs_eagerly(cli, sweep, monkeypatch, tmp_path):
    import torch._inductor.config

    monkeypatch.setattr(torch._inductor.config.cpp, "cxx", (None, "no-such-compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    options = ["seed=0,1", "model.hidden=[]", "model.spectral_norm=false"]
    asked = overrides(
        *options, "hydra.launcher.compile=true", "hydra.launcher.workers=1", base=TINY_CLASSIFIER
    )
    assert "Running without torch.compile" in cli("train", "-m", *asked, "out=asked").err
    assert_same_run(
        tmp_path / "asked/seed-1", sweep("eager", *options, base=TINY_CLASSIFIER) / "seed-1"
    )


@pytest.mark.slow
@pytest.mark.usefixtures("doubles")
def test_a_compiled_stack_matches_the_job_alone(sweep, train, monkeypatch):
    monkeypatch.setattr(graphs.log, "warning", lambda *given: pytest.fail(str(given)))
    folder = sweep(
        "sweep", "attack=fgsm", "seed=range(3)", "hydra.launcher.compile=true", base=HUNDRED_STEPS
    )
    alone = train("alone", "attack=fgsm", "seed=2", base=HUNDRED_STEPS)
    assert_close_runs(folder / "seed-2", alone)

"""The C kernel, held to the general objective and torch's Adam."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from rankwise.attacks.ascent import Fgsm, Pgd
from rankwise.attacks.threat import Threat
from rankwise.data.splits import Split
from rankwise.metrics.risks import outcomes
from rankwise.models.classifier.algorithm import ClassifierTraining
from rankwise.models.classifier.kernel import KernelTraining, kernel_outcomes, library
from rankwise.nets import ConstrainedMlp
from rankwise.record.folder import RunFolder
from support import TINY_CLASSIFIER, assert_same_run, checkpoint, interrupting, overrides, result

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

FGSM = overrides("attack=fgsm", "attack.epsilon=0.5", "epochs=12", base=TINY_CLASSIFIER)
KERNEL = [*FGSM, "trainer.compile=true"]


@pytest.fixture
def calls(monkeypatch):
    found, train = [], KernelTraining.train_in_c
    monkeypatch.setattr(
        KernelTraining, "train_in_c", lambda *given: found.append(given[1]) or train(*given)
    )
    return found


def assert_close_runs(a, b):
    ours, theirs = checkpoint(a), checkpoint(b)
    torch.testing.assert_close(ours["weights"], theirs["weights"], rtol=1e-3, atol=1e-4)
    moments = [each["optimizers"][0]["state"] for each in (ours, theirs)]
    torch.testing.assert_close(*moments, rtol=1e-2, atol=1e-5)
    pd.testing.assert_frame_equal(*(pd.read_csv(run / "metrics.csv") for run in (a, b)), atol=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        [],
        ["model.spectral_norm=false", "attack.fraction=0.5", "batch_size=7"],
        ["model.norm=[2,0.5,1,3]", "attack.epsilon=0"],
    ],
)
def test_it_trains_as_the_general_path_does(train, calls, keys):
    general = train("general", *keys, base=FGSM)
    assert not calls
    assert_close_runs(train("kernel", *keys, base=KERNEL), general)
    assert max(map(len, calls)) > 1


def test_it_takes_a_users_table_with_three_classes(train, calls):
    x = np.random.default_rng(0).normal(size=(200, 4))
    pd.DataFrame(x).assign(label=x[:, :3].argmax(1)).to_csv("t.csv", index=False)
    keys = ["data=file", "data.path=t.csv", "data.n_test=20", "model.hidden=[16]"]
    assert_close_runs(train("kernel", *keys, base=KERNEL), train("general", *keys, base=FGSM))
    assert calls


@pytest.mark.parametrize(("hidden", "classes", "epsilon"), [([5, 10, 2], 2, 0.5), ([16], 3, 0.0)])
def test_it_measures_a_large_sample_as_the_general_path_does(hidden, classes, epsilon):
    torch.manual_seed(0)
    n, features = 50_007, 2 if classes == 2 else 4  # the last vector is not full
    net = ConstrainedMlp((features,), (classes,), hidden, norm=2.0)
    split, attack = (
        Split(3 * torch.randn(n, features), torch.randint(classes, (n,))),
        Fgsm(Threat(epsilon)),
    )
    for ours, under in zip(kernel_outcomes(net, split, attack), (None, attack), strict=True):
        theirs = outcomes(net.plain(), split, under, torch.Generator())
        # Rounding decides a sample only where two logits tie, or a gradient's sign is in doubt.
        differs = (ours.wrong != theirs.wrong) | ((ours.loss - theirs.loss).abs() > 1e-5)
        assert differs.sum() <= 2
    assert kernel_outcomes(net, split, Pgd(Threat(0.5), 2)) is None
    assert kernel_outcomes(net, split, Fgsm(Threat(0.5, clip=(0.0, 1.0)))) is None


def test_a_run_and_its_evaluation_agree_on_the_fresh_sample(cli, train):
    run = train("run", "evaluation.fresh_samples=50000", "evaluation.bracket_samples=0", base=FGSM)
    cli("evaluate", run)
    (again,) = RunFolder(run).read_evaluations()
    general = train(
        "general",
        "evaluation.fresh_samples=50000",
        "evaluation.bracket_samples=0",
        "trainer.compile=false",
        base=FGSM,
    )
    for name in ("fresh_loss", "adv_fresh_loss", "adv_fresh_gap"):
        assert again["metrics"][name] == result(run)["metrics"][name]
        assert again["metrics"][name] == pytest.approx(result(general)["metrics"][name], abs=5e-5)


def test_a_stack_equals_its_jobs_and_both_resume_exactly(train, sweep):
    alone = train("alone", "seed=1", base=KERNEL)
    with interrupting(ClassifierTraining):
        train("resumed", "seed=1", base=KERNEL, expect=130)
        sweep("sweep", "seed=0,1", base=KERNEL, expect=130)
    assert_same_run(train("resumed", "seed=1", base=KERNEL), alone)
    stacked = sweep("sweep", "seed=0,1,2", base=KERNEL) / "seed-1"
    assert result(stacked)["environment"]["stack_size"] == 3
    torch.testing.assert_close(
        *(checkpoint(r)["weights"] for r in (stacked, alone)), rtol=0, atol=0
    )
    assert (stacked / "metrics.csv").read_bytes() == (alone / "metrics.csv").read_bytes()


def test_a_job_that_diverges_fails_alone(sweep):
    folder = sweep("s", "model.lr=0.02,1e30", "model.spectral_norm=false", base=KERNEL, expect=1)
    statuses = sorted(result(file.parent)["status"] for file in folder.glob("*/result.json"))
    assert statuses == ["failed", "finished"]


@pytest.mark.parametrize(
    "key",
    [
        "model.dropout=0.1",
        "model.rank=1",
        "attack.norm=2",
        "optimizer=sgd",
        "model.activation=relu",
    ],
)
def test_what_it_lacks_takes_the_general_path(train, calls, key):
    train("run", key, "epochs=1", base=KERNEL)
    assert not calls


def test_without_a_compiler_the_general_path_remains(train, calls, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    library.compiled.cache_clear()
    assert result(train("run", "epochs=1", base=KERNEL))["status"] == "finished"
    library.compiled.cache_clear()
    assert not calls

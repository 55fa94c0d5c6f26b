"""What only a real GPU can show: CUDA graphs, fp16, cuDNN, NCCL, and when the host waits."""

import os
import socket

import pytest
import torch

import faces
import rankwise
from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.training.algorithm import Algorithm
from rankwise.training.gradients import CapturedPass
from support import (
    ROOT,
    TINY,
    TINY_CLASSIFIER,
    assert_same_run,
    checkpoint,
    interrupting,
    overrides,
    result,
    spawn,
    without,
    write_mnist,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("precision", ["auto", "32-true", "16-mixed"])
def test_a_gpu_run_follows_the_cpu_and_opens_on_it(train, precision):
    cpu = train("cpu", "steps=40")
    gpu = train("gpu", "steps=40", "trainer.accelerator=cuda", f"trainer.precision={precision}")
    ours, theirs = (result(run)["metrics"]["reconstruction_error"] for run in (gpu, cpu))
    assert ours == pytest.approx(theirs, rel=0.15)
    used = result(gpu)["environment"]["precision"]
    assert used.endswith("mixed") == (precision != "32-true")
    assert bool(checkpoint(gpu)["loss_scaler"]) == (used == "16-mixed")
    assert rankwise.load(gpu).sample(3).shape == (3, 3)


def test_the_published_convolutional_networks_train_on_a_gpu(train, tmp_path):
    write_mnist(tmp_path / "mnist")
    base = without("model.hidden", "data.n_validation", "data.n_test")
    images = ["data=mnist", f"data.root={tmp_path}", "size=paper", "figures=true"]
    run = train("run", *images, "trainer.accelerator=cuda", base=base)
    assert result(run)["metrics"]["reconstruction_error"] < 28
    assert (run / "figures/interpolations.png").exists()


@pytest.mark.parametrize("attack", ["fgsm", "pgd"])
def test_adversarial_training_on_a_gpu_follows_the_cpu(train, attack):
    options = [f"attack={attack}", "attack.fraction=0.5", "model.dropout=0.1", "figures=true"]
    cpu = train("cpu", *options, base=TINY_CLASSIFIER)
    gpu = train("gpu", *options, "trainer.accelerator=cuda", base=TINY_CLASSIFIER)
    ours, theirs = (result(run)["metrics"]["adv_train_loss"] for run in (gpu, cpu))
    assert ours == pytest.approx(theirs, rel=0.1)
    assert (gpu / "figures/decision_boundary.png").exists()


@pytest.mark.parametrize("compile", ["false", "true"])
def test_a_stack_on_a_gpu_follows_the_cpu(sweep, compile):
    grid = ["attack=fgsm", "seed=0,1", "trainer.precision=32-true"]
    cpu = sweep("cpu", *grid, base=TINY_CLASSIFIER)
    on_gpu = ["trainer.accelerator=cuda", f"hydra.launcher.compile={compile}"]
    gpu = sweep("gpu", *grid, *on_gpu, base=TINY_CLASSIFIER)
    ours, theirs = (checkpoint(folder / "seed-1")["weights"] for folder in (gpu, cpu))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0, check_device=False)


@pytest.mark.parametrize("model", ["lwgan", "iwgan", "wae", "wgan_gp"])
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_faces_train_and_resume_from_the_cpu_on_a_gpu(train, tmp_path, model, precision):
    root = faces.arrange(tmp_path / "data", faces.LAYOUTS[0])
    base = without("model.hidden", "data.n_train", "data.n_validation", "data.n_test")
    options = ["data=celeba", f"data.root={root}", f"model={model}", "model.latent_dim=8"]
    options += [f"trainer.precision={precision}"]
    with interrupting(Algorithm if model in ("wae", "wgan_gp") else Lwgan):
        train("gpu", *options, base=base, expect=130)
    gpu = train("gpu", *options, "trainer.accelerator=cuda", base=base)
    cpu = train("cpu", *options, base=base)
    assert result(gpu)["metrics"]["w1"] == pytest.approx(result(cpu)["metrics"]["w1"], rel=0.15)


@pytest.mark.parametrize("model", ["iwgan", "wae", "wgan_gp"])
def test_a_step_does_not_wait_for_the_gpu(train, monkeypatch, model):
    take_step = Algorithm.take_step

    def strict(module, step, engine):
        watched = step > 1 and not module.is_logged(step)
        torch.cuda.set_sync_debug_mode("error" if watched else "default")
        try:
            take_step(module, step, engine)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Algorithm, "take_step", strict)
    run = train("run", f"model={model}", "trainer.accelerator=cuda", "trainer.precision=32-true")
    assert result(run)["status"] == "finished"


def test_the_nested_model_and_the_cnn_follow_the_cpu(train, tmp_path):
    write_mnist(tmp_path / "mnist")
    cnn = ["data=mnist", f"data.root={tmp_path}", "model=all_conv", "model.width=4", "epochs=2"]
    for name, options, base, metric in [
        ("nested", ["model=lwgan_nested"], without(), "reconstruction_error"),
        ("cnn", cnn, ["logger=none"], "distance_from_init"),
    ]:
        ours, theirs = (
            result(train(name + device, *options, f"trainer.accelerator={device}", base=base))
            for device in ("cuda", "cpu")
        )
        assert ours["metrics"][metric] == pytest.approx(theirs["metrics"][metric], rel=0.2)


REPEATABLE = ["trainer.accelerator=cuda", "trainer.deterministic=true"]
NORMALISED_IMAGES = [
    *without("model.hidden", "data.n_validation", "data.n_test"),
    *("data=mnist", "data.root=.", "model.width=4", "model.latent_dim=4"),
    "model.generator.batch_norm=true",
]


@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
@pytest.mark.parametrize(
    "options",
    [
        [*TINY, "model.project_after=0.5", "model.inner_steps=2"],
        [*TINY, "model=wae", "trainer.gradient_clip_val=0.1", "callbacks=best"],
        [*TINY, "model=wgan_gp", "model.clip=0.05"],
        NORMALISED_IMAGES,
    ],
)
def test_replaying_graphs_is_the_eager_training(train, monkeypatch, tmp_path, options, precision):
    write_mnist(tmp_path / "mnist")
    replayed, replay = [], CapturedPass.replay
    monkeypatch.setattr(CapturedPass, "replay", lambda *a: replayed.append(a[0]) or replay(*a))
    keys = [*REPEATABLE, f"trainer.precision={precision}"]
    eager = train("eager", *keys, "trainer.compile=false", base=options)
    assert not replayed
    monkeypatch.setattr("rankwise.training.gradients.compiled", lambda objective, *_: objective)
    graphs = train("graphs", *keys, "trainer.compile=true", base=options)
    assert len(replayed) > 2 * len(set(replayed))
    assert_same_run(graphs, eager)


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
def test_a_gpu_run_resumes_exactly(train, tmp_path, precision):
    write_mnist(tmp_path / "mnist")
    keys = [*REPEATABLE, f"trainer.precision={precision}"]
    with interrupting(Lwgan):
        train("resumed", *keys, base=NORMALISED_IMAGES, expect=130)
    resumed = train("resumed", *keys, base=NORMALISED_IMAGES)
    assert_same_run(resumed, train("whole", *keys, base=NORMALISED_IMAGES))


@pytest.mark.parametrize("model", ["small_cnn", "all_conv"])
def test_a_classifier_repeats_on_a_gpu(train, tmp_path, model):
    write_mnist(tmp_path / "mnist")
    base = ["data=mnist", "data.root=.", f"model={model}", "attack=fgsm", "epochs=1", "logger=none"]
    base += ["evaluation.effort=1e-4", *REPEATABLE]
    assert_same_run(train("first", base=base), train("second", base=base))


@pytest.mark.parametrize("model", ["lwgan", "wgan_gp"])
def test_compiled_losses_train_like_eager_ones(cli, train, tmp_path, model):
    write_mnist(tmp_path / "mnist")
    keys = [f"model={model}", "trainer.accelerator=cuda", "trainer.precision=32-true", "steps=4"]
    command = overrides(*keys, "trainer.compile=true", "out=compiled", base=NORMALISED_IMAGES)
    assert "without torch.compile" not in cli("train", *command).err
    eager = train("eager", *keys, "trainer.compile=false", base=NORMALISED_IMAGES)
    ours, theirs = (checkpoint(run)["history"]["rows"][0] for run in ("compiled", eager))
    assert ours == pytest.approx(theirs, rel=0.02, abs=0.01)


def test_two_nodes_under_nccl_end_with_equal_weights(tmp_path):
    """NCCL refuses two ranks on one card, unless it takes them for two hosts."""
    own = ["model.net._target_=users_parts.normalised", "attack=fgsm", "trainer.num_nodes=2"]
    own += ["scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau", "scheduler.patience=0"]
    keys = overrides(*own, "trainer.accelerator=cuda", f"out={tmp_path}/run", base=TINY_CLASSIFIER)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1])}
    meeting |= {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    nodes = [
        spawn(
            "train",
            *keys,
            cwd=ROOT / "tests",
            env=os.environ | meeting | {"NODE_RANK": rank, "NCCL_HOSTID": f"node-{rank}"},
        )
        for rank in "01"
    ]
    try:
        errors = [node.communicate(timeout=150)[1] for node in nodes]
    finally:
        for node in nodes:
            node.kill()
    assert [node.returncode for node in nodes] == [0, 0], errors
    first, second = result(tmp_path / "run")["environment"]["rank_weights_sha256"]
    assert first == second

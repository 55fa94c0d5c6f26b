"""The choice of precision, and the tests that need a GPU."""

import pytest
import torch

import faces
import rankwise
from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.training.algorithm import Algorithm
from rankwise.training.devices import choose_precision
from support import TINY_CLASSIFIER, checkpoint, interrupting, result, without, write_mnist

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_mixed_precision_is_the_default_on_cuda_alone(monkeypatch, native, expected):
    cards = [(7, 5), (8, 0)] if native else [(8, 0), (7, 5)]
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: cards[device.index])
    assert choose_precision("auto", torch.device("cuda", 1)) == expected
    assert choose_precision("auto", torch.device("cuda", 0)) != expected
    assert choose_precision("32", torch.device("cuda")) == "32-true"
    assert choose_precision("auto", torch.device("cpu")) == "32-true"


@needs_gpu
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


@needs_gpu
def test_the_published_convolutional_networks_train_on_a_gpu(train, tmp_path):
    write_mnist(tmp_path / "mnist")
    base = without("model.hidden", "data.n_validation", "data.n_test")
    images = ["data=mnist", f"data.root={tmp_path}", "size=paper", "figures=true"]
    run = train("run", *images, "trainer.accelerator=cuda", base=base)
    assert result(run)["metrics"]["reconstruction_error"] < 28
    assert (run / "figures/interpolations.png").exists()


@needs_gpu
@pytest.mark.parametrize("attack", ["fgsm", "pgd"])
def test_adversarial_training_on_a_gpu_follows_the_cpu(train, attack):
    options = [f"attack={attack}", "attack.fraction=0.5", "model.dropout=0.1", "figures=true"]
    cpu = train("cpu", *options, base=TINY_CLASSIFIER)
    gpu = train("gpu", *options, "trainer.accelerator=cuda", base=TINY_CLASSIFIER)
    ours, theirs = (result(run)["metrics"]["adv_train_loss"] for run in (gpu, cpu))
    assert ours == pytest.approx(theirs, rel=0.1)
    assert (gpu / "figures/decision_boundary.png").exists()


@needs_gpu
@pytest.mark.parametrize("compile", ["false", "true"])
def test_a_stack_on_a_gpu_follows_the_cpu(sweep, compile):
    grid = ["attack=fgsm", "seed=0,1", "trainer.precision=32-true"]
    cpu = sweep("cpu", *grid, base=TINY_CLASSIFIER)
    on_gpu = ["trainer.accelerator=cuda", f"hydra.launcher.compile={compile}"]
    gpu = sweep("gpu", *grid, *on_gpu, base=TINY_CLASSIFIER)
    ours, theirs = (checkpoint(folder / "seed-1")["weights"] for folder in (gpu, cpu))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0, check_device=False)


@needs_gpu
@pytest.mark.parametrize("model", ["lwgan", "iwgan", "wae", "wgan_gp"])
@pytest.mark.parametrize("precision", ["32-true", "16-mixed", "bf16-mixed"])
def test_faces_train_and_resume_from_the_cpu_on_a_gpu(train, tmp_path, model, precision):
    root = faces.arrange(tmp_path / "data", faces.LAYOUTS[0])
    base = without("model.hidden", "data.n_train", "data.n_validation", "data.n_test")
    options = ["data=celeba", f"data.root={root}", f"model={model}", "model.latent_dim=8"]
    options += [f"trainer.precision={precision}"]
    with interrupting(Algorithm if model in ("wae", "wgan_gp") else Lwgan):
        train("gpu", *options, base=base, expect=130)
    gpu = train("gpu", *options, "trainer.accelerator=cuda", "trainer.compile=true", base=base)
    cpu = train("cpu", *options, base=base)
    assert result(gpu)["metrics"]["w1"] == pytest.approx(result(cpu)["metrics"]["w1"], rel=0.15)


@needs_gpu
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


@needs_gpu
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

"""GPUs and memory limits, against stand-ins."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import rankwise
from rankwise.config.application import compose_settings
from rankwise.errors import InputError
from rankwise.models.classifier.settings import Settings
from rankwise.models.parts import by_names
from rankwise.models.penalties import build_penalties
from rankwise.nets import AllConv
from rankwise.settings.run import RunSettings
from rankwise.settings.trainer import DeviceSettings
from rankwise.sweep import local
from rankwise.training import devices
from rankwise.training.algorithm import Algorithm
from support import overrides, result


@pytest.fixture
def cards(monkeypatch):
    """Makes torch count some GPUs, and gives the list of those that a kernel is tried on."""
    tried, ones = [], torch.ones

    def install(working, driver=True):
        def kernel(*size, device=None, **options):
            if device is None or torch.device(device).type != "cuda":
                return ones(*size, device=device, **options)
            tried.append(device.index)
            if not working[device.index]:
                raise RuntimeError("CUDA error: no kernel image is available\nfor this device")
            return ones(*size)

        monkeypatch.setattr(torch, "ones", kernel)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: driver)
        monkeypatch.setattr(torch.cuda, "get_rng_state_all", list)  # Lightning's; no kernel runs
        return tried

    devices.gpu_problem.cache_clear()
    devices._warn_once.cache_clear()
    yield install
    devices.gpu_problem.cache_clear()


@pytest.mark.parametrize(("driver", "cause"), [(False, "older driver"), (True, "no kernel image")])
def test_a_gpu_that_cannot_be_used_costs_one_warning(cards, cli, tmp_path, driver, cause):
    cards([False], driver)
    err = cli("train", *overrides("trainer.accelerator=auto", "out=run")).err
    assert err.count("Running on the CPU") == err.count(cause) == 1
    environment = result(tmp_path / "run")["environment"]
    assert (environment["device"], environment["precision"]) == ("cpu", "32-true")
    assert cause in cli("train", *overrides("trainer.accelerator=cuda"), expect=2).err


@pytest.mark.parametrize(("accelerator", "tries"), [("auto", [0]), ("cpu", [])])
def test_the_estimator_fits_beside_a_gpu_that_cannot_be_used(cards, accelerator, tries):
    tried, x = cards([False]), np.random.default_rng(0).normal(size=(200, 3))
    estimator = rankwise.LWGAN(steps=4, settings={"trainer.accelerator": accelerator})
    assert len(estimator.fit_transform(x)) == 200
    assert tried == tries


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16-mixed"), (False, "16-mixed")])
def test_mixed_precision_is_the_default_on_cuda_alone(monkeypatch, native, expected):
    cards = [(7, 5), (8, 0)] if native else [(8, 0), (7, 5)]
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: cards[device.index])
    assert devices.choose_precision("auto", torch.device("cuda", 1)) == expected
    assert devices.choose_precision("auto", torch.device("cuda", 0)) != expected
    assert devices.choose_precision("32", torch.device("cuda")) == "32-true"
    assert devices.choose_precision("auto", torch.device("cpu")) == "32-true"


def test_each_rank_tries_only_its_own_gpu(cards, monkeypatch):
    tried = cards([True] * 4)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert devices.choose_device(DeviceSettings(devices=[2, 3])) == torch.device("cuda", 2)
    assert tried == [3]


def test_a_sweep_spreads_over_the_gpus_that_work_without_nvidia_smi(cards, cli, monkeypatch):
    placed = []

    def run_in_workers(tasks, workers):
        placed.extend(
            tasks[k]._with_resources(tasks[k].jobs[0], k).trainer.devices for k in range(workers)
        )
        raise InputError("The plan is all that is wanted.")

    cards([True, False, True])
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(local, "version", lambda _: "2.13.0")
    monkeypatch.setattr(local, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor())
    monkeypatch.setattr(local, "run_in_workers", run_in_workers)
    cli("train", "-m", *overrides("trainer.accelerator=auto", "batch_size=8,16,32"), expect=2)
    assert placed == [[0], [2]]


@pytest.mark.parametrize(("gigabytes", "workers"), [(1, 1), (4, 2), (500, 64)])
def test_a_sweep_starts_the_workers_that_fit_its_memory_limit(monkeypatch, gigabytes, workers):
    monkeypatch.setattr(local, "usable_cores", lambda: 64)
    monkeypatch.setattr("rankwise.workers.memory_limit", lambda: gigabytes * 2**30)
    assert local._cpu_workers([SimpleNamespace(threads=None)]) == workers


@pytest.mark.parametrize(("allowed", "threads"), [(1, 1), (64, 8)])
def test_a_sweeps_job_takes_no_more_threads_than_torch_is_allowed(monkeypatch, allowed, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: allowed)
    job = compose_settings(overrides("threads=null"))
    assert local.Task([job], None, 8, [])._with_resources(job, 0).threads == threads


def pull(x, target):
    return (x - target).square().mean()


class Plain:
    def __init__(self):
        self.target, self.features = torch.zeros(3), nn.Linear(3, 3).requires_grad_(False)

    def __call__(self, x):
        return pull(self.features(x), self.target)


class Module(nn.Module):
    def __init__(self):
        super().__init__()
        self.target = torch.zeros(3)
        self.register_buffer("shift", torch.ones(3))

    def forward(self, x):
        return pull(x + self.shift, self.target)


@pytest.mark.parametrize(
    ("name", "keys"),
    [("Plain", {}), ("Module", {}), ("pull", {"target": {"_target_": "torch.ones", "size": [3]}})],
)
def test_the_tensors_of_a_penalty_or_a_loss_move_with_the_run(name, keys):
    spec, meta = {"_target_": f"{__name__}.{name}", **keys}, torch.device("meta")
    config = RunSettings(model=Settings(penalties={"own": spec | {"weight": 1}}))
    x = torch.zeros(2, 3)
    algorithm = SimpleNamespace(penalties=build_penalties(config, nn.Identity(), {"x": x}))
    Algorithm.start(algorithm, meta)
    (penalty,) = algorithm.penalties.functions
    assert penalty(x=x.to(meta)).device == meta
    loss = by_names("loss", spec, config, ["x"])
    with pytest.raises(RuntimeError, match="device"):
        loss(x=x.to(meta))
    assert loss.to(meta)(x=x.to(meta)).device == meta


def test_dropout_masks_are_drawn_where_the_batch_is(monkeypatch):
    net, x, generator = AllConv((1, 8, 8), (2,), width=2), torch.zeros(5, 1, 8, 8), torch.Generator
    masks = net.draw_masks(x, generator().manual_seed(1))
    draws = torch.rand(masks.shape, generator=generator().manual_seed(1))
    assert masks.equal((draws >= 0.1).float() / 0.9)

    made, drawn, rand = [], [], torch.rand
    monkeypatch.setattr(torch, "Generator", lambda device: made.append(device) or generator())

    def recorded(*size, generator, device):
        drawn.append((device.type, generator.initial_seed()))
        return rand(*size, device=device)

    monkeypatch.setattr(torch, "rand", recorded)
    for seed in (1, 1, 2):
        assert net.draw_masks(x.to("meta"), generator().manual_seed(seed)).shape == masks.shape
    assert {device.type for device in made} == {kind for kind, _ in drawn} == {"meta"}
    assert drawn[0] == drawn[1] != drawn[2]

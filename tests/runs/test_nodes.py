"""One run on two "nodes" of this machine."""

import os
import signal
import socket

import psutil
import pytest

from support import assert_same_run, overrides, result, spawn, wait_for_step


def meeting(rank, port):
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "NODE_RANK": str(rank)}


@pytest.mark.slow
def test_two_nodes_train_as_two_devices_do(cli, train, tmp_path, monkeypatch):
    options = ["callbacks=early_stopping", "trainer.accumulate_grad_batches=2"]
    command = ["train", *overrides(*options, "trainer.num_nodes=2", f"out={tmp_path / 'nodes'}")]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    other = spawn(*command, env=os.environ | meeting(1, port))
    try:
        with monkeypatch.context() as patch:
            for name, value in meeting(0, port).items():
                patch.setenv(name, value)
            cli(*command)
        out, err = other.communicate(timeout=120)
    finally:
        other.kill()
    assert (other.returncode, out) == (0, ""), err
    assert "step" not in err
    first, second = result(tmp_path / "nodes")["environment"]["rank_weights_sha256"]
    assert first == second
    assert_same_run(tmp_path / "nodes", train("devices", *options, "trainer.devices=2"))


@pytest.mark.slow
def test_other_ranks_ignore_a_schedulers_warning(tmp_path):
    options = overrides("steps=100000", "checkpoint_seconds=0", "trainer.devices=2")
    process = spawn("train", *options, f"out={tmp_path}")
    try:
        wait_for_step(process, tmp_path, 1)
        children = psutil.Process(process.pid).children()
        (rank,) = [child for child in children if "--multiprocessing-fork" in child.cmdline()]
        rank.send_signal(signal.SIGUSR1)
        rank.send_signal(signal.SIGUSR2)
        wait_for_step(process, tmp_path, result(tmp_path)["step"] + 10)
        assert rank.status() != psutil.STATUS_ZOMBIE
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("variables", "extra", "words"),
    [
        ({"MASTER_ADDR": "127.0.0.1"}, [], "needs MASTER_PORT, NODE_RANK"),
        (meeting(2, 1), [], "NODE_RANK=2 must be from 0 to 1"),
        ({}, ["trainer.devices=3", "batch_size=9"], "shared by 6"),
        ({}, ["-m"], "submitit_slurm"),
    ],
)
def test_nodes_that_cannot_meet_are_refused(cli, monkeypatch, tmp_path, variables, extra, words):
    for name in (*meeting(0, 0), "SLURM_STEP_NUM_TASKS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    command = overrides("trainer.num_nodes=2", "out=run", *extra)
    assert words in cli("train", *command, expect=2).err
    assert not (tmp_path / "run").exists()

"""One run on two "nodes" of this machine."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import psutil
import pytest

from rankwise.errors import InputError, RunFailed
from rankwise.runs import nodes
from rankwise.runs.cluster import Placement, find_placement
from rankwise.runs.following import follow_as_node
from rankwise.settings.trainer import TrainerSettings
from support import assert_same_run, overrides, result, spawn, wait_for_step


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def torchrun(processes):
    variables = {"TORCHELASTIC_RUN_ID": "none", "RANK": processes - 1, "WORLD_SIZE": processes}
    return {name: str(value) for name, value in variables.items()} | meeting(0, 1)


def meeting(rank, port):
    return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "NODE_RANK": str(rank)}


@pytest.mark.slow
def test_two_nodes_train_as_two_devices_do(cli, train, tmp_path, monkeypatch):
    options = ["callbacks=early_stopping", "trainer.accumulate_grad_batches=2"]
    command = ["train", *overrides(*options, "trainer.num_nodes=2", f"out={tmp_path / 'nodes'}")]
    port = free_port()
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
@pytest.mark.parametrize("processes", [1, 2])
def test_torchrun_trains_as_two_devices_do(train, tmp_path, processes):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    options = overrides("trainer.devices=2", f"out={tmp_path / 'launched'}")
    command = [*launcher, "-m", "rankwise", "train", *options]
    assert subprocess.check_output(command, text=True, timeout=600).count("Run: ") == 1
    assert_same_run(tmp_path / "launched", train("devices", "trainer.devices=2"))


@pytest.mark.parametrize(("tasks", "ranks"), [(2, range(2, 4)), (4, range(1, 2))])
def test_srun_starts_a_task_for_each_node_or_each_device(monkeypatch, tasks, ranks):
    variables = {"SLURM_STEP_NUM_TASKS": str(tasks), "SLURM_NTASKS": str(tasks)}
    variables |= {"SLURM_PROCID": "1", "SLURM_JOB_ID": "70123", "SLURM_STEP_NODELIST": "n[5-6]"}
    monkeypatch.setattr(os, "environ", variables | {"SLURM_NODELIST": "n[4-6]"})
    placement = find_placement(TrainerSettings(devices=2, num_nodes=2))
    assert placement == Placement("n5", 15123, 1, tasks, ranks)


@dataclass
class Settings:
    """As much of a run's settings as a meeting reads."""

    lr: float = 0.1
    out: str = "run"
    trainer: TrainerSettings = field(default_factory=lambda: TrainerSettings(num_nodes=2))


def meet(followers, lead=lambda meeting: None):
    """The errors of a leader, and of followers with these indices and settings."""
    port, count = free_port(), len(followers) + 1

    def at(index):
        return Placement("127.0.0.1", port, index, count, range(index, index + 1))

    def leader():
        with nodes.leading(Settings(), at(0)) as meeting:
            lead(meeting)

    with ThreadPoolExecutor(count) as pool:
        copies = [pool.submit(leader)]
        copies += [pool.submit(follow_as_node, each, at(index)) for index, each in followers]
    return [each.exception() for each in copies]


def test_followers_leave_when_there_is_nothing_to_train():
    assert meet([(1, Settings(out="another default"))]) == [None, None]


@pytest.mark.parametrize(
    ("followers", "words"),
    [
        ([(1, Settings(lr=0.2))], "lr: 0.1 → 0.2"),
        ([(1, Settings(trainer=TrainerSettings(num_nodes=2, devices=2)))], "2 × 1 → 2 × 2"),
        ([(1, Settings()), (1, Settings())], "Two nodes have NODE_RANK=1"),
    ],
)
def test_every_node_hears_why_they_do_not_agree(followers, words):
    leader, *others = meet(followers)
    assert isinstance(leader, InputError)
    assert all(isinstance(error, RunFailed) for error in others)
    assert all(words in str(error) for error in (leader, *others))


def test_the_leader_hears_that_a_node_cannot_see_the_folder(tmp_path):
    errors = meet([(1, Settings())], lambda meeting: meeting.start_followers(str(tmp_path)))
    assert all("a file system that all nodes share" in str(error) for error in errors)


def test_the_leader_gives_up_on_a_node_that_never_comes(monkeypatch):
    monkeypatch.setattr(nodes, "MEETING_SECONDS", 1.0)
    monkeypatch.setattr(nodes, "LEAVING_SECONDS", 0.0)
    placement = Placement("127.0.0.1", free_port(), 0, 2, range(1))
    with pytest.raises(RunFailed, match="did not answer"), nodes.leading(Settings(), placement):
        pass


def test_a_follower_gives_up_on_a_leader_that_never_comes(monkeypatch):
    monkeypatch.setattr(nodes, "MEETING_SECONDS", 0.3)
    with pytest.raises(RunFailed, match="Check MASTER_ADDR"):
        follow_as_node(Settings(), Placement("127.0.0.1", free_port(), 1, 2, range(1, 2)))


@pytest.mark.slow
def test_stopping_the_leader_stops_the_other_node_and_says_why(tmp_path):
    options = overrides("steps=100000", "checkpoint_seconds=0", "trainer.num_nodes=2")
    port, command = free_port(), ["train", *options, f"out={tmp_path}"]
    leader, other = (spawn(*command, env=os.environ | meeting(rank, port)) for rank in (0, 1))
    try:
        wait_for_step(leader, tmp_path, 1)
        leader.terminate()
        said = [each.communicate(timeout=120)[1] for each in (leader, other)]
    finally:
        leader.kill()
        other.kill()
    assert (leader.returncode, other.returncode) == (143, 1)
    assert said[1] == "Failed: Node 0 has stopped: interrupted by SIGTERM\n"
    assert result(tmp_path)["status"] == "interrupted"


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
        (torchrun(3), [], "--nproc-per-node"),
        (torchrun(2), ["-m"], "torchrun starts one run"),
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

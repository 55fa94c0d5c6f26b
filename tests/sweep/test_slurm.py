"""Sweeps under a scheduler: its time limit, and a real Slurm cluster of one node."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from submitit.core.utils import UncompletedJobError

from rankwise.record.folder import RunFolder
from rankwise.runs.job import Job
from support import assert_same_run, checkpoint, overrides, result, spawn, wait_until

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
KillWait=5
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000
PartitionName=test Nodes=ALL Default=YES State=UP
"""

# While the file `slow` exists, a run is long without using a core.
PENALTY = """
import os, time

def nap(codes):
    time.sleep(os.path.exists("slow"))
    return codes.square().mean()
"""


@pytest.mark.parametrize("moment", [(Job, "log_rows"), (RunFolder, "write_preview")])
def test_a_time_limit_interrupts_a_job_and_the_sweep_says_how_to_go_on(
    cli, train, tmp_path, monkeypatch, moment
):
    def out_of_timeouts(*_):
        raise UncompletedJobError("Job not requeued because: timed-out too many times.")

    command = ["train", "-m", *overrides("hydra/launcher=basic", "out=sweep")]
    original, before = getattr(*moment), signal.signal(signal.SIGUSR2, out_of_timeouts)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(*moment, lambda *a: signal.raise_signal(signal.SIGUSR2) or original(*a))
            said = cli(*command, expect=1).err
    finally:
        signal.signal(signal.SIGUSR2, before)
    run = tmp_path / "sweep/run"
    assert (result(run)["status"], result(run).get("error")) == ("interrupted", None)
    assert all(word in said for word in (f"out={run.parent}", "timeout_min", "max_num_timeout"))
    assert "failed" not in said
    cli(*command)
    assert_same_run(run, train("alone"))


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


@pytest.fixture(scope="module")
def slurm():
    """A cluster of this machine alone, with its own ports, key and state."""
    if not all(map(shutil.which, ("slurmctld", "slurmd", "munged", "sbatch"))):
        pytest.skip("needs Slurm: apt install slurmctld slurmd slurm-client munge")
    if os.geteuid():
        pytest.skip("slurmd starts jobs only as root")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        home.chmod(0o755)  # munged insists
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            ports = [each.getsockname()[1] for each in (a, b)]
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        (home / "slurm.conf").write_text(
            CONFIG.format(host=host, ports=ports, user=user, home=home)
        )
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            return daemon

        files = {
            "socket": "munge.socket",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        munge = start("munged", "-F", *(f"--{key}={home / name}" for key, name in files.items()))
        wait_until(munge, (home / "munge.socket").exists)
        start("slurmctld", "-D")
        wait_until(start("slurmd", "-D"), lambda: output("sinfo", "-h", "-o%t") == "idle")
        yield
        output("scancel", "--partition=test")
        wait_until(None, lambda: not output("squeue", "-h"))


@pytest.mark.slow
def test_a_sweep_outlives_slurms_time_limit(slurm, train, tmp_path):
    (tmp_path / "napping.py").write_text(PENALTY)
    nap = ["model.penalties.nap._target_=napping.nap", "model.penalties.nap.weight=0.1"]
    options = overrides("steps=200", "checkpoint_seconds=1000", *nap)
    limits = {"timeout_min": 2, "signal_delay_s": 60, "max_num_timeout": 1}
    launcher = [f"hydra.launcher.{key}={value}" for key, value in limits.items()]
    command = ["-m", *options, "seed=0,1", "hydra/launcher=submitit_slurm", *launcher, "out=sweep"]
    runs = [tmp_path / f"sweep/seed-{seed}" for seed in (0, 1)]

    def submit():
        process = spawn("train", *command, cwd=tmp_path)
        try:
            _, said = process.communicate(timeout=600)
        finally:
            process.kill()
        return process.returncode, said

    (tmp_path / "slow").touch()
    status, said = submit()
    assert status == 1, said
    assert "2 of 2 jobs did not finish" in said
    assert "timed-out too many times" in said
    assert output("scontrol", "show", "jobs").count("Restarts=1") == 2
    for run in runs:
        assert result(run)["status"] == "interrupted"
        assert 0 < checkpoint(run)["step"] < 200

    (tmp_path / "slow").unlink()
    status, said = submit()
    assert status == 0, said
    for seed, run in enumerate(runs):
        assert_same_run(run, train(f"alone-{seed}", f"seed={seed}", base=options))


@pytest.mark.slow
def test_under_srun_the_nodes_meet_through_slurms_variables(slurm, tmp_path):
    command = [sys.executable, "-m", "rankwise", "train", *overrides("trainer.num_nodes=2")]
    said = subprocess.check_output(
        ["srun", "--ntasks=2", *command], cwd=tmp_path, text=True, timeout=600
    )
    (run,) = (file.parent for file in tmp_path.rglob("result.json"))
    first, second = result(run)["environment"]["rank_weights_sha256"]
    assert first == second
    assert said.count("Run: ") == 1

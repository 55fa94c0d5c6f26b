"""W&B through its real client, read back from its own files."""

import csv
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import psutil
import pytest
import wandb

from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.runs import tracking, wandb_helper
from support import interrupting, overrides, result, spawn, wandb_files, without
from wandb_server import logged_in, stand_in


def assert_history_is_whole(run):
    with (run / "metrics.csv").open() as file:
        ours = [(int(row["step"]), float(row["loss"])) for row in csv.DictReader(file)]
    theirs = wandb_files("history", run, "--keys", "loss")["rows"]
    assert [(row["_step"], row["loss"]) for row in theirs] == ours
    assert [step for step, _ in ours] == [4, 8, 12]


def first_record(run):
    """The record that opens a run in W&B's log, which alone holds its group."""
    (log,) = run.glob("wandb/offline-run-*/*.wandb")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(log)]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return next(record["run"] for record in map(json.loads, lines) if "run" in record)


def test_a_sweep_gives_each_job_its_own_wandb_run_and_adds_a_summary(cli, serve, tmp_path):
    sweep = overrides("model.lambda3=0,0.001,0.01,0.1", "logger=wandb", "logger.tags=[a]")
    outcome = cli("train", "-m", *sweep, "hydra.launcher.workers=1", "out=sweep")
    assert outcome.err.count(f"rankwise sync {tmp_path}/sweep") == 1
    ids = set()
    for value in (0, 0.001, 0.01, 0.1):
        run = tmp_path / f"sweep/lambda3-{value}"
        logged, stored = wandb_files("summary", run), result(run)
        ids.add(logged["run_id"])
        assert (logged["state"], logged["name"], logged["tags"]) == ("finished", run.name, ["a"])
        assert logged["config"]["model"]["lambda3"] == value
        assert {name: logged["summary"][name] for name in stored["metrics"]} == stored["metrics"]
        assert_history_is_whole(run)
        assert first_record(run)["run_group"] == "sweep"
    assert len(ids) == 4

    cli("train", "-m", *sweep, "out=sweep")  # a repeat replaces the summary run
    (entry,) = wandb_files("runs", tmp_path / "sweep")["runs"]
    record, summary = first_record(tmp_path / "sweep"), wandb_files("summary", tmp_path / "sweep")
    assert entry["run_id"] not in ids
    assert (record["display_name"], record["run_group"]) == ("summary", "sweep")
    (files,) = tmp_path.glob("sweep/wandb/offline-run-*/files")
    table, plot = (
        json.loads((files / summary["summary"][f"sweep/{key}"]["path"]).read_text())
        for key in ("summary_over_seeds", "reconstruction_error_against_lambda3")
    )
    errors = [
        result(tmp_path / f"sweep/lambda3-{row[0]:g}")["metrics"]["reconstruction_error"]
        for row in table["data"]
    ]
    assert [row[table["columns"].index("Reconstruction error")] for row in table["data"]] == errors
    assert plot["data"][0]["y"] == errors

    (log,) = tmp_path.glob("sweep/wandb/offline-run-*/*.wandb")
    assert os.environ["WANDB_DATA_DIR"].encode() not in log.read_bytes()
    shutil.move(tmp_path / "sweep", tmp_path / "moved")
    bodies = []
    uploading = spawn("sync", "moved", cwd=tmp_path, env=logged_in(serve(stand_in(200, bodies))))
    output = uploading.communicate(timeout=240)
    assert uploading.returncode == 0, output
    for run_id in (*ids, entry["run_id"]):
        assert any(b"upsertBucket" in body and run_id.encode() in body for body in bodies)
    assert any(b"summary_over_seeds" in body and b"RunFiles" in body for body in bodies)
    assert "no offline W&B runs" in cli("sync", "nowhere", expect=2).err


def test_a_resumed_run_is_one_wandb_run_with_its_whole_history_and_figures(train):
    with interrupting(Lwgan):
        train("run", "logger=wandb", expect=130)
    run = train("run", "logger=wandb", "figures=true")
    assert [entry["run_id"] for entry in wandb_files("runs", run)["runs"]] == [result(run)["id"]]
    assert_history_is_whole(run)
    assert len(list(run.glob("wandb/offline-run-*/files/media/images/figures/*.png"))) == 3


@pytest.mark.parametrize(
    ("owner", "method"), [(wandb, "init"), (wandb.Run, "log"), (wandb.Run, "finish")]
)
def test_a_wandb_failure_does_not_cost_the_run(cli, monkeypatch, tmp_path, owner, method):
    working = getattr(owner, method)

    def broken(*arguments, **options):
        if method == "finish":
            working(*arguments, **options)
        raise RuntimeError("out of order")

    monkeypatch.setattr(owner, method, broken)
    outcome = cli("train", *overrides("logger=wandb", "out=run"))
    assert outcome.err.count("out of order") == 1
    assert result(tmp_path / "run")["status"] == "finished"


def test_asking_for_online_without_a_login_does_not_prompt(cli):
    outcome = cli("train", *overrides("logger=wandb", "logger.mode=online"))
    assert "not logged in" in outcome.err
    assert "rankwise sync" in outcome.err


def train_logged_in(tmp_path, url):
    process = spawn(
        "train", *overrides("logger=wandb", "out=run"), cwd=tmp_path, env=logged_in(url)
    )
    try:
        _, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return err


def test_a_user_who_is_logged_in_goes_online(serve, tmp_path):
    bodies = []
    url = serve(stand_in(200, bodies))
    assert f"W&B: {url}/team/rankwise/runs/" in train_logged_in(tmp_path, url)
    assert any(b"wandb-history.jsonl" in body and b"duality_gap" in body for body in bodies)
    assert not list(tmp_path.glob(f"run/wandb/*/{tracking.UNSENT}"))


@pytest.mark.slow
def test_a_server_that_refuses_sends_the_run_offline(serve, tmp_path):
    err = train_logged_in(tmp_path, serve(stand_in(401, [])))
    assert "could not connect" in err
    assert "rankwise sync" in err
    assert_history_is_whole(tmp_path / "run")


def test_a_helper_that_never_ends_does_not_hold_up_the_run(cli, monkeypatch, tmp_path):
    opening, frozen = tracking.Tracker._open, []

    def refused(tracker, mode):
        if mode == "offline":
            return opening(tracker, mode)
        wandb.setup()
        frozen.extend(each for each in psutil.Process().children() if each.name() == "wandb-core")
        for helper in frozen:
            helper.suspend()
        raise RuntimeError("401")

    monkeypatch.setattr(wandb, "login", lambda **_: True)
    monkeypatch.setattr(tracking.Tracker, "_open", refused)
    monkeypatch.setattr(tracking.Tracker, "unreachable", False)
    monkeypatch.setattr(wandb_helper, "TEARDOWN_SECONDS", 1)
    outcome = cli("train", *overrides("logger=wandb", "logger.mode=auto", "out=run"))
    assert frozen
    assert not any(helper.is_running() for helper in frozen)
    assert "could not connect" in outcome.err
    assert_history_is_whole(tmp_path / "run")


def sync(tmp_path, url, *options):
    process = spawn("sync", "run", *options, cwd=tmp_path, env=logged_in(url))
    _, err = process.communicate(timeout=240)
    return process.returncode, err


def test_a_refused_upload_fails_and_can_be_repeated(train, serve, tmp_path):
    train("run", "logger=wandb")
    refusing = serve(stand_in(403, []))
    status, err = sync(tmp_path, refusing)
    assert status == 1
    assert "1 of 1 W&B runs were not uploaded" in err
    assert sync(tmp_path, refusing, "--dry-run")[0] == 0
    assert sync(tmp_path, serve(stand_in(200, [])))[0] == 0


@pytest.mark.slow
def test_an_online_run_that_times_out_says_so_and_is_synced(cli, serve, monkeypatch, tmp_path):
    class Stalling(stand_in(200, [])):
        def do_POST(self):
            self.send_error(503) if self.path.endswith("file_stream") else super().do_POST()

    wandb.teardown()
    with monkeypatch.context() as patch:
        for name in ("WANDB_BASE_URL", "WANDB_API_KEY"):
            patch.setenv(name, logged_in(serve(Stalling))[name])
        patch.setattr(tracking, "UPLOAD_SECONDS", 0.5)
        patch.setattr(tracking.Tracker, "unreachable", False)
        try:
            err = cli("train", *overrides("logger=wandb", "out=run")).err
        finally:
            wandb.teardown()
    assert f"lacks the end of this run. To upload: rankwise sync {tmp_path}/run" in err
    assert result(tmp_path / "run")["status"] == "finished"
    bodies = []
    status, err = sync(tmp_path, serve(stand_in(200, bodies)))
    assert status == 0, err
    assert any(b"wandb-summary.json" in body and b"reconstruction_error" in body for body in bodies)


HOST, USER = "ward-seven-pc", "annlee"


@pytest.fixture
def own_file(tmp_path, monkeypatch):
    """A user's table in their home folder, on a machine with a name."""
    home = tmp_path / USER / "my study"
    home.mkdir(parents=True)
    rows = np.random.default_rng(0).normal(size=(400, 2))
    for name, part in (("a.csv", rows), ("b.csv", rows[:-1])):
        np.savetxt(home / name, part, delimiter=",", header="age,pay", comments="")
    wandb.teardown()  # it reads the environment once
    monkeypatch.setenv("WANDB_HOST", HOST)
    monkeypatch.setenv("WANDB_USERNAME", USER)
    yield home / "a.csv"
    wandb.teardown()


def on_file(*extra):
    base = without("data.n_train", "data.n_validation", "data.n_test")
    return overrides("data=file", "logger=wandb", *extra, base=base)


def queued(folder):
    """The names and the content of all that waits to be uploaded."""
    files = [*folder.glob("**/wandb/*run-*/*.wandb"), *folder.glob("**/wandb/*run-*/files/**/*")]
    return b"".join(path.name.encode() + path.read_bytes() for path in files if path.is_file())


def traces_of_the_machine(content, tmp_path):
    words = (HOST, USER, tmp_path.name, sys.prefix, "requirements.txt", "data=file", "samples_")
    return {word for word in words if word.encode() in content}


def test_wandb_gets_no_host_user_path_command_or_packages(cli, own_file, tmp_path):
    (experiment := own_file.parent / "experiment/mine.yaml").parent.mkdir()
    experiment.write_text(f"# @package _global_\n# by {USER}\nseed: 1")
    keys = on_file(f"data.path='{own_file}'", "experiment=mine", f"out={tmp_path / 'run'}")
    cli("train", "--config-dir", own_file.parent, *keys)
    assert traces_of_the_machine(queued(tmp_path / "run"), tmp_path) == set()
    assert b'"path":"a.csv"' in queued(tmp_path / "run")


@pytest.mark.slow
def test_nor_does_it_get_them_online_or_from_a_sweep_over_files(cli, own_file, serve, tmp_path):
    bodies = []
    files = f"data.path='{own_file}','{own_file.with_name('b.csv')}'"
    words = on_file(files, "figures=true", "hydra.launcher.workers=1", f"out={tmp_path / 'sweep'}")
    process = spawn(
        "train", "-m", *words, cwd=tmp_path, env=logged_in(serve(stand_in(200, bodies)))
    )
    _, err = process.communicate(timeout=240)
    assert (process.returncode, "/team/rankwise/runs/" in err) == (0, True), err
    sent = b"".join(bodies)
    assert b"figures/real" in sent
    assert traces_of_the_machine(sent, tmp_path) == set()
    cli("train", "-m", *words)  # offline, the summary's tables are files of its run
    tables = b"".join(path.read_bytes() for path in tmp_path.glob("sweep/wandb/**/media/**/*.json"))
    assert b"b.csv" in tables
    assert traces_of_the_machine(tables, tmp_path) == set()


@pytest.mark.slow
def test_sync_writes_an_older_queue_again_before_it_uploads(
    cli, own_file, serve, monkeypatch, tmp_path
):
    with monkeypatch.context() as older:
        older.setattr(tracking, "ANONYMOUS", {"x_disable_stats": True})
        older.setattr(tracking, "LOCAL_KEYS", ())
        older.setattr(tracking, "without_paths", lambda value, *_: value)
        older.setattr(tracking, "SCREENED", "older")
        older.setattr("rankwise.report.finding.withholds_records", lambda *_: False)
        words = on_file(f"data.path='{own_file}'", "figures=true", "hydra.launcher.workers=1")
        cli("train", "-m", *words, "seed=0,1", "out=run")
    assert {HOST, USER, "samples_"} <= traces_of_the_machine(queued(tmp_path / "run"), tmp_path)
    shutil.copytree(tmp_path / "run/seed-1/wandb", tmp_path / "run/no_record/wandb")
    stored = result(tmp_path / "run/seed-0")

    bodies = []
    status, err = sync(tmp_path, serve(stand_in(200, bodies)))
    assert (status, "1 of 4 W&B runs were left out" in err, "no_record" in err) == (1, True, True)
    shutil.rmtree(tmp_path / "run/no_record")
    assert len(list(tmp_path.glob("run/**/*.wandb.synced"))) == 3
    assert traces_of_the_machine(b"".join(bodies) + queued(tmp_path / "run"), tmp_path) == set()
    assert any(stored["id"].encode() in body for body in bodies)
    assert_history_is_whole(tmp_path / "run/seed-0")
    assert result(tmp_path / "run/seed-0") == stored

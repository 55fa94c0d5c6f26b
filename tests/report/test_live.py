"""The page while its jobs run: what is written and when, and what an open page makes of it."""

import errno
import html
import os
import re
import shlex
import shutil
import signal
import threading
import time
from unittest import mock

import pytest
from playwright.sync_api import expect

from pages import column, copy_run, curves, own_text, page_data, rows
from rankwise.models import views
from rankwise.record.folder import RunFolder
from rankwise.report.finding import RunReader
from rankwise.report.page import budget, live, write
from rankwise.report.progress import Forecast, Progress
from rankwise.sweep import launch, local
from rankwise.training import loop
from support import ROOT, TINY_CLASSIFIER, overrides, result, spawn, wait_for_step, wait_until

QUICK = [*TINY_CLASSIFIER, "evaluation.bracket_samples=0"]
IN_TURN = ["hydra.launcher.workers=1", "hydra.launcher.max_stack=1"]
PATIENCE = {"timeout": 120_000}


@pytest.fixture(autouse=True)
def prompt_updates(monkeypatch):
    monkeypatch.setattr(live, "LOOK_SECONDS", 0.1)
    monkeypatch.setattr(budget, "LEAST", budget.MOST)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(ROOT / "tests/released/format_1/runs.zip", folder)
    return folder / "classifier"


@pytest.fixture
def in_turn(cli, monkeypatch):
    """Runs a command whose jobs train one by one, and calls `before[n]` ahead of job number n."""

    def run(*command, before, expect=0):
        def train(job):
            before.get(len(started), lambda: None)()
            started.append(job)
            real(job)

        started, real = [], local.train
        with monkeypatch.context() as patch:
            patch.setattr(local, "train", train)
            outcome = cli(*command, *IN_TURN, "out=sweep", expect=expect)
        assert "AssertionError" not in outcome.err, outcome.err
        return outcome

    return run


def seeds(values, *more):
    return ["train", "-m", *overrides(f"seed={values}", *more, base=QUICK)]


def said(folder):
    """The words of a page's progress, as a browser without scripts would show them."""
    block = own_text(folder).partition(write.PROGRESS_START)[2].partition(write.PROGRESS_END)[0]
    alive = re.sub(r'(?s)<(\w+) class="[^"]*while-quiet.*?</\1>', "", block)
    return " ".join(re.sub("<[^>]*>", " ", alive).split())


def wait_for_words(folder, words):
    wait_until(None, lambda: (folder / "report.html").exists() and words in said(folder))


def states(folder):
    return {row["run"]: row["status"] for row in rows(page_data(folder)["table"])}


def hidden_files(folder):
    return [path.name for path in folder.glob(".*")]


def test_an_open_page_sees_results_arrive_and_keeps_its_place(browse, in_turn, tmp_path):
    folder, seen = tmp_path / "sweep", {}
    where = "[byId('filter').getBoundingClientRect().top, document.activeElement.id, window.kept]"

    def open_page():
        page = seen["page"] = browse(folder)
        page.set_viewport_size({"width": 1280, "height": 400})
        assert column(page, 3) == ["waiting"] * 4
        assert "0 of 4 jobs finished" in page.inner_text("#progress")
        assert "did not finish" not in page.inner_text("body")
        for _ in range(2):
            page.locator("#runs-table th").get_by_role("button", name="seed").click()
        page.get_by_label("Draw the curves of seed-1").check()
        page.fill("#filter", "seed!=2 or ")
        page.evaluate("window.kept = true; byId('runs').scrollIntoView()")
        seen["place"] = page.evaluate(where)

    def see_results():
        page = seen["page"]
        expect(page.locator(".headline").first).to_have_text(
            "Provisional: 2 of 4 runs have not finished yet (2 waiting)", **PATIENCE
        )
        assert column(page, 2) == ["seed-3", "seed-1", "seed-0"]
        assert column(page, 3) == ["waiting", "finished", "finished"]
        (curve,) = curves(page)
        assert curve["x"][-1] == result(folder / "seed-1")["step"]
        assert page.input_value("#filter") == "seed!=2 or "
        assert page.evaluate(where) == [pytest.approx(seen["place"][0], abs=1), "filter", True]
        assert page.title() == "Running: sweep · rankwise"

    in_turn(*seeds("0,1,2,3"), before={0: open_page, 2: see_results})
    page = seen["page"]
    expect(page.locator("#under-way")).to_have_count(0, **PATIENCE)
    assert column(page, 3) == ["finished"] * 3
    assert "Provisional" not in page.inner_text("main")
    followed = page.inner_text("#answers"), page.locator("#evidence h3").all_inner_texts()
    assert hidden_files(folder) == []

    (tmp_path / "mailed").mkdir()
    shutil.copy(folder / "report.html", tmp_path / "mailed")
    page = browse(tmp_path / "mailed")
    assert (page.inner_text("#answers"), page.locator("#evidence h3").all_inner_texts()) == followed


def test_an_open_page_says_that_its_sweep_was_extended_and_stopped(browse, in_turn, tmp_path):
    in_turn(*seeds("0"), before={})
    page = browse(tmp_path / "sweep")
    expect(page.locator(".banner")).to_have_count(0)

    def stop():
        expect(page.locator("#under-way")).to_contain_text("1 of 3 jobs finished", **PATIENCE)
        signal.raise_signal(signal.SIGINT)

    in_turn(*seeds("0,1,2"), before={0: stop}, expect=130)
    expect(page.locator("#stopped")).to_contain_text("1 of 3 jobs finished", **PATIENCE)
    assert column(page, 3) == ["finished", "not started", "not started"]
    assert page.title().startswith("Stopped")


def test_a_page_whose_file_stands_still_says_so(browse, in_turn, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    page = copy / "report.html"
    in_turn(*seeds("0"), before={0: lambda: shutil.copy(tmp_path / "sweep/report.html", page)})
    os.utime(page, (time.time() - 60,) * 2)
    banner = browse(copy).locator("#under-way")
    assert banner.inner_text().startswith("Stopped, or out of reach")
    page.touch()
    expect(banner).to_contain_text("Running", use_inner_text=True, **PATIENCE)


@pytest.mark.slow
def test_an_open_page_notices_that_its_sweep_was_killed(browse, cli, tmp_path):
    folder = tmp_path / "sweep"
    process = spawn(*seeds("0,1", "epochs=10000000", "log_every=1000"), *IN_TURN, f"out={folder}")
    try:
        wait_for_step(process, folder / "seed-0", 0)
        page = browse(folder)
        expect(page.locator("#time-left")).to_contain_text("of training left", **PATIENCE)
        assert column(page, 3) == ["running", "waiting"]
    finally:
        process.kill()
        process.communicate()
    banner = page.locator("#under-way")
    expect(banner).to_contain_text("Stopped, or out of reach", use_inner_text=True, **PATIENCE)
    cli("report", folder)
    expect(page.locator("#stopped")).to_be_visible(**PATIENCE)
    assert column(page, 3) == ["killed", "not started"]


def test_the_page_is_marked_before_the_plan_changes(cli, in_turn, tmp_path, monkeypatch):
    def store(*arguments):
        assert "more jobs are starting" in said(folder)
        real(*arguments)

    def every_reader_sees_them_wait():
        assert states(folder) == {"seed-0": "waiting", "seed-1": "waiting"}
        assert RunReader(folder, views()).look().counts() == {"waiting": 2}

    folder, real = tmp_path / "sweep", launch.add_jobs
    in_turn(*seeds("0,1"), before={})
    monkeypatch.setattr(launch, "add_jobs", store)
    in_turn(*seeds("0,1", "epochs=5"), before={0: every_reader_sees_them_wait})
    assert said(folder).startswith("2 finished")


def test_a_job_that_is_trained_alone_updates_its_sweep(cli, in_turn, tmp_path):
    folder = tmp_path / "sweep"
    in_turn(*seeds("0,1"), before={0: lambda: signal.raise_signal(signal.SIGINT)}, expect=130)
    cli("train", "out=sweep/seed-1")
    assert states(folder) == {"seed-0": "not started", "seed-1": "finished"}
    assert "Stopped: 1 of 2 jobs finished" in said(folder)
    assert (folder / "summary.csv").read_text().splitlines()[1].startswith("1,1,")
    in_turn(*seeds("2"), before={})
    assert states(folder)["seed-2"] == "finished", "its name has the key that names the others"


def test_a_stopped_experiment_is_finished_with_its_verdicts(cli, in_turn, tmp_path, monkeypatch):
    grid = ["model.spectral_norm=true", "attack.epsilon=0.5", "seed=0,1", *QUICK]
    stop = {1: lambda: signal.raise_signal(signal.SIGINT)}
    printed = in_turn("reproduce", "table_4_1", *grid, before=stop, expect=130).err
    command = html.unescape(said(tmp_path / "sweep").partition("To finish: ")[2])
    assert f"To resume: {command}" in printed
    _, home, _, _, *arguments = shlex.split(command)
    monkeypatch.chdir(home)
    cli(*arguments)
    assert "Spectral normalisation reduces" in own_text(tmp_path / "sweep")
    assert hidden_files(tmp_path / "sweep") == []


def test_a_stack_that_is_stopped_while_it_is_measured_leaves_no_killed_job(cli, tmp_path):
    def stop_at_the_second(job, *arguments):
        if job.settings.seed == 1:
            signal.raise_signal(signal.SIGINT)
        return real(job, *arguments)

    from rankwise.runs.job import Job

    real = Job._work
    with mock.patch.object(Job, "_work", stop_at_the_second):
        cli(*seeds("0,1,2"), "hydra.launcher.workers=1", "out=sweep", expect=130)
    assert list(states(tmp_path / "sweep").values()) == ["finished", "interrupted", "interrupted"]


def test_a_refused_job_has_failed_and_its_error_is_withheld(in_turn, tmp_path):
    (tmp_path / "bad.csv").write_text("x,kind\n1,SECRET\n")
    keys = ["data=file", "data.path=bad.csv", "data.label=kind", "model=nn_5_10_2", "logger=none"]
    folder = tmp_path / "sweep"
    before = {1: lambda: wait_for_words(folder, "1 waiting 1 failed")}
    in_turn("train", "-m", *keys, "seed=0,1", before=before, expect=2)
    for row in rows(page_data(folder)["table"]):
        assert row["status"] == "failed"
        assert "may quote the data, so it is shown only under show_data" in row["note"]
    assert "SECRET" not in (folder / "report.html").read_text(encoding="utf-8")


def test_a_search_counts_the_trials_that_it_has_not_drawn(cli, in_turn, tmp_path):
    def stop():
        wait_for_words(tmp_path / "sweep", "1 finished 4 waiting")
        signal.raise_signal(signal.SIGINT)

    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=5", "hydra.sweeper.n_jobs=1"]
    keys = ["model.lr=interval(0.01,0.1)", "optimized_metric=train_error", *search]
    in_turn(*seeds("0", *keys), before={1: stop}, expect=130)
    assert "Stopped: 1 of 5 jobs finished" in said(tmp_path / "sweep")
    assert "4 of 5 runs did not finish (4 not started)" in cli("summarize", "sweep").out


def test_a_page_that_cannot_be_written_does_not_harm_the_jobs(in_turn, tmp_path, monkeypatch):
    def full_disk(*_, **__):
        tried.set()
        raise OSError(errno.ENOSPC, "No space left on device")

    def mend():
        tried.clear()
        assert tried.wait(120)
        monkeypatch.setattr(write, "atomic_write", real)
        wait_for_words(tmp_path / "sweep", "1 of 2 jobs finished")

    tried, real = threading.Event(), write.atomic_write
    monkeypatch.setattr(write, "atomic_write", full_disk)
    assert in_turn(*seeds("0,1"), before={1: mend}).err.count("could not be updated") == 1


def test_only_a_long_run_gets_a_page_and_its_curves_come_between_checkpoints(train, monkeypatch):
    def between_steps(checkpointer):
        real(checkpointer)
        if RunFolder(run).last_logged_step() == 4 and not seen:
            wait_for_words(run, "Running: step 4 of 12")
            wait_until(None, lambda: page_data(run)["runs"][0]["curves"].get("step") == [4])
            seen.append(result(run)["step"])

    short = train("short")
    assert not (short / "report.html").exists()
    run, seen, real = short.with_name("long"), [], loop.Checkpointer.between_steps
    monkeypatch.setattr(live, "LONG_RUN_SECONDS", 0.01)
    monkeypatch.setattr(loop, "HISTORY_SECONDS", 0)
    monkeypatch.setattr(loop, "HISTORY_SHARE", 1e9)
    monkeypatch.setattr(loop.Checkpointer, "between_steps", between_steps)
    train("long", "checkpoint_seconds=1000")
    assert seen[0] < 4
    assert states(run) == {"long": "finished"}
    assert "Running" not in said(run)
    assert (run / "metrics.csv").read_bytes() == (short / "metrics.csv").read_bytes()


def test_watching_follows_a_folder_that_others_fill(cli, stored, tmp_path):
    def fill():
        try:
            (copy_run(stored, tmp_path / "new")).rename(folder / "a")
            wait_for_words(folder, "Watching for changes")
            copy_run(stored, folder / "b", seed=1, status="running", step=1)
            wait_for_words(folder, "1 killed")
            (folder / "b/metrics.csv").write_text("step,loss\n2,0.5\n")  # from a machine far away
            wait_for_words(folder, "1 running")
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    (folder := tmp_path / "shared").mkdir()
    (filler := threading.Timer(0.3, fill)).start()
    assert cli("report", folder, "--watch").out.startswith("Report:")
    filler.join()
    assert states(folder) == {"a": "finished", "b": "running"}
    assert "Nothing keeps this page current" in said(folder)
    assert hidden_files(folder) == []
    assert "does not exist" in cli("report", "nowhere", "--watch", expect=2).err


def test_one_of_two_followers_writes_and_then_the_other(stored, tmp_path):
    copy_run(stored, tmp_path / "a")
    first, second = (live.LivePage(tmp_path, views()) for _ in range(2))
    try:
        first.start()
        second.start()
        assert (bool(first.writer.tables), bool(second.writer.tables)) == (True, False)
        first.stop()
        copy_run(stored, tmp_path / "b", seed=1)
        wait_for_words(tmp_path, "2 finished")
    finally:
        first.stop()
        second.stop()


def test_only_changed_runs_are_read_again_and_the_page_is_the_same(stored, tmp_path, monkeypatch):
    for seed in range(3):
        copy_run(stored, tmp_path / f"{seed}", seed=seed)
    (writer := write.PageWriter(tmp_path, views())).write_once()
    shutil.rmtree(tmp_path / "1")
    copy_run(stored, tmp_path / "1", {"test_error": 0.75}, seed=1)
    read = set()
    for name in ("read_result", "read_history", "read_preview"):
        real = getattr(RunFolder, name)
        monkeypatch.setattr(
            RunFolder, name, lambda self, *a, real=real: read.add(self.path.name) or real(self, *a)
        )
    writer.write_once()
    assert read == {"1"}
    updated = page_data(tmp_path)
    write.write_report(tmp_path, views())
    assert updated == page_data(tmp_path)


@pytest.mark.parametrize(("cores", "share"), [(2, 0.04), (0.5, 0.04), (32, 0.25 / 32)])
def test_the_writer_keeps_to_its_share_however_costly_a_page_is(monkeypatch, cores, share):
    class Clock:
        now = writing = 0.0
        monotonic = staticmethod(lambda: Clock.now)
        process_time = thread_time = staticmethod(lambda: Clock.writing)

    monkeypatch.undo()
    monkeypatch.setattr(budget, "time", Clock)
    monkeypatch.setattr(budget.Budget, "_workers_seconds", lambda _: cores)
    allowance, done = budget.Budget(), {"looking": 0, "rendering": 0}
    for Clock.now in range(1, 1001):
        allowance.earn()
        for account, cost in (("looking", 0.02), ("rendering", 1.0)):
            if allowance.allows(account):
                with allowance.spending(account):
                    Clock.writing += cost
                done[account] += 1
    assert allowance.spent == pytest.approx(share * cores * 1000, abs=1.2)
    assert done["looking"] > 4 * done["rendering"]


def test_the_time_left_allows_for_stacks_and_for_starting_up():
    """After 20 s of imports, four stacks of ten jobs each train for 50 s and measure for 30 s."""
    forecast, estimates = Forecast(), {}
    for now in range(340):
        stack, within = divmod(max(now - 20, 0), 80)
        trained, ended = 10 * stack + min(within, 50) // 5, 10 * stack + max(within - 50, 0) // 3
        progress = Progress({"finished": ended, "waiting": 40 - ended}, True, 40 - trained)
        estimates[now] = forecast.update(progress, now)
    assert estimates[22] is None
    assert estimates[42].only_training
    assert estimates[42].seconds == pytest.approx(4 * 50 - 22)
    for now in range(80, 340):
        assert not estimates[now].only_training
        assert estimates[now].seconds == pytest.approx(340 - now)


def test_the_filter_takes_values_as_shown_and_says_why_it_keeps_no_row(
    browse, cli, stored, tmp_path
):
    long = "model-nn_5_10_2_5_8_spectral_norm-false_attack.epsilon-0.5_seed-2"
    for seed, name in enumerate(["a", "b", long]):
        metrics = {"test_error": 0.123456 * seed}
        run = copy_run(stored, tmp_path / name, metrics, seed=seed, steps=1000 * (1 + seed // 2))
        (run / "preview.json").unlink()
    config = result(tmp_path / "a")["config"] | {"seed": 3}
    launch.add_jobs(tmp_path, {"planned": config}, [])
    cli("report", ".")
    page = browse(tmp_path)
    for text, names in {
        "status=not started": ["planned"],
        "status != not started seed<2": ["a", "b"],
        "seed=0 or seed=1": ["a", "b"],
        "seed=0,3": ["a", "planned"],
        "seed=0,status=finished": ["a"],
        "seed>0 and status=finished OR not started": ["b", long, "planned"],
        "test_error=0.1235": ["b"],
        "test_error=12.35%": ["b"],
        "test_error>=0.1235": ["b", long],
        "test_error=0.123456": ["b"],
        "test_error=–": ["planned"],
        "steps=2,000": [long],
    }.items():
        page.fill("#filter", text)
        assert column(page, 2) == names, text
        assert page.locator("#filter-fault").is_hidden()
    for text, reason in {
        "status=done": "No run has status=done. There are: finished, not started.",
        "test_error=0.12": "There are: –, 0.0000, 0.1235, 0.2469.",
        "seed=0 seed=1": 'write "or"',
        "zebra": 'holds "zebra"',
    }.items():
        page.fill("#filter", text)
        assert column(page, 2) == []
        assert reason in page.inner_text("#filter-fault")
    page.fill("#filter", "")
    name = page.locator("#runs-table").get_by_role("button", name=long)
    assert name.evaluate("node => node.scrollWidth <= node.clientWidth")

"""Runs stored by the first release open, measure and resume as they did then.

`store_runs.py` made `format_1/` with that release. If a test here fails, change the code: users
have such folders, so these are never made again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import rankwise
from rankwise.record.folder import RunFolder
from rankwise.runs.checkpoint import read_checkpoint

STORED = Path(__file__).parent / "format_1"
COMMANDS = json.loads((STORED / "commands.json").read_text())
GENERATIVE = ["lwgan", "iwgan", "wgan_gp", "nested", "wae"]
JOBS = ["sweep/attack.epsilon-0.1", "sweep/attack.epsilon-0.5"]
CLASSIFIERS = ["classifier", "all_conv", "trained", *JOBS]
CLOSE = {"rtol": 1e-3, "atol": 1e-4}  # another CPU rounds differently


@pytest.fixture(autouse=True)
def _stored_runs(monkeypatch, tmp_path):
    shutil.unpack_archive(STORED / "runs.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def expected(run, name):
    with np.load(STORED / "expected.npz") as arrays:
        return arrays[f"{run}:{name}"]


def result(run):
    return json.loads(Path(run, "result.json").read_text())


def weights(run):
    return read_checkpoint(RunFolder(run))["weights"]


def record(folder):
    names = ("result.json", "config.yaml", "metrics.csv", "checkpoint.pt", "preview.json")
    return {path: path.read_bytes() for name in names for path in Path(folder).rglob(name)}


def assert_same_numbers(found, stored):
    numbers = {key: value for key, value in stored.items() if isinstance(value, int | float)}
    assert numbers
    assert {key: found.get(key) for key in numbers} == pytest.approx(numbers, rel=1e-2, abs=1e-3)


@pytest.mark.parametrize("name", GENERATIVE)
def test_a_generative_run_gives_the_same_values(name):
    run, samples = rankwise.load(name), expected(name, "samples")
    np.testing.assert_allclose(run.sample(8, seed=1), samples, **CLOSE)
    assert run.metrics == result(name)["metrics"]
    assert run.warnings == result(name)["warnings"]
    if name != "wgan_gp":  # it has no encoder
        codes, decoded = expected(name, "codes"), expected(name, "decoded")
        np.testing.assert_allclose(run.encode(samples), codes, **CLOSE)
        np.testing.assert_allclose(run.decode(codes), decoded, **CLOSE)
        np.testing.assert_allclose(run.reconstruct(samples), decoded, **CLOSE)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_the_same_values(name):
    run, x = rankwise.load(name), expected(name, "x")
    logits = run.network(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(logits, expected(name, "logits"), **CLOSE)
    np.testing.assert_array_equal(run.predict(x), expected(name, "classes"))
    assert run.metrics == result(name)["metrics"]


def test_a_loaded_run_has_its_documented_members():
    lwgan, nested = rankwise.load("lwgan"), rankwise.load("nested")
    assert Path(lwgan.path).name == "lwgan"
    assert lwgan.config["model"]["name"] == "lwgan"
    assert (len(lwgan.eigenvalues), lwgan.columns) == (5, None)
    assert (nested.intrinsic_dimension, nested.latent_rank) == (1, 2)
    assert list(nested.columns) == ["a", "b", "c", "d"]
    assert rankwise.load("wae").intrinsic_dimension is None
    assert list(rankwise.load("trained").class_names) == ["down", "up"]
    assert isinstance(rankwise.load("classifier").network, torch.nn.Sequential)


def test_the_sample_and_encode_commands_take_their_flags(cli):
    cli("sample", "nested", "-n", 8, "--seed", 1, "--trust-code", "-o", "samples.csv")
    table = pd.read_csv("samples.csv")
    assert list(table) == ["a", "b", "c", "d"]
    np.testing.assert_allclose(table, expected("nested", "samples"), **CLOSE)
    cli("encode", "nested", "samples.csv", "--trust-code", "-o", "codes.npy")
    np.testing.assert_allclose(np.load("codes.npy"), expected("nested", "codes"), **CLOSE)

    cli("sample", "nested", "-n", 3, "--rank", 1, "--output", "line.npy")
    cli("encode", "nested", "samples.csv", "--rank", 1, "--output", "codes.npy")
    assert (np.load("line.npy").shape, np.load("codes.npy").shape) == ((3, 4), (8, 1))


@pytest.mark.parametrize("name", [*GENERATIVE, *CLASSIFIERS[:-1]])
def test_evaluating_again_gives_the_stored_metrics(cli, name):
    before = record(name)
    cli("evaluate", name)
    (path,) = Path(name, "evaluations").glob("*.json")
    evaluation = json.loads(path.read_text())
    found, stored = evaluation["metrics"], result(name)["metrics"]
    if "certified_test_error" in stored:  # a proof may become tighter, but not below an attack
        proved, _ = stored.pop("certified_test_error"), stored.pop("certified_test_error_interval")
        assert stored["pgd_test_error"] <= found["certified_test_error"] <= proved
    if name == "nested":  # its table is a surface, which the stored answer missed
        assert (stored.pop("intrinsic_dimension"), found["intrinsic_dimension"]) == (1, 2)
    assert_same_numbers(found, stored)
    assert record(name) == before


def test_evaluate_sweeps_over_another_attack(cli):
    keys = "data.root=. data.n_validation=20 data.n_test=20 trainer.accelerator=cpu"
    keys += " trainer.devices=1 evaluation.split=validation attack=fgsm attack.epsilon=0,8/255"
    cli("evaluate", "classifier", "-m", "--trust-code", *keys.split())
    found = [json.loads(path.read_text()) for path in Path("classifier/evaluations").iterdir()]
    assert sorted(each["metrics"]["eval_epsilon"] for each in found) == pytest.approx([0, 8 / 255])


@pytest.mark.parametrize("name", [*GENERATIVE, "classifier", "all_conv", "trained", "sweep"])
def test_the_original_command_recognises_a_finished_run(cli, name):
    before = record(name)
    cli(*COMMANDS[name].split())
    assert before
    assert record(name) == before


def test_one_report_shows_every_run(cli):
    cli("report", ".", "-o", "all.html", "--tables")
    page = Path("all.html").read_text(encoding="utf-8")
    for name in [*COMMANDS, "attack.epsilon-0.5"]:
        assert name in page
    assert {path.suffix for path in Path("tables").iterdir()} == {".csv", ".tex"}


@pytest.mark.parametrize("name", [*GENERATIVE, "classifier", "all_conv", "trained", "sweep"])
def test_each_has_a_report_of_its_own(cli, name):
    outcome = cli("report", name)
    assert name in Path(name, "report.html").read_text(encoding="utf-8")
    assert not outcome.err


def test_a_sweep_is_summarised_as_before(cli):
    stored = pd.read_csv("sweep/summary.csv")
    Path("sweep/summary.csv").unlink()
    cli("summarize", "sweep")
    pd.testing.assert_frame_equal(pd.read_csv("sweep/summary.csv")[list(stored)], stored)


def test_an_interrupted_run_ends_where_the_release_would_have(cli):
    assert (result("interrupted")["status"], result("interrupted")["step"]) == ("interrupted", 6)
    assert "Resuming at step 6" in cli(*COMMANDS["interrupted"].split()).err
    assert result("interrupted")["status"] == "finished"
    torch.testing.assert_close(weights("interrupted"), weights("uninterrupted"), **CLOSE)
    ours, theirs = (pd.read_csv(f"{run}/metrics.csv") for run in ("interrupted", "uninterrupted"))
    np.testing.assert_allclose(ours[list(theirs)], theirs, **CLOSE)
    assert_same_numbers(result("interrupted")["metrics"], result("uninterrupted")["metrics"])


def test_a_stored_run_can_start_a_new_one(cli):
    cli(*COMMANDS["lwgan"].split()[:-1], "init_from=lwgan", "out=longer")
    assert result("longer")["parent"]["id"] == result("lwgan")["id"]


def test_a_sweep_of_the_release_is_extended_with_its_own_defaults(cli):
    Path("grid").mkdir()
    shutil.move("lwgan", "grid/first")
    command = [*COMMANDS["lwgan"].split()[:-1], "-m", "seed=0,1", "hydra.launcher.workers=1"]
    assert "2 jobs in grid; 1 finished already" in cli(*command, "out=grid").err
    assert result("grid/seed-1")["config"]["model"]["prior"] is None
    cli(*COMMANDS["lwgan"].split()[:-1], "out=new")
    assert result("new")["config"]["model"]["prior"] == "fitted"


def test_an_experiment_that_the_release_began_keeps_its_raw_samples(cli):
    Path("figure").mkdir()
    shutil.move("wgan_gp", "figure/first")
    keys = [*COMMANDS["wgan_gp"].split()[1:-1], "model.latent_dim=5", "hydra.launcher.workers=1"]
    outcome = cli("reproduce", "dimension_mismatch", *keys, "seed=0,1,2", "out=figure")
    assert "3 jobs in figure; 1 finished already" in outcome.err
    assert outcome.out.count("Report: ") == 1
    again = cli("reproduce", "dimension_mismatch", *keys, "seed=0,1,2", "out=figure")
    assert "3 jobs in figure; 3 finished already" in again.err
    assert "covers the surface worse" in Path("figure/report.html").read_text(encoding="utf-8")


def test_what_the_format_only_implied_is_shown(cli):
    assert "Because the local rank is 1 at scales from" in cli(*COMMANDS["nested"].split()).out
    assert "did not measure one. Use rankwise evaluate" in cli(*COMMANDS["classifier"].split()).out

"""Runs stored in format 2 open, measure and resume on the splits that they had.

`store_runs.py` made `format_2/` with that release. If a test here fails, change the code: users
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
from rankwise.runs import evaluate, job

STORED = Path(__file__).parent / "format_2"
COMMANDS = json.loads((STORED / "commands.json").read_text())
GENERATIVE = ["table", "blurred"]
CLASSIFIERS = ["clean", "quantized", "dirty", "search/trial-0"]
WITHOUT_BRACKET = {"dirty": "rows were removed", "search/trial-0": "by a test metric"}
BRACKET = ("risk_lower", "risk_upper", "risk_samples")
CLOSE = {"rtol": 1e-3, "atol": 1e-4}  # another CPU rounds differently


@pytest.fixture(autouse=True)
def _stored_runs(monkeypatch, tmp_path):
    shutil.unpack_archive(STORED / "runs.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def measured(monkeypatch):
    """The data that each evaluation has measured."""
    found, read = [], evaluate._evaluation_data
    monkeypatch.setattr(
        evaluate, "_evaluation_data", lambda *given: found.append(read(*given)) or found[-1]
    )
    return found


def expected(run, name):
    with np.load(STORED / "expected.npz") as arrays:
        return arrays[f"{run}:{name}"]


def result(run):
    return json.loads(Path(run, "result.json").read_text())


def files(folder):
    names = ("result.json", "config.yaml", "metrics.csv", "checkpoint.pt", "network.bin")
    return {path: path.read_bytes() for name in names for path in Path(folder).rglob(name)}


def last_evaluation(run):
    (path,) = Path(run, "evaluations").glob("*.json")
    return json.loads(path.read_text())["metrics"]


def assert_stored_splits(data, run):
    for name in ("train", "validation", "test"):
        split = getattr(data, name)
        np.testing.assert_allclose(split.x, expected(run, f"{name}_x"), **CLOSE)
        if split.y is not None:
            np.testing.assert_array_equal(split.y, expected(run, f"{name}_y"))


def assert_same_numbers(found, stored):
    numbers = {key: value for key, value in stored.items() if isinstance(value, int | float)}
    assert numbers
    assert {key: found.get(key) for key in numbers} == pytest.approx(numbers, rel=1e-2, abs=1e-3)


@pytest.mark.parametrize("name", GENERATIVE)
def test_a_generative_run_gives_the_same_values(name):
    run, samples = rankwise.load(name), expected(name, "samples")
    np.testing.assert_allclose(run.sample(8, seed=1), samples, **CLOSE)
    np.testing.assert_allclose(run.encode(samples), expected(name, "codes"), **CLOSE)
    decoded = run.decode(expected(name, "codes"))
    np.testing.assert_allclose(decoded, expected(name, "decoded"), **CLOSE)
    assert (run.metrics, run.warnings) == (result(name)["metrics"], result(name)["warnings"])


def test_a_table_comes_with_the_same_categories():
    Path("then.csv").write_text(str(expected("table", "table_csv")))
    Path("now.csv").write_text(rankwise.load("table").sample_table(8, seed=1).to_csv(index=False))
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv("then.csv"), **CLOSE)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_gives_the_same_values_and_no_bracket_that_is_known_to_fail(name):
    run, x, stored = rankwise.load(name), expected(name, "x"), result(name)["metrics"]
    np.testing.assert_array_equal(run.predict(x), expected(name, "classes"))
    if name != "dirty":  # its stored logits are of unscaled columns
        logits = run.network(torch.from_numpy(x)).detach()
        np.testing.assert_allclose(logits, expected(name, "logits"), **CLOSE)
    metrics = dict(run.metrics)
    if name in WITHOUT_BRACKET:
        assert WITHOUT_BRACKET[name] in metrics.pop("no_bracket")
        assert not metrics.keys() & BRACKET
        metrics |= metrics.pop("withdrawn")
    assert metrics == stored


@pytest.mark.parametrize("name", [*GENERATIVE, *CLASSIFIERS])
def test_evaluate_measures_the_split_that_was_trained_with(cli, measured, name):
    before = files(name)
    out = cli("evaluate", name).out
    assert_stored_splits(measured[0], name)
    found, stored = last_evaluation(name), result(name)["metrics"]
    if name in WITHOUT_BRACKET:
        assert WITHOUT_BRACKET[name] in out
        assert "True error" not in out
        stored = {key: value for key, value in stored.items() if key not in BRACKET}
    if "certified_test_error" in stored:  # a proof may become tighter
        assert found["certified_test_error"] <= stored.pop("certified_test_error")
    if name == "blurred":
        # Its 255 principal axes are equally wide, so rounding chooses the 32 that this is along.
        del stored["fractional_dimension"]
        # Its seed drew the probes over which the gap is a median, and today the samples' values do.
        assert found["dimension_gap"] == pytest.approx(stored.pop("dimension_gap"), rel=0.15)
        for key in ("dimension_range", "dimension_basis", "dimension_view"):
            assert found[key] == stored[key]
    assert_same_numbers(found, stored)
    assert files(name) == before


@pytest.mark.parametrize("name", ["clean", "dirty", "quantized", "table", "blurred", "search"])
def test_the_original_command_recognises_a_finished_run_and_its_report_opens(cli, name):
    before = files(name)
    out = cli(*COMMANDS[name].split()).out
    cli("report", name)
    assert files(name) == before
    assert name in Path(name, "report.html").read_text(encoding="utf-8")
    assert ("True error" in out) == (name in ("clean", "quantized"))


def test_an_interrupted_run_ends_where_the_release_would_have_and_stores_its_split(cli, measured):
    outcome = cli(*COMMANDS["interrupted"].split())
    assert "Resuming at step 6" in outcome.err
    assert "rows were removed" in outcome.out
    ours, theirs = (
        torch.load(Path(run, "checkpoint.pt"), weights_only=True)["weights"]
        for run in ("interrupted", "uninterrupted")
    )
    torch.testing.assert_close(ours, theirs, **CLOSE)
    assert result("interrupted")["format"] == 3
    assert "rows were removed" in cli("evaluate", "interrupted").out
    assert_stored_splits(measured[0], "uninterrupted")


def test_a_run_that_starts_from_a_stored_one_keeps_its_split(cli, monkeypatch):
    found, build = [], job.build_data
    monkeypatch.setattr(job, "build_data", lambda *given: found.append(build(*given)) or found[-1])
    command = [text for text in COMMANDS["clean"].split() if not text.startswith(("seed=", "out="))]
    assert "True error" in cli(*command, "init_from=clean", "seed=8", "out=child").out
    assert_stored_splits(found[0], "clean")


def test_a_stored_run_whose_file_has_changed_gives_no_bracket(cli):
    frame = pd.read_csv(path := result("clean")["config"]["data"]["path"])
    frame[::-1].to_csv(path, index=False)
    assert f"name it: data.path={path}" in cli("evaluate", "clean", expect=2).err
    assert "no record of which samples" in cli("evaluate", "clean", f"data.path={path}").out
    command = COMMANDS["clean"].split()[:-1]
    assert "no record of which samples" in cli(*command, "init_from=clean", "out=child").out


def test_a_run_without_a_generator_opens_from_its_checkpoint(cli):
    """Such a run held untrained networks, and was otherwise like this one."""
    stored = result("blurred")
    stored["config"]["model"]["generate"], stored["metrics"]["latent_rank"] = False, None
    Path("blurred/result.json").write_text(json.dumps(stored))
    run = rankwise.load("blurred")
    assert (run.intrinsic_dimension, run.latent_rank) == (2, None)
    assert "Intrinsic dimension: 2 " in cli("evaluate", "blurred").out

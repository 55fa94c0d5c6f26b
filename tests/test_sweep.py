import pytest

from rankwise.sweep.plan import folder_name
from support import assert_same_run, overrides, result


def folders(sweep):
    return sorted(path.parent.name for path in sweep.glob("*/result.json"))


def test_a_job_equals_the_same_run_alone(cli, train, tmp_path):
    outcome = cli("train", *overrides("seed=0,1"), "-m")
    (sweep,) = (tmp_path / "runs").iterdir()
    assert folders(sweep) == ["seed-0", "seed-1"]
    assert "seed-1  Intrinsic dimension" in outcome.out
    assert_same_run(sweep / "seed-1", train("alone", "seed=1"))


def test_a_sweep_is_extended_without_retraining(cli, tmp_path):
    cli("train", "-m", *overrides("model.lambda3=0.1,0.10,1", "out=sweep"))
    again = cli("train", "-m", *overrides("model.lambda3=0.1,1", "seed=0,1", "out=sweep"))
    assert again.err.count("finished already") == 2
    expected = ["lambda3-0.1", "lambda3-0.1_seed-1", "lambda3-1", "lambda3-1_seed-1"]
    assert folders(tmp_path / "sweep") == expected


def test_a_sweep_with_a_changed_setting_is_refused_before_any_job(cli, tmp_path):
    cli("train", "-m", *overrides("seed=1,2", "out=sweep"))
    refusal = cli("train", "-m", *overrides("seed=0,1", "steps=13", "out=sweep"), expect=2)
    assert "steps: 12 → 13" in refusal.err
    assert folders(tmp_path / "sweep") == ["seed-1", "seed-2"]
    assert "holds other runs" in cli("train", *overrides("out=sweep"), expect=2).err


def test_every_failure_is_listed_and_the_other_jobs_finish(cli, tmp_path):
    outcome = cli("train", "-m", *overrides("model.lr=1e30,0.001,1e31", "out=sweep"), expect=1)
    assert "2 of 3 jobs failed" in outcome.err
    assert outcome.err.count("The term `") == 2
    assert result(tmp_path / "sweep/lr-0.001")["status"] == "finished"


@pytest.mark.parametrize(
    ("swept", "name"),
    [
        (["data=ring", "model.hidden=[8,8]"], "data-ring_hidden-8-8"),
        (["init_from='../../x'"], "init_from-..-..-x"),
    ],
)
def test_folder_names_are_plain(swept, name):
    assert folder_name(swept) == name

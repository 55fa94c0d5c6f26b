"""`rankwise.IntrinsicDimension`, and the command without a generator: neither needs torch."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankwise
from rankwise import IntrinsicDimension
from support import result

pytestmark = pytest.mark.filterwarnings("ignore:Classes")
QUICK = ("model.generate=false", "out=run")


TOO_FEW_SAMPLES = dict.fromkeys(
    ("check_fit2d_1feature", "check_n_features_in_after_fitting"),
    "It fits fewer than the 20 samples that an estimate needs.",
)


@parametrize_with_checks([IntrinsicDimension()], expected_failed_checks=lambda _: TOO_FEW_SAMPLES)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table(tmp_path):
    """A curved sheet of positive numbers in four columns, with an ID, also saved as x.csv."""
    u, v = np.random.default_rng(0).uniform(size=(2, 300))
    frame = pd.DataFrame({"a": u, "b": 40 * v, "c": np.exp(u * v), "d": np.cos(u + v) + 2})
    frame.insert(0, "sample_id", [f"s{i}" for i in range(300)])
    frame.to_csv(tmp_path / "x.csv", index=False)
    return frame


def run_alone(code, folder):
    """The packages that `code` imports in a new process, and its standard error."""
    code += "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split()), done.stderr


def test_a_fit_imports_no_framework_and_shows_its_warnings(tmp_path):
    fit = "rankwise.IntrinsicDimension().fit(numpy.random.default_rng(0).normal(size=(20, 30)))"
    imported, errors = run_alone(f"import numpy, rankwise; {fit}", tmp_path)
    assert "sklearn" in imported
    assert not imported & {"torch", "pytorch_lightning", "lightning_fabric", "hydra", "omegaconf"}
    assert "20 samples cannot show more" in errors
    assert not list(tmp_path.iterdir())


def test_the_command_without_a_generator_imports_no_torch_and_saves_no_network(table, tmp_path):
    command = f"from rankwise.cli.main import main; main({['dimension', 'x.csv', *QUICK]})"
    imported, _ = run_alone(command, tmp_path)
    assert not imported & {"torch", "pytorch_lightning", "lightning_fabric", "sklearn"}
    assert (tmp_path / "run/report.html").exists()
    assert not (tmp_path / "run/checkpoint.pt").exists()
    run = rankwise.load(tmp_path / "run")
    assert (run.intrinsic_dimension, run.latent_rank, run.columns) == (2, None, list("abcd"))


def test_the_answer_is_the_commands_under_the_same_settings(cli, table, tmp_path):
    settings = {"data.transform": "log1p", "model.components": 3}
    cli("dimension", "x.csv", "seed=5", *(f"{k}={v}" for k, v in settings.items()), *QUICK)
    stored = result(tmp_path / "run")
    model = IntrinsicDimension(random_state=5, settings=settings).fit(table)
    assert model.metrics_ == {key: stored["metrics"][key] for key in model.metrics_}
    assert (model.warnings_, model.notes_) == (stored["warnings"], stored["notes"])
    assert model.metrics_ != IntrinsicDimension(random_state=5).fit(table).metrics_
    assert (list(model.feature_names_in_), model.n_features_in_) == (list(table), 5)


def test_a_run_without_a_generator_is_repeated_extended_and_measured_again(cli, table, tmp_path):
    logger = "logger=none", "+logger.csv._target_=pytorch_lightning.loggers.CSVLogger"
    cli("dimension", "x.csv", "figures=false", *logger, *QUICK)
    first = result(tmp_path / "run")
    cli("dimension", "x.csv", "figures=true", *logger, *QUICK)
    assert result(tmp_path / "run")["metrics"] == first["metrics"]
    assert "finished already" in cli("train", "out=run", "--trust-code").err
    logged = pd.read_csv(next((tmp_path / "run").glob("*/*/metrics.csv")))
    assert logged["intrinsic_dimension"][0] == 2

    assert "has no network" in cli("dimension", "x.csv", "init_from=run", expect=2).err
    table.drop(columns="d").to_csv(tmp_path / "less.csv", index=False)
    assert "lacks the columns d" in cli("evaluate", "run", "data.path=less.csv", expect=2).err
    (tmp_path / "run/facts.npz").write_bytes(b"PK")
    assert "facts.npz is missing or damaged" in cli("evaluate", "run", expect=2).err


def test_a_built_in_set_needs_no_generator_either(cli, tmp_path):
    sizes = (f"data.n_{split}=150" for split in ("train", "validation", "test"))
    cli("train", "data=s_curve", "model=lwgan_nested", "logger=none", *sizes, *QUICK)
    assert rankwise.load(tmp_path / "run").intrinsic_dimension == 2
    assert not (tmp_path / "run/checkpoint.pt").exists()


@pytest.mark.parametrize(
    ("key", "cause"), [("init_from=run", "no effect"), ("data.augment=flip", "would change")]
)
def test_keys_for_training_are_refused_without_a_generator(cli, table, tmp_path, key, cause):
    assert cause in cli("dimension", "x.csv", QUICK[0], key, "out=new", expect=2).err
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"data.transfrom": "log"}, r"Did you mean data\.transform"),
        ({"steps": 5}, "no setting steps"),
        ({"data.transform": "cube"}, "must be one of"),
        ({"data.transpose": "false"}, "must be bool"),
        ({"model.components": 0}, "at least 1"),
    ],
)
def test_bad_settings_are_named(table, settings, cause):
    with pytest.raises(rankwise.InputError, match=cause):
        IntrinsicDimension(settings=settings).fit(table)


def test_one_column_is_a_line_and_one_series_needs_a_delay():
    series = np.sin(0.37 * np.arange(400))
    assert IntrinsicDimension().fit(series[:, None]).dimension_ == 1
    assert IntrinsicDimension(settings={"data.delay": 4}).fit(series).dimension_ == 1
    with pytest.raises(rankwise.InputError, match=r"data\.delay"):
        IntrinsicDimension().fit(series)


def test_images_are_measured_and_plotted():
    centres = np.random.default_rng(0).uniform(4, 12, (300, 2, 1, 1))
    spots = np.exp(-((np.indices((16, 16)) - centres) ** 2).sum(1) / 12)
    model = IntrinsicDimension().fit(spots)
    assert (model.dimension_, model.n_features_in_, model.dimension_pw_.shape) == (2, 256, (300,))
    evidence, places = model.plot().axes
    assert list(evidence.lines[1].get_ydata()) == model.metrics_["growths"]
    assert sum(len(each.get_offsets()) for each in places.collections) == 300

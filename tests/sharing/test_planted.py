"""Marked rows and images reach no shared file, with any model, unless `show_data=true`."""

import json
import shutil
import zipfile

import numpy as np
import planted
import pytest
import torch

from pages import own_text, page_data, panel
from rankwise.models import FAMILIES, previews
from rankwise.models.generative.model import GenerativeModel
from rankwise.models.generative.sampling import Sampler
from rankwise.nets import mlp
from support import ROOT, TINY_REFINER, overrides, result

COMMON = "trainer.accelerator=cpu batch_size=16 log_every=4 logger=[wandb,tensorboard]"
GENERATIVE = "steps=8 model.latent_dim=2 evaluation.repeats=2"
WARMED = f"{GENERATIVE} model.unroll_steps=2 model.autoencoder_steps=2"
CLASSIFIER = "epochs=1 attack=fgsm attack.epsilon=0.02 evaluation.pgd_steps=2"
MODELS = {
    "lwgan": f"model=lwgan {WARMED}",
    "iwgan": f"model=iwgan {WARMED}",
    "wae": f"model=wae {WARMED}",
    "wgan": f"model=wgan_gp {GENERATIVE}",
    "nested": f"model=lwgan_nested {GENERATIVE} model.unroll_steps=2 model.generate=true",
    "classifier": f"model=nn_5_10_2 {CLASSIFIER} evaluation.rademacher_draws=0",
    "cnn": f"model=all_conv model.width=2 {CLASSIFIER}",
    "small_cnn": f"model=small_cnn {CLASSIFIER}",
    "trained": "model=trained model.weights=weights.pt model.net._target_=rankwise.nets.mlp "
    "+model.net.hidden=[4] attack=fgsm attack.epsilon=0.02 evaluation.pgd_steps=2",
}
DATA = {
    "narrow": "data=file data.path=narrow.csv",
    "wide": "data=file data.path=wide.csv",
    "zip": "data=file data.path=faces.zip",
    "folder": "data=file data.path=faces",
    "dataset": "data=own_images data._target_=planted_faces.Faces +data.root=faces",
}
ROWS = {("report", "row"), ("report", "projection"), ("wandb", "figure")}
PROJECTIONS = {("report", "projection"), ("wandb", "figure")}
IMAGES = {("report", "image"), ("report", "figure"), ("wandb", "figure")}
NAMES = {("report", "ID")}
QUICK = [
    ("classifier", "narrow", ROWS | NAMES | {("report", "attacked row")}),
    ("wae", "zip", IMAGES | NAMES),
]
SLOW = [
    ("wae", "narrow", ROWS),
    ("lwgan", "wide", PROJECTIONS),
    ("lwgan", "folder", IMAGES | NAMES),
    ("lwgan", "dataset", IMAGES),
    ("iwgan", "narrow", ROWS),
    ("wgan", "narrow", ROWS),
    ("wgan", "zip", IMAGES | NAMES),
    ("nested", "wide", PROJECTIONS | NAMES | {("wandb", "ID")}),
    ("nested", "zip", IMAGES | NAMES | PROJECTIONS),
    ("classifier", "dataset", IMAGES),
    ("cnn", "folder", {("report", "image")} | NAMES),
    ("small_cnn", "zip", {("report", "image")} | NAMES),
    ("trained", "zip", {("report", "image")} | NAMES),
]


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    planted.write_inputs(tmp_path)
    planted.write_own_dataset(tmp_path)
    network = mlp(in_shape=(1, planted.SIDE, planted.SIDE), out_shape=(2,), hidden=[4])
    torch.save(network.state_dict(), tmp_path / "weights.pt")


def command(family, data, *more):
    words = f"{COMMON} {MODELS[family]} {DATA[data]}".split()
    if family == "trained":
        words = [word for word in words if not word.startswith(("batch_size", "log_every"))]
    if family in ("lwgan", "iwgan", "wae") and data not in ("narrow", "wide"):
        words += TINY_REFINER
    return ["train", *words, *more]


def test_every_family_of_models_is_searched():
    assert {case[0] for case in QUICK + SLOW} == set(FAMILIES)


@pytest.mark.parametrize(
    ("family", "data", "expected"),
    [
        pytest.param(*case, id=f"{case[0]}-{case[1]}", marks=[pytest.mark.slow] * (case in SLOW))
        for case in QUICK + SLOW
    ],
)
def test_records_are_shared_only_under_show_data(cli, tmp_path, family, data, expected):
    run = tmp_path / "run"
    cli(*command(family, data, "out=run"))
    cli("report", "run", "--tables")
    assert result(run)["config"]["model"]["family"] == family
    assert {path.relative_to(run).parts[0] for path in planted.shared_files(run)} >= {
        *("report.html", "tables", "wandb", "tensorboard")
    }
    assert planted.leaks(run) == set()
    assert "more note" not in own_text(run)  # each kind of note is known, so none is withheld
    assert list(run.glob("figures/*.png")) or family == "trained"

    cli(*command(family, data, "out=run", "show_data=true"))
    cli("report", "run", "--tables")
    assert planted.leaks(run) >= expected

    cli("report", "run", "show_data=false")
    assert {channel for channel, _ in planted.leaks(run)} <= {"wandb"}


@pytest.mark.parametrize(("data", "kind"), [("narrow", "attacked row"), ("zip", "image")])
def test_verdicts_and_counterexamples_stay_at_home(cli, tmp_path, data, kind):
    rows = planted.table()
    rows.loc[::30, "label"] = rows["id"]  # labels that name one person each
    rows.to_csv("named.csv", index=False)
    more = ["data.path=named.csv", "data.test_path=named.csv"] * (data == "narrow")
    cli("train", *overrides(*more, "logger=none", base=command("classifier", data)[1:]), "out=run")
    cli("evaluate", "run", "-m", "attack.epsilon=0.01,0.03")
    run = tmp_path / "run"
    assert planted.MARK in (run / "verdicts.csv").read_text()
    assert planted.leaks(run) == set()
    titles = {each["title"] for each in page_data(run)["runs"][0]["panels"]}
    assert titles >= {"Errors by class", "Proved and attacked error against ε"}
    assert "Counterexamples" not in titles

    cli("report", "run", "show_data=true")
    shown = panel(page_data(run)["runs"][0]["panels"], "Counterexamples")
    page = f'<script id="data">{json.dumps(shown, separators=(",", ":"))}</script>'
    (run / "report.html").write_text(page)
    assert planted.leaks(run) >= {("report", kind), ("report", "ID")}


@pytest.mark.slow
def test_a_sweep_shares_no_records(cli, tmp_path):
    words = [word for word in command("wae", "narrow") if word != "model=wae"]
    sweep = [*words, "-m", "model=wae,lwgan", "hydra.launcher.workers=1", "figures=true"]
    cli(*sweep, "out=sweep")
    assert planted.leaks(tmp_path / "sweep") == set()
    titles = [each["title"] for each in page_data(tmp_path / "sweep")["reviews"][0]["panels"]]
    assert {"Real", "Generated: wae", "Generated: lwgan", "Codes: wae"} <= set(titles)
    cli(*sweep, "out=sweep", "show_data=true")
    assert planted.leaks(tmp_path / "sweep") >= ROWS | {("wandb", "row")}


@pytest.mark.parametrize(("data", "kind"), [("narrow", "row"), ("zip", "image")])
def test_a_generator_that_learned_its_data_by_heart_gives_none_of_it_away(
    cli, monkeypatch, tmp_path, data, kind
):
    def by_heart(self, n, stream, label=None):
        if data == "narrow":
            rows = planted.table()[["age", "salary"]].dropna().to_numpy()[20:]
            return torch.from_numpy(self.layout.from_numbers(rows[np.arange(n) % len(rows)]))
        real = torch.tensor(planted.images())[torch.arange(n) % planted.IMAGES, None] / 255
        return 0.25 + real / 2  # faded, as an autoencoder's copies are

    monkeypatch.setattr(Sampler, "sample", by_heart)
    cli(*command("wae", data, "out=run", "figures=false", "logger=none"))
    cli("report", "run")
    assert planted.leaks(tmp_path / "run") == set()
    cli("report", "run", "show_data=true")
    generated = panel(page_data(tmp_path / "run")["runs"][0]["panels"], "Generated")
    page = f'<script id="data">{json.dumps(generated, separators=(",", ":"))}</script>'
    (tmp_path / "run" / "report.html").write_text(page)
    assert ("report", kind) in planted.leaks(tmp_path / "run")


def test_pdfs_hold_what_the_page_does_and_those_with_records_stand_apart(cli, tmp_path):
    cli(*command("trained", "zip", "out=run", "logger=none"))
    cli("report", "run", "--figures", "show_data=true")
    cli("report", "run", "--figures")
    shared, private = (
        {path.stem for path in tmp_path.glob(f"run/{folder}/*.pdf")}
        for folder in ("figures", "figures/with_data")
    )
    assert shared == {"errors_by_class", "proved_and_attacked_error_against_epsilon"}
    assert private - shared == {"clean", "attacked", "counterexamples"}


def test_what_a_new_model_draws_is_withheld_until_it_is_listed(cli, monkeypatch, tmp_path):
    def preview(self, data, metrics):
        return previews.image_previews({"Nearest real images": data.train.x[:9]})

    def draw(result, folder):
        folder.figures.mkdir()
        shutil.copy(next(tmp_path.glob("faces/*/*.png")), folder.figures / "neighbours.png")

    monkeypatch.setattr(GenerativeModel, "preview", preview)
    monkeypatch.setattr("rankwise.runs.job.write_figures", draw)
    cli(*command("wae", "zip", "out=run", "logger=wandb"))
    cli("report", "run")
    assert planted.leaks(tmp_path / "run") == set()
    cli("report", "run", "show_data=true")
    assert ("report", "image") in planted.leaks(tmp_path / "run")


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_the_report_of_an_older_run_holds_none_of_its_records(cli, tmp_path, release):
    stored = tmp_path / "stored"
    with zipfile.ZipFile(ROOT / "tests" / "released" / release / "runs.zip") as archive:
        archive.extractall(stored)
    for path in stored.glob("*/result.json"):
        if result(path.parent)["config"]["data"]["name"] != "file":
            shutil.rmtree(path.parent)
    shutil.rmtree(stored / "sweep", ignore_errors=True)
    cli("report", "stored", "--tables")
    assert planted.leaks(stored) == set()
    titles = {each["title"] for run in page_data(stored)["runs"] for each in run["panels"]}
    assert "Marginals" in titles
    assert ("Generated" if release == "format_1" else "Local dimension") in titles
    cli("report", "stored", "show_data=true")
    assert planted.leaks(stored) >= {("report", "projection"), ("report", "figure")}

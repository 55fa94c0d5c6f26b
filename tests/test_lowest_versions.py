"""The lowest versions that pyproject.toml allows can run the main commands."""

import os
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pages import page_data
from support import ROOT, TINY_CLASSIFIER, call, overrides, result, write_mnist

pytestmark = pytest.mark.slow


def install_lowest(folder):
    """Except torch, whose build depends on the machine and takes gigabytes: it is linked to the
    installed one. The rest comes from the package index.
    """
    uv, torch = [sys.executable, "-m", "uv"], distribution("torch")
    call(*uv, "venv", "--python", sys.executable, folder)
    (folder / "excluded.txt").write_text("torch\n")
    install = [*uv, "pip", "install", "--python", folder, "--excludes", folder / "excluded.txt"]
    extras = [f"--extra={name}" for name in ("slurm", "joblib", "tensorboard")]
    call(*install, "--resolution=lowest-direct", "-r", ROOT / "pyproject.toml", *extras)
    call(
        *install,
        *(
            each
            for each in torch.requires
            if ";" not in each and not each.startswith(("nvidia", "cuda", "triton"))
        ),
    )
    call(*install, "--no-deps", ROOT)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    beside = Path(torch.locate_file(""))
    for name in {file.parts[0] for file in torch.files} - {".."}:
        (site / name).symlink_to(beside / name)
    if (beside / "nvidia").exists():  # a CUDA build's libraries
        (site / "nvidia").symlink_to(beside / "nvidia")


def test_the_lowest_versions_of_all_but_torch_run_the_main_commands(tmp_path):
    install_lowest(tmp_path / "lowest")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def rankwise(*arguments):
        return call(tmp_path / "lowest/bin/rankwise", *arguments, cwd=tmp_path, env=environment)

    angles = np.random.default_rng(0).uniform(0, 6, 400)
    table = pd.DataFrame({"a": np.cos(angles), "b": np.sin(angles), "c": angles})
    table.to_csv(tmp_path / "curve.csv", index=False)
    table.to_excel(tmp_path / "curve.xlsx", index=False)
    table.to_parquet(tmp_path / "curve.parquet")
    write_mnist(tmp_path / "mnist")
    cnn = ["data=mnist", "data.root=.", "model=all_conv", "model.width=2", "epochs=1"]
    robust = ["attack=pgd", "figures=true", "logger=tensorboard"]
    grid = ["model.lambda3=0,0.01", "seed=0,1", "logger=wandb", "hydra.launcher.workers=1"]

    rankwise("train", *overrides("figures=true", "logger=wandb", "out=runs/lwgan"))
    rankwise("train", *overrides(*robust, "out=runs/robust", base=TINY_CLASSIFIER))
    rankwise("train", *cnn, "logger=none", "out=runs/cnn")
    assert "Selected λ3" in rankwise("train", "-m", *overrides(*grid, "out=runs/sweep"))
    rankwise("dimension", "curve.xlsx", "steps=20", "logger=none", "out=runs/curve")
    for name in ("lwgan", "robust", "cnn", "sweep/lambda3-0_seed-1", "curve"):
        assert result(tmp_path / "runs" / name)["status"] == "finished"
    assert (tmp_path / "runs/robust/figures/decision_boundary.png").exists()

    rankwise("evaluate", "runs/robust", "attack=fgsm")
    rankwise("sample", "runs/lwgan", "-o", "samples.csv")
    rankwise("encode", "runs/curve", "curve.parquet", "-o", "codes.csv")
    rankwise("summarize", "runs/sweep")
    rankwise("report", "runs", "-o", "report.html")
    assert len(pd.read_csv(tmp_path / "codes.csv")) == 400
    assert pd.read_csv(tmp_path / "samples.csv").shape[1] == 3
    assert len(page_data(tmp_path)["runs"]) == len(list(tmp_path.glob("runs/**/result.json")))

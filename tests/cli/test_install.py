"""The package works away from its checkout."""

import os
import shutil
import sys

import pytest

from pages import page_data
from support import ROOT, call, overrides, result, spawn, wait_for_step


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_a_users_project(tmp_path, source):
    project, site = tmp_path / "project", tmp_path / "site"
    for name in ("src", "conf", "experiments"):
        shutil.copytree(
            ROOT / name, project / name, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__")
        )
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, project)
    pip = [sys.executable, "-m", "pip"]
    local = ["--no-deps", "--no-index", "--no-build-isolation"]
    if source == "wheel":
        call(*pip, "wheel", *local, "--wheel-dir", tmp_path, project)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = [
            "git",
            "-C",
            project,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "test"]):
            call(*git, *arguments)
        requirement = f"git+{project.as_uri()}"
    call(*pip, "install", *local, "--target", site, requirement)

    for folder, installed in [
        ("src/rankwise", "rankwise"),
        ("conf", "rankwise/conf"),
        ("experiments", "rankwise/experiments"),
        ("src/hydra_plugins", "hydra_plugins"),
    ]:
        for path in (project / folder).rglob("*.*"):
            assert (site / installed / path.relative_to(project / folder)).exists()
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    found = call(
        sys.executable, "-c", "import rankwise.conf; print(rankwise.conf.__file__)", **options
    )
    assert found.startswith(str(site))
    use_the_example_project(tmp_path / "mine", options["env"], site / "bin/rankwise")


def use_the_example_project(folder, environment, program):
    shutil.copytree(ROOT / "examples/own_parts", folder)
    options = {"cwd": folder, "env": environment}
    grid = [
        "model=my_lwgan",
        "model.lambda3=0,0.1",
        "steps=60",
        "model.autoencoder_steps=6",
        "checkpoint_seconds=0",
        "out=sweep",
    ]
    command = ["train", "-m", "--config-dir=conf", *overrides(*grid, "hydra.launcher.workers=1")]
    process = spawn(*command, **options)
    wait_for_step(process, folder / "sweep/lambda3-0", 5)
    process.kill()
    process.communicate()
    assert result(folder / "sweep/lambda3-0")["status"] == "running"
    assert "Selected λ3" in call(program, *command, **options)
    data = page_data(folder / "sweep")
    assert [run["curves"]["step"][-1] for run in data["runs"]] == [60, 60]
    assert len(data["runs"][0]["curves"]["cycle"]) == 15
    run = "rankwise.load('mine/sweep/lambda3-0', trust_code=True)"
    script = f"import rankwise; print({run}.sample(4).shape)"
    assert (
        call(sys.executable, "-c", script, cwd=folder.parent, env=environment).strip() == "(4, 3)"
    )

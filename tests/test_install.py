"""The package works away from its checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT, overrides, result


def call(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_trains(tmp_path, source):
    project, site = tmp_path / "project", tmp_path / "site"
    for name in ("src", "conf", "experiments"):
        shutil.copytree(
            ROOT / name, project / name, ignore=shutil.ignore_patterns("*.egg-info", "__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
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
    call(site / "bin/rankwise", "train", "-m", *overrides("seed=0,1", "out=sweep"), **options)
    assert result(tmp_path / "sweep/seed-1")["status"] == "finished"

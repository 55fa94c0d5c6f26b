import gc
import os
import tempfile
import threading
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

# Before torch or W&B is imported: one thread a test, and none of the developer's credentials.
_home = tempfile.TemporaryDirectory(prefix="rankwise-tests-")
for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ.update(
    OMP_NUM_THREADS="1",
    NETRC=f"{_home.name}/netrc",
    WANDB_BASE_URL="http://127.0.0.1:9",
    WANDB_ERROR_REPORTING="false",
    **{f"WANDB_{kind}_DIR": _home.name for kind in ("CONFIG", "CACHE", "DATA")},
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption(
        "--imitation-gpu", action="store_true", help="run tests/devices on tests/imitation_gpu.py"
    )


def pytest_collection_finish():
    gc.freeze()  # or each collection walks through all that torch and Lightning have loaded


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the `rankwise` command in this process, in an empty folder."""
    from rankwise.cli.main import main

    monkeypatch.chdir(tmp_path)
    # Or a busy machine would decide whether a tiny run gets a page.
    monkeypatch.setattr("rankwise.report.page.live.LONG_RUN_SECONDS", 3600)

    def run(*arguments, expect=0):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code or 0
        outcome = Outcome(status, *capsys.readouterr())
        assert status == expect, outcome
        return outcome

    return run


@pytest.fixture
def train(cli, tmp_path):
    """Trains a tiny model into a named folder, and returns the folder."""
    from support import TINY, overrides

    def run(name, *extra, base=TINY, expect=0):
        cli("train", *overrides(*extra, base=base), f"out={tmp_path / name}", expect=expect)
        return tmp_path / name

    return run


@pytest.fixture
def sweep(cli, tmp_path):
    """Like `train`, for a sweep, which it keeps in this process."""
    from support import TINY, overrides

    def run(name, *extra, base=TINY, expect=0):
        grid = overrides(
            *extra, "hydra.launcher.workers=1", "hydra.launcher.max_stack=64", base=base
        )
        cli("train", "-m", *grid, f"out={tmp_path / name}", expect=expect)
        return tmp_path / name

    return run


@pytest.fixture
def gpu(request, monkeypatch):
    """The device that `trainer.accelerator=auto` finds: a CUDA GPU, or its imitation."""
    import torch

    if request.config.getoption("--imitation-gpu"):
        import imitation_gpu

        imitation_gpu.install(monkeypatch)
        return imitation_gpu.DEVICE
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU, or --imitation-gpu")
    return torch.device("cuda", 0)


@pytest.fixture
def real_data():
    from support import REAL_DATA

    if REAL_DATA is None:
        pytest.skip("needs real data: set RANKWISE_DATA to a folder that holds mnist/")
    return Path(REAL_DATA)


@pytest.fixture
def serve():
    """Starts a server on this machine's loopback address, and returns its URL."""
    servers = []

    def start(handler):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()

import hashlib
import io
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch

from rankwise.data import cifar
from rankwise.data.cifar import cifar10
from rankwise.errors import InputError

NAMES = ("data_batch_1.bin", "data_batch_3.bin", "test_batch.bin")


def records(name):
    rows = np.random.default_rng(NAMES.index(name)).integers(256, size=(20, 3073), dtype=np.uint8)
    rows[:, 0] %= 10
    return rows


def write_archive(path, folder="cifar-10-batches-bin"):
    with tarfile.open(path, "w:gz") as archive:
        for name in NAMES:
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = records(name).size
            archive.addfile(member, io.BytesIO(records(name).tobytes()))


@pytest.fixture(autouse=True)
def mirror(tmp_path, serve, monkeypatch):
    """Where the archive is fetched from. It is not there until a test writes it."""
    (folder := tmp_path / "mirror").mkdir()
    url = serve(partial(SimpleHTTPRequestHandler, directory=folder))
    monkeypatch.setattr(cifar, "URL", f"{url}/{cifar.ARCHIVE}")
    return folder / cifar.ARCHIVE


@pytest.fixture
def batches(tmp_path):
    (folder := tmp_path / "root/cifar-10-batches-bin").mkdir(parents=True)
    for name in NAMES:
        records(name).tofile(folder / name)
    return folder


def test_a_part_of_the_official_layout(batches):
    data = cifar10(0, str(batches.parent))
    assert "Found 40 of CIFAR-10's 50,000 training images and 20 test" in data.notes[0]
    assert [len(data.train), len(data.validation), len(data.test)] == [36, 4, 20]
    last = records(NAMES[1])[-1]
    assert data.validation.y[-1] == last[0]
    assert data.validation.x[-1, 2, 3, 5] == pytest.approx(last[1 + 2048 + 3 * 32 + 5] / 255)
    fewer = cifar10(1, str(batches), n_train=5)
    assert torch.equal(fewer.train.x, data.train.x[:5])
    assert fewer.digest == data.digest
    with pytest.raises(InputError, match="n_test=21"):
        cifar10(0, str(batches), n_test=21)
    (batches / NAMES[1]).unlink()
    assert cifar10(0, str(batches)).digest != data.digest


def test_damaged_and_missing_files_are_named(batches):
    for content, message in [(b"\0" * 5000, "is truncated"), (b"\xff" * 3073, "has labels above")]:
        (batches / NAMES[1]).write_bytes(content)
        with pytest.raises(InputError, match=f"{NAMES[1]} {message}"):
            cifar10(0, str(batches))
    (batches / NAMES[2]).unlink()
    with pytest.raises(InputError, match=f"has no {NAMES[2]}"):
        cifar10(0, str(batches))


def test_a_download_is_checked_and_writes_only_the_archive(batches, mirror, tmp_path, monkeypatch):
    root = tmp_path / "new"
    write_archive(mirror, folder="../outside")
    with pytest.raises(InputError, match="failed its checksum"):
        cifar10(0, str(root))
    monkeypatch.setattr(cifar, "MD5", hashlib.md5(mirror.read_bytes()).hexdigest())
    assert cifar10(0, str(root)).digest == cifar10(0, str(batches)).digest
    assert list(root.iterdir()) == [root / cifar.ARCHIVE]
    assert not (tmp_path / "outside").exists()
    mirror.unlink()
    assert len(cifar10(0, str(root)).test) == 20
    (root / cifar.ARCHIVE).write_bytes((root / cifar.ARCHIVE).read_bytes()[:9000])
    with pytest.raises(InputError, match="gz is truncated"):
        cifar10(0, str(root))


def test_the_pickled_version_is_recognised(tmp_path):
    (tmp_path / "cifar-10-batches-py").mkdir()
    with pytest.raises(InputError, match=r"Python version.*download failed"):
        cifar10(0, str(tmp_path))


def test_real_cifar(real_data):
    if not (real_data / cifar.FOLDERS[0]).is_dir():
        pytest.skip("needs cifar-10-batches-bin/ in RANKWISE_DATA")
    data = cifar10(0, str(real_data), n_train=5)
    assert data.train.y.tolist() == [6, 9, 9, 4, 1]
    assert data.test.y.bincount().tolist() == [1000] * 10

"""A damaged file in a cache is made again, and changes no result."""

import ctypes
import gzip
import hashlib
import os
import shutil
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import torch

from rankwise.data import digits
from rankwise.errors import InputError
from rankwise.metrics.images import classifier, dinov2
from rankwise.models.classifier.kernel import library
from rankwise.record.cache import read_cached, write_cached
from rankwise.training.compile_cache import drop_damaged_kernels
from support import write_mnist


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0x40]) + content[middle + 1 :]


DAMAGES = {
    "truncated": lambda content: content[: len(content) // 3],
    "empty": lambda content: b"",
    "zeroed": lambda content: bytes(len(content)),
    "one bit": flipped,
}


@pytest.fixture(autouse=True)
def user_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
    return tmp_path / "rankwise"


def damage(path, change):
    """In a new file, since this process may have mapped the old one."""
    content = change(path.read_bytes())
    path.unlink()
    path.write_bytes(content)


@pytest.mark.parametrize("change", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_counts_as_missing(user_cache, change):
    write_cached(path := user_cache / "a", b"content" * 50)
    assert read_cached(path) == b"content" * 50
    assert read_cached(shutil.copy(path, user_cache / "b")) is None
    damage(path, change)
    assert read_cached(path) is None


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_truncated_kernel_is_rebuilt_before_it_is_loaded(user_cache, monkeypatch):
    compiled, builds, build = library.compiled.__wrapped__, [], library._built
    monkeypatch.setattr(library, "_built", lambda *given: builds.append(1) or build(*given))
    assert isinstance(compiled((2, 2)), ctypes.CDLL)
    (path,) = (user_cache / "kernels").iterdir()
    whole = path.read_bytes()
    compiled((2, 2))
    assert len(builds) == 1
    damage(path, DAMAGES["truncated"])
    assert compiled((2, 2)).train
    assert (len(builds), len(path.read_bytes())) == (2, len(whole))


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")
def test_only_damaged_kernels_leave_torchs_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    whole = Path(torch._C.__file__).read_bytes()
    kept = {f"aa/c{'a' * 51}.main.so": whole, "aa/mine.so": b""}
    damaged = {
        f"{kind[:2]}/c{'b' * 51}.so": DAMAGES[kind](whole)
        for kind in ("truncated", "empty", "zeroed")
    }
    for name, content in (kept | damaged).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        os.utime(tmp_path / name, (1, 1))
    drop_damaged_kernels()
    assert set(tmp_path.glob("*/*")) == {tmp_path / name for name in kept}


def test_a_damaged_feature_classifier_is_trained_again(user_cache):
    images, labels = torch.rand(4, 1, 8, 8), torch.tensor([0, 1, 0, 1])

    def weights():
        network = classifier.trained_classifier(images, labels, torch.device("cpu"))
        return network.provenance.weights_sha256

    first = weights()
    (path,) = (user_cache / "classifiers").iterdir()
    for change in DAMAGES.values():
        damage(path, change)
        assert weights() == first


def test_a_damaged_download_is_fetched_again_but_a_users_copy_is_not(
    user_cache, tmp_path, serve, monkeypatch
):
    write_mnist(site := tmp_path / "site")
    for file in [file for file in site.iterdir() if file.suffix != ".gz"]:
        file.with_suffix(".gz").write_bytes(gzip.compress(file.read_bytes()))
    md5 = {file.stem: hashlib.md5(file.read_bytes()).hexdigest() for file in site.glob("*.gz")}
    monkeypatch.setattr(digits, "MD5", md5)
    monkeypatch.setattr(
        digits, "URL", serve(partial(SimpleHTTPRequestHandler, directory=site)) + "/"
    )
    monkeypatch.delenv("RANKWISE_DATA", raising=False)
    name, digest = "mnist/train-images-idx3-ubyte.gz", digits.mnist(0).digest
    for change in DAMAGES.values():
        damage(user_cache / name, change)
        assert digits.mnist(0).digest == digest
    own = shutil.copytree(user_cache, tmp_path / "own")
    damage(own / name, DAMAGES["truncated"])
    with pytest.raises(InputError, match="is truncated"):
        digits.mnist(0, str(own))


@pytest.mark.parametrize("name", dinov2.FILES)
def test_damaged_dinov2_files_are_downloaded_again(tmp_path, monkeypatch, name):
    hub = pytest.importorskip("huggingface_hub")
    whole = {dinov2.CONFIG: b'{"model_type": "dinov2"}', dinov2.WEIGHTS: b"weights"}

    def download(repository, file, local_files_only=False, force_download=False):
        if force_download or not (tmp_path / file).exists():
            (tmp_path / file).write_bytes(whole[file])
        return str(tmp_path / file)

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(dinov2, "SHA256", hashlib.sha256(b"weights").hexdigest())
    monkeypatch.setattr(hub, "hf_hub_download", download)
    monkeypatch.setattr(hub, "get_hf_file_metadata", offline)
    assert dinov2._standard_folder() == tmp_path
    damage(tmp_path / name, DAMAGES["truncated"])
    with pytest.raises(InputError, match="is damaged in Hugging Face's cache"):
        dinov2._standard_folder()
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda *_, **__: None)
    assert (dinov2._standard_folder() / name).read_bytes() == whole[name]

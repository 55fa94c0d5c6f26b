import gzip
import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
from scipy import stats

import rankwise.data
from rankwise.data import digits, manifolds
from rankwise.errors import InputError
from support import idx_bytes, write_mnist


def draw(name):
    return getattr(manifolds, name)(4000, np.random.default_rng(0))


def test_the_s_curve_is_two_joined_arcs():
    x1, x2, x3 = draw("s_curve").T
    np.testing.assert_allclose(x1**2 + (np.abs(x3) - 1) ** 2, 1)
    assert stats.kstest(x2, "uniform", (0, 2)).pvalue > 0.01


def test_the_swiss_roll_is_a_spiral():
    x = draw("swiss_roll")
    t = np.linalg.norm(x, axis=1)
    np.testing.assert_allclose(x[:, 0] + 1j * x[:, 1], t * np.exp(1j * t))
    assert stats.kstest(t, "uniform", (1.5 * np.pi, 3 * np.pi)).pvalue > 0.01


def test_the_hyperplane_follows_its_formula():
    x = draw("hyperplane")
    np.testing.assert_allclose(x[:, 4], x[:, 0] + x[:, 1] + x[:, 2] + x[:, 3] ** 2)
    np.testing.assert_allclose(np.cov(x[:, :4].T), np.eye(4), atol=0.08)


@pytest.mark.parametrize(
    ("name", "means"),
    [
        ("ring", 2 * np.exp(2j * np.pi * np.arange(8) / 8)),
        ("grid", [2 * i + 2j * j for i in range(-2, 3) for j in range(-2, 3)]),
    ],
)
def test_the_mixtures_have_their_modes(name, means):
    distances = np.abs((draw(name) @ [1, 1j])[:, None] - np.array(means))
    assert len(set(distances.argmin(1))) == len(means)
    assert np.sqrt(np.mean(distances.min(1) ** 2) / 2) == pytest.approx(0.02, rel=0.05)


def test_synthetic_splits_are_separate_and_follow_the_seed():
    data = rankwise.data.s_curve(0, 50, 50, 50)
    assert len(torch.cat([data.train.x, data.validation.x, data.test.x]).unique(dim=0)) == 150
    assert torch.equal(rankwise.data.s_curve(0, 10, 20, 50).test.x, data.test.x)
    assert not torch.equal(rankwise.data.s_curve(1, 50, 50, 50).test.x, data.test.x)


@pytest.mark.parametrize("folder", ["mnist", "MNIST/raw", "."])
@pytest.mark.parametrize("compress", [True, False])
def test_mnist_is_read_in_each_layout(tmp_path, monkeypatch, folder, compress):
    arrays = write_mnist(tmp_path / folder, compress)
    monkeypatch.setenv("RANKWISE_DATA", str(tmp_path))
    data = rankwise.data.mnist(seed=0)
    assert [len(data.train), len(data.validation), len(data.test)] == [200, 40, 60]
    read = torch.cat([data.train.x, data.validation.x])[:, 0] * 255
    np.testing.assert_allclose(read, arrays["train-images-idx3-ubyte"], atol=1e-4)


def test_one_digit_and_a_count_can_be_chosen(tmp_path):
    arrays = write_mnist(tmp_path)
    data = rankwise.data.mnist(0, str(tmp_path), digit=0, n_train=5)
    assert data.train.y.tolist() == [0] * 5
    np.testing.assert_allclose(
        data.test.x[:, 0] * 255, arrays["t10k-images-idx3-ubyte"][::10], atol=1e-4
    )
    with pytest.raises(InputError, match="n_test=7, but that split has 6"):
        rankwise.data.mnist(0, str(tmp_path), digit=0, n_test=7)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda content: content[:-100], "is truncated"),
        (lambda content: gzip.decompress(content)[:-1], "is truncated"),
        (lambda content: b"", "is truncated"),
        (lambda content: content[:50] + bytes(50) + content[100:], "cannot be read"),
        (lambda content: b"<html>Too many requests</html>", "not a 3-dimensional IDX"),
        (lambda content: idx_bytes(np.zeros((3, 28, 28))), "with a digit each"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, damage, expected):
    write_mnist(tmp_path)
    path = tmp_path / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"t10k-images.*{expected}"):
        rankwise.data.mnist(0, str(tmp_path))


@pytest.fixture
def mirror(tmp_path, serve, monkeypatch):
    folder = tmp_path / "mirror"
    write_mnist(folder)
    monkeypatch.setattr(
        digits, "URL", serve(partial(SimpleHTTPRequestHandler, directory=folder)) + "/"
    )
    return folder


def test_missing_files_are_downloaded(mirror, tmp_path, monkeypatch):
    sums = {path.stem: hashlib.md5(path.read_bytes()).hexdigest() for path in mirror.iterdir()}
    monkeypatch.setattr(digits, "MD5", sums)
    data = rankwise.data.mnist(0, str(tmp_path / "root"))
    assert data.digest == rankwise.data.mnist(0, str(mirror)).digest
    assert len(list((tmp_path / "root/mnist").iterdir())) == 4


def test_a_download_with_the_wrong_checksum_is_not_kept(mirror, tmp_path):
    with pytest.raises(InputError, match="failed its checksum"):
        rankwise.data.mnist(0, str(tmp_path / "root"))
    assert not list((tmp_path / "root/mnist").iterdir())


def test_real_mnist(real_data):
    data = rankwise.data.mnist(0, str(real_data))
    assert [len(data.train), len(data.validation), len(data.test)] == [50_000, 10_000, 10_000]
    assert data.train.y[:5].tolist() == [5, 0, 4, 1, 9]
    assert data.train.x.mean().item() == pytest.approx(0.131, abs=0.001)

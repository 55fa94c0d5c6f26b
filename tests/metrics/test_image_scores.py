import hashlib
import json
import runpy
import shutil
import sys
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import linalg
from scipy.spatial.distance import cdist
from torch import nn

from faces import ORL_ZIP, face_images
from fidelity import import_torch_fidelity
from rankwise.data import mnist
from rankwise.errors import InputError
from rankwise.metrics.images import (
    FeatureNetwork,
    Features,
    Provenance,
    extract,
    image_scores,
    inception_weights,
    load_features,
    statistics,
)
from rankwise.metrics.images.classifier import trained_classifier
from support import REAL_DATA, ROOT

PLAIN = Provenance("plain", "pixels", "none", "0", True, "none")


def stream(seed=0):
    return torch.Generator().manual_seed(seed)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=stream(seed), dtype=torch.float64)


def uniform(*shape, seed=0):
    return torch.rand(shape, generator=stream(seed))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(statistics, "BLOCK_ROWS", 16)


@pytest.fixture(scope="module")
def torch_fidelity():
    return import_torch_fidelity()


@pytest.fixture(scope="module")
def inception_file(tmp_path_factory, torch_fidelity):
    """Random weights that keep the activations' scale, in the standard file's old format."""
    from rankwise.metrics.images.inception import Inception

    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in Inception().state_dict().items()}
    state = {}
    for seed, (name, shape) in enumerate(sorted(shapes.items())):
        noise = uniform(*shape, seed=seed) * 2 - 1
        if len(shape) > 1:
            state[name] = noise * (6 / shape[1:].numel()) ** 0.5
        elif shape:
            state[name] = noise / 10 + name.endswith(("bn.weight", "running_var"))
    path = tmp_path_factory.mktemp("inception") / "random.pth"
    torch.save(state, path, _use_new_zipfile_serialization=False)
    return path


@pytest.fixture(scope="module")
def inception(inception_file):
    return load_features("inception", str(inception_file))


@pytest.fixture(scope="module")
def tiny_dinov2(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    config = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, patch_size=14, image_size=28
    )
    folder = tmp_path_factory.mktemp("dinov2")
    transformers.Dinov2Model(config).save_pretrained(folder)
    return folder


def with_moments(mean, covariance, n, seed):
    """A sample whose mean and covariance are exactly these."""
    x = normal(n, len(mean), seed=seed)
    white = torch.linalg.qr(x - x.mean(0)).Q * (n - 1) ** 0.5
    return mean + white @ torch.linalg.cholesky(covariance).T


def test_the_frechet_distance_matches_the_closed_form_for_gaussians():
    mean_a, mean_b = normal(2, 5) + 1e6
    a, b = (root @ root.T for root in normal(2, 5, 9))
    expected = (mean_a - mean_b).square().sum() + (a + b).trace()
    expected -= 2 * np.trace(linalg.sqrtm((a @ b).numpy())).real
    samples = with_moments(mean_a, a, 50, seed=1), with_moments(mean_b, b, 70, seed=2)
    assert statistics.frechet_distance(*samples) == pytest.approx(expected.item(), rel=1e-8)


def test_the_frechet_distance_holds_with_fewer_samples_than_features():
    x = normal(12, 2048)
    expected = (2 * x.mean(0) + 1).square().sum() + (3 - 1) ** 2 * x.var(0).sum()
    assert statistics.frechet_distance(x, 3 * x + 1) == pytest.approx(expected.item(), rel=1e-6)
    assert 0 <= statistics.frechet_distance(x, x) < 1e-3


def test_kid_matches_a_sum_over_pairs_and_its_subsets_are_unbiased():
    x, y = normal(12, 3), normal(12, 3, seed=1) + 1

    def mean_kernel(a, b):
        pairs = [(i, j) for i in range(12) for j in range(12) if a is not b or i != j]
        return np.mean([(a[i] @ b[j] / 3 + 1).item() ** 3 for i, j in pairs])

    expected = mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y)
    assert statistics.kernel_distances(x, y, 1, 12, stream()).item() == pytest.approx(expected)
    halves = statistics.kernel_distances(x, y, 400, 6, stream())
    assert 0 < abs(halves.mean() - expected) < 4 * halves.std() / 20


def test_precision_and_recall_match_brute_force():
    x, y = normal(50, 4), normal(41, 4, seed=1) / 2 + 1
    for points, support in ((x, y), (y, x)):
        radii = np.sort(cdist(support, support), axis=1)[:, 3]
        expected = (cdist(points, support) <= radii).any(axis=1).mean()
        assert 0 < expected < 1
        assert statistics.share_covered(points, support, k=3) == pytest.approx(expected)


def test_a_collapsed_generator_has_precision_but_no_recall():
    x = normal(40, 4).float()
    real, collapsed = Features(x, None, PLAIN), Features(x[:1].repeat(30, 1), None, PLAIN)
    scores = image_scores(real, collapsed, stream())
    assert (scores["precision_plain"], scores["recall_plain"]) == (1, pytest.approx(0, abs=0.04))
    assert (scores["plain_n_real"], scores["plain_n_generated"]) == (40, 30)
    assert scores == image_scores(real, collapsed, stream())


def test_the_inception_score_matches_equation_5_17():
    p = normal(30, 7).softmax(1)
    expected = (p * (p / p.mean(0)).log()).sum(1).mean().exp().item()
    assert statistics.inception_scores(p.log(), 1, stream()).item() == pytest.approx(expected)
    certain_of_five = 1e4 * torch.eye(9)[:5]
    assert statistics.inception_scores(certain_of_five, 1, stream()).item() == pytest.approx(5)


def test_features_that_cannot_be_scored_are_refused():
    real = Features(normal(9, 2), None, PLAIN)
    with pytest.raises(InputError, match="at least 4 real"):
        image_scores(real, real[:3], stream())
    with pytest.raises(ValueError, match="do not compare"):
        image_scores(real, replace(real, provenance=replace(PLAIN, resizing="other")), stream())


class Pixels(nn.Module):
    def forward(self, levels):
        assert len(levels) <= 32
        assert not torch.is_autocast_enabled("cpu")
        return levels.flatten(1), None


def test_real_and_generated_images_reach_the_network_alike():
    network = FeatureNetwork(Pixels(), PLAIN, torch.device("cpu"))
    stored = torch.arange(256, dtype=torch.uint8).reshape(64, 1, 2, 2)
    expected = stored.repeat(1, 3, 1, 1).flatten(1).float()
    jittered = (stored + (uniform(64, 1, 2, 2) - 0.5) * 0.9) / 255
    jittered[0, 0, 0, 0], jittered[-1, -1, -1, -1] = -3, 3
    with torch.autocast("cpu"):
        for batches in ([stored], iter(jittered.split(5))):
            assert torch.equal(extract(network, batches).vectors, expected)
    for batches, message in (
        ([jittered * torch.nan], "contain NaN"),
        ([torch.zeros(3, 4, 2, 2)], "grey or RGB"),
        ([], "no images"),
    ):
        with pytest.raises(InputError, match=message):
            extract(network, batches)


def test_resizing_starts_at_the_corner_and_repeats_the_edge(torch_fidelity):
    resize = torch_fidelity.feature_extractor_inceptionv3.interpolate_bilinear_2d_like_tensorflow1x
    resized = resize(torch.tensor([[[[0.0, 4], [8, 12]]]]), (4, 4), align_corners=False)
    assert resized[0, 0].tolist() == [[0, 2, 4, 4], [4, 6, 8, 8], [8, 10, 12, 12], [8, 10, 12, 12]]


def test_inception_agrees_with_torch_fidelity(inception):
    """The numbers are torch-fidelity 0.4.0's for these weights and this image."""
    features = extract(inception, [uniform(1, 3, 64, 64)])
    assert features.vectors[0, ::400].tolist() == pytest.approx(
        [0.80723, 0.99983, 0.38714, 0.05547, 0.16231, 1.97106], abs=1e-4
    )
    assert features.logits[0, ::400].tolist() == pytest.approx(
        [1.02567, 0.12753, 1.21828], abs=1e-4
    )


def test_inception_runs_end_to_end_from_a_file(inception, inception_file):
    real = extract(inception, [uniform(4, 3, 64, 64)])
    generated = extract(inception, [uniform(4, 1, 28, 28) / 2])
    scores = json.loads(json.dumps(image_scores(real, generated, stream()), allow_nan=False))
    assert scores["fid"] > 1000 * image_scores(real, real, stream())["fid"]
    assert scores["kid"] > scores["kid_std"] > 0
    assert scores["inception_score"] >= 1
    assert scores["inception_weights"] == str(inception_file)
    assert scores["inception_weights_sha256"] == sha256(inception_file.read_bytes())
    assert scores["inception_standard_weights"] is False
    assert "not the standard weights" in inception.provenance.warnings[0]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def offer(serve, monkeypatch, tmp_path, torch_fidelity):
    """Serves `content` as the standard Inception weights, and returns the list of requests."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))

    def start(content, status=200):
        requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        monkeypatch.setattr(inception_weights, "URL", f"{serve(Handler)}/weights.pth")
        return requests

    return start


def test_the_standard_weights_are_fetched_once_and_checked(offer, monkeypatch, inception_file):
    content = inception_file.read_bytes()
    monkeypatch.setattr(inception_weights, "SHA256", sha256(content))
    requests = offer(content)
    before = torch.get_rng_state()
    for _ in range(2):
        provenance = load_features("inception").provenance
        assert (provenance.standard_weights, provenance.warnings) == (True, [])
    assert len(requests) == 1
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("status", "message"), [(200, "its checksum"), (404, "download failed")])
def test_a_failed_download_leaves_nothing(offer, tmp_path, status, message):
    offer(b"<html>", status)
    with pytest.raises(InputError, match=f"{message}.* Fetch http"):
        load_features("inception")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.write_text("<html>"), "is damaged"),
        (lambda path: torch.save(Touching(path.with_name("ran")), path), "other than tensors"),
        (lambda path: torch.save({"fc.bias": torch.ones(1000)}, path), "not the Inception of FID"),
    ],
)
def test_a_bad_weights_file_is_named_and_never_run(torch_fidelity, tmp_path, write, message):
    write(tmp_path / "weights.pth")
    with pytest.raises(InputError, match=f"weights.pth.*{message}"):
        load_features("inception", str(tmp_path / "weights.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("clip", None, "Choose inception or dinov2"),
        ("inception", 64, "input size is 299"),
        ("inception", None, r"pip install 'rankwise\[inception\]'"),
        ("dinov2", 64, "multiple of 14"),
        ("dinov2", 56, "pip install transformers"),
    ],
)
def test_a_network_that_cannot_be_had_is_explained(monkeypatch, name, size, message):
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setitem(sys.modules, "torch_fidelity", None)
    monkeypatch.delitem(sys.modules, "rankwise.metrics.images.inception", raising=False)
    with pytest.raises(InputError, match=message):
        load_features(name, None, size)


def test_dinov2_runs_from_a_folder_and_claims_no_fid(tiny_dinov2):
    network = load_features("dinov2", str(tiny_dinov2), 42)
    features = extract(network, [uniform(8, 3, 64, 64), uniform(8, 1, 28, 28) / 2])
    scores = image_scores(features[:8], features[8:], stream())
    assert all("dinov2" in key for key in scores)
    real, generated = features.vectors.double().chunk(2)
    between_means = (real.mean(0) - generated.mean(0)).square().sum().item()
    spreads = (real.var(0) + generated.var(0)).sum().item()
    assert between_means < scores["fd_dinov2"] < between_means + spreads
    assert scores["dinov2_resizing"].startswith("42 × 42")
    assert scores["dinov2_standard_weights"] is False


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("config.json", lambda _: b"", "has no readable config.json"),
        ("config.json", lambda old: old.replace(b'"dinov2"', b'"vit"'), "'vit', not DINOv2"),
        ("config.json", lambda old: old.replace(b'layers": 1', b'layers": 2'), "lacks weights"),
        ("model.safetensors", lambda old: old[:99], "cannot be loaded"),
    ],
)
def test_a_bad_dinov2_folder_is_named(tiny_dinov2, tmp_path, name, damage, message):
    folder = shutil.copytree(tiny_dinov2, tmp_path / "copy")
    config = json.loads((folder / "config.json").read_text())
    for derived in ("stage_names", "out_features", "out_indices"):
        config.pop(derived, None)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        load_features("dinov2", str(folder))


def test_dinov2_without_a_network_fails_at_once(monkeypatch, tmp_path):
    pytest.importorskip("transformers")
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"download failed.* give its path"):
        load_features("dinov2")


@pytest.mark.slow
@pytest.mark.parametrize("size", [56, 112])
def test_the_dinov2_distance_rises_with_noise_on_real_faces(size):
    pytest.importorskip("transformers")
    if REAL_DATA is None or not (Path(REAL_DATA) / ORL_ZIP).is_file():
        pytest.skip(f"needs real faces: set RANKWISE_DATA to a folder that holds {ORL_ZIP}")
    faces = torch.tensor(np.stack(face_images(400, REAL_DATA)))[:, None, ..., 0] / 255
    network = load_features("dinov2", size=size)
    assert network.provenance.standard_weights
    real, others = extract(network, [faces[::2]]), faces[1::2]
    distances = []
    for sigma in (0, 0.05, 0.1, 0.2, 0.4):
        noisy = extract(network, [others + sigma * normal(*others.shape)])
        scores = image_scores(real, noisy, stream())
        print(sigma, {key: round(it, 3) for key, it in scores.items() if isinstance(it, float)})
        distances.append(scores["fd_dinov2"])
    assert distances == sorted(set(distances))
    assert distances[-1] > 3 * distances[0]


@pytest.mark.slow
def test_the_classifier_sees_wrong_shapes_and_not_faint_noise(real_data):
    damage = runpy.run_path(str(ROOT / "benchmarks/damaged_images.py"))["DAMAGE"]
    data = mnist(0, str(real_data))
    x, y = data.train.x, data.train.labels
    network = trained_classifier(x, y, torch.device("cpu"))
    real = extract(network, [data.test.x[::10]])
    none, upside_down, halves, blur, noise, one_class = (
        image_scores(real, extract(network, [change(x, y)[:1000]]), stream())["fd_classifier"]
        for change in damage.values()
    )
    assert min(upside_down, halves, blur, one_class) > 4 * none
    assert noise < 1.5 * none

"""A torch Dataset or a LightningDataModule as the user's data, and `data.augment`."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_lightning import LightningDataModule
from torch.utils import data

from rankwise.data import own, splits, streamed
from rankwise.data.augment import crop, flip, shift, training_batch
from rankwise.data.own import as_splits
from rankwise.errors import InputError
from rankwise.models.classifier.algorithm import ClassifierTraining
from rankwise.models.generative.lwgan.model import Lwgan
from rankwise.seeding import torch_stream
from support import TINY_REFINER, assert_same_run, checkpoint, interrupting, result, write_mnist

SOURCE = """
import random
import numpy as np
import torch

def arrays(shape=(1, 8, 8)):
    x = torch.rand(200, *shape, generator=torch.Generator().manual_seed(0))
    return x, (x.flatten(1)[:, 0] > 0.5).long()

def dataset(shape=(1, 8, 8)):
    return torch.utils.data.TensorDataset(*arrays(shape))

class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.x, self.y = arrays()
    def __len__(self):
        return len(self.x)
    def __getitem__(self, i):
        return self.x[i] * (torch.rand(()) + np.random.rand() + random.random()) / 3, self.y[i]

def with_augment(augment="unset"):
    assert augment == "mine"
    return arrays()

def dense(in_shape, out_shape):
    layers = torch.nn.Linear(int(np.prod(in_shape)), int(np.prod(out_shape)))
    return torch.nn.Sequential(torch.nn.Flatten(), layers, torch.nn.Unflatten(1, out_shape))

def cnn():
    return torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.Flatten(), torch.nn.Linear(72, 2))
"""
QUIET = ["figures=false", "logger=none", "trainer.accelerator=cpu", "batch_size=16", "log_every=4"]
ATTACKED = [*QUIET, "data=own_images", "epochs=2", "attack=pgd", "attack.epsilon=0.02"]
ATTACKED += ["attack.steps=2", "evaluation.pgd_steps=2"]
CLASSIFIER = [*ATTACKED, "model=nn_5_10_2", "evaluation.rademacher_draws=0"]
CNN = [*ATTACKED, "model=all_conv", "model.net._target_=my_sets.cnn"]
GENERATIVE = [*QUIET, "data=own_images", "steps=8", "model.latent_dim=3", "model.unroll_steps=2"]
GENERATIVE += [f"model.{net}._target_=my_sets.dense" for net in ("encoder", "generator", "critic")]
GENERATIVE += TINY_REFINER
POINTS = [*QUIET, "data=own", "data.shape=[3]", "steps=8", "model.hidden=[8]"]
POINTS += ["model.unroll_steps=2"]


@pytest.fixture(autouse=True)
def my_sets(tmp_path):
    (tmp_path / "my_sets.py").write_text(SOURCE)


def target(name):
    return f"data._target_=my_sets.{name}"


def same_weights(a, b):
    ours, theirs = checkpoint(a)["weights"], checkpoint(b)["weights"]
    return all(ours[name].equal(theirs[name]) for name in ours)


@pytest.mark.parametrize(
    "base", [CLASSIFIER, CNN, GENERATIVE, pytest.param(POINTS, marks=pytest.mark.slow)]
)
def test_a_streamed_run_equals_one_in_memory_and_reads_only_chunks(train, monkeypatch, base):
    sizes, items = [], streamed.Streamed.items
    monkeypatch.setattr(
        streamed.Streamed, "items", lambda x, *seeds: sizes.append(len(x)) or items(x, *seeds)
    )
    if base is not POINTS:  # as if memory held 18 images, and the smallest split has 20
        monkeypatch.setattr(own, "SCANNED_VALUES", 18 * 64)
        monkeypatch.setattr(splits, "MEASURED_VALUES", 18 * 64)
        monkeypatch.setattr("rankwise.attacks.modules.BATCH_SAMPLES", 18)
        monkeypatch.setattr("rankwise.bounds.cnn.RADIUS_BATCH", 18)
        monkeypatch.setattr("rankwise.models.previews.IMAGES", 16)
        monkeypatch.setattr("rankwise.models.previews.POPULATION_VALUES", 16 * 64)
        monkeypatch.setattr("rankwise.metrics.copies.CHUNK_VALUES", 18 * 64)
        monkeypatch.setattr("rankwise.models.generative.measure.COPY_CHECKS", 18)
        monkeypatch.setattr("rankwise.models.generative.refine.training.COMPARED_IMAGES", 18)
        monkeypatch.setattr("rankwise.models.generative.screening.IMAGE_LIMITS", (18, 2 / 3, 0.25))
        monkeypatch.setattr("rankwise.attacks.masking.SAMPLES", 18)
        monkeypatch.setattr("rankwise.models.generative.algorithm.UNROLL_POINTS", 18)
        monkeypatch.setattr("rankwise.models.generative.measure.MEASURED_VALUES", 18 * 64)
        monkeypatch.setattr("rankwise.models.generative.sampling.fitting.ENCODED_AT_ONCE", 18)
        monkeypatch.setattr("rankwise.models.generative.sampling.fitting.TONE_PIXELS", 18 * 64)
    more = ["evaluation.samples=9"] * (base is GENERATIVE)
    a, b = (train(name, target(name), *more, base=base) for name in ("arrays", "dataset"))
    assert_same_run(a, b)
    assert result(a)["data_digest"] == result(b)["data_digest"]
    assert result(a)["warnings"] == result(b)["warnings"]
    assert max(sizes) <= (160 if base is POINTS else 18)


@pytest.mark.parametrize(
    ("base", "algorithm"), [(CLASSIFIER, ClassifierTraining), (GENERATIVE, Lwgan)]
)
def test_augmentation_and_a_datasets_own_transforms_resume_exactly(train, base, algorithm):
    options = [target("Noisy"), "data.augment=[crop,flip]"]
    with interrupting(algorithm):
        train("run", *options, base=base, expect=130)
    whole = train("whole", *options, base=base)
    assert_same_run(train("run", *options, base=base), whole)
    assert not same_weights(whole, train("plain", target("Noisy"), base=base))


def test_augment_is_refused_where_it_cannot_apply_and_left_to_a_function_that_takes_it(cli, train):
    for options, cause in [
        (["data=s_curve", "data.augment=[flip]"], "these samples have shape (3,)"),
        (["data=mnist", "data.augment=[rotate]"], "must be a list of crop"),
        (["data=own_images", target("arrays"), "data.augment=true"], "must be a list of crop"),
    ]:
        assert cause in cli("train", *options, *QUIET, expect=2).err
    run = train("run", target("with_augment"), "data.augment=mine", base=CLASSIFIER)
    assert "takes data.augment itself" in result(run)["notes"][0]


def test_augmented_jobs_of_a_sweep_train_alone_and_say_why(cli, tmp_path):
    write_mnist(tmp_path / "mnist")
    options = ["data=mnist", f"data.root={tmp_path}", "data.augment=flip", "model=nn_5_10_2"]
    options += ["seed=0,1", "epochs=1", "evaluation.rademacher_draws=0", "hydra.launcher.workers=1"]
    printed = cli("train", "-m", *options, *QUIET, "out=sweep")
    assert "cannot take data.augment" in printed.out + printed.err


def test_crop_and_flip_match_a_direct_computation():
    x = torch.rand(400, 2, 8, 16, generator=torch_stream(0)) + 1
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)])
    windows = [padded[..., i : i + 8, j : j + 16] for i in range(3) for j in range(5)]
    found = (np.stack(windows) == crop(x, torch_stream(1)).numpy()).all((2, 3, 4))
    assert (found.sum(0) == 1).all()
    assert found.sum(1).min() > 10
    flipped = flip(x, torch_stream(1)).numpy()
    mirrored = (flipped == x.numpy()[..., ::-1]).all((1, 2, 3))
    assert (mirrored ^ (flipped == x.numpy()).all((1, 2, 3))).all()
    assert 160 < mirrored.sum() < 240


def test_a_shift_matches_a_direct_computation():
    x = torch.rand(400, 2, 16, 32, generator=torch_stream(0))
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)], mode="edge")
    windows = [padded[..., i : i + 16, j : j + 32] for i in range(3) for j in range(5)]
    found = (np.stack(windows) == shift(x, torch_stream(1)).numpy()).all((2, 3, 4))
    assert (found.sum(0) == 1).all()
    assert found.sum(1).min() > 10
    assert shift(x[..., :8, :8], torch_stream(1)).equal(x[..., :8, :8])


class Items(data.Dataset):
    def __init__(self, item, n=40):
        self.item, self.n = item, n

    def __len__(self):
        return self.n

    def __getitem__(self, i):
        return self.item(i)


def test_random_transforms_follow_the_step_in_training_and_are_fixed_elsewhere():
    noise = Items(lambda i: [torch.rand(()).item(), np.random.rand(), random.random()])
    x, rows = as_splits(noise, 0, False).train.x, torch.tensor([3, 3, 5])
    before = torch.get_rng_state(), random.getstate()
    a, again, b = (training_batch(x, rows, (), torch_stream(0, "step", k)) for k in (1, 1, 2))
    assert a.equal(again)
    assert (a != b).all()
    assert (a[0] != a[1]).all()
    assert x[rows].equal(x[:][rows])
    assert before[0].equal(torch.get_rng_state())
    assert before[1] == random.getstate()


def test_pil_images_and_bytes_become_unit_pixels():
    pixels = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    expected = torch.tensor(pixels).permute(2, 0, 1) / 255
    for item, wanted in [
        (Image.fromarray(pixels), expected),
        (Image.fromarray(pixels[..., 0]), expected[:1]),
        (pixels, expected),
        (torch.tensor(pixels).permute(2, 0, 1), expected),
    ]:
        parts = dict.fromkeys(own.PARTS, Items(lambda i, item=item: (item, i % 3)))
        found = as_splits(parts, 0, True)
        assert found.test.x[1].equal(wanted)
        assert (found.classes, found.train.labels[:4].tolist()) == (3, [0, 1, 2, 0])


class Module(LightningDataModule):
    def prepare_data(self):
        self.all = data.TensorDataset(torch.arange(100.0)[:, None])

    def setup(self, stage):
        self.parts = data.random_split(self.all, [80, 20])

    def train_dataloader(self):
        return data.DataLoader(self.parts[0], shuffle=True)


class Tested(Module):
    __test__ = False

    def test_dataloader(self):
        return data.DataLoader(self.all, sampler=data.SubsetRandomSampler(self.parts[1].indices))


def test_a_datamodule_gives_disjoint_splits_and_a_note_for_each_missing_loader():
    for module, sizes, notes in [(Module, [64, 8, 8], 2), (Tested, [72, 8, 20], 1)]:
        found = as_splits(module(), 0, False)
        parts = [getattr(found, name).x[:] for name in own.PARTS]
        assert ([len(part) for part in parts], len(found.notes)) == (sizes, notes)
        assert len(torch.cat(parts).unique()) == sum(sizes)
        assert as_splits(module(), 0, False).digest == found.digest
    given = Items(lambda i: np.ones(2))
    assert as_splits(LightningDataModule.from_datasets(given, given, given), 0, False).notes == ()


def test_a_dataset_that_cannot_be_used_is_refused_with_the_cause():
    private, collated = np.random.default_rng(0), Module()
    collated.train_dataloader = lambda: data.DataLoader(collated.all, collate_fn=list)
    for given, cause in [
        (data.ChainDataset([]), "not an IterableDataset"),
        (Items(lambda i: (private.random(2), 0)), "changes between two reads"),
        (Items(lambda i: (np.ones(2 + (i == 30)), 0)), "Item 30 .* has shape"),
        (Items(lambda i: (np.ones(2), 1 // (30 - i) * 0)), "Item 30 .* ZeroDivisionError"),
        (Items(lambda i: {"x": np.ones(2)}), "neither x nor"),
        (Items(lambda i: np.ones(2)), "A classifier needs"),
        (Items(lambda i: (-np.ones((1, 2, 2)), 0)), "outside"),
        (collated, "collate_fn"),
    ]:
        with pytest.raises(InputError, match=cause):
            as_splits(given, 0, True)

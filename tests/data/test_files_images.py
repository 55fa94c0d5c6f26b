"""Folders, zips and arrays of images."""

import re
import shutil

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from rankwise.data.files import Layout
from rankwise.data.tensors import file
from rankwise.errors import InputError
from support import from_array

GREY = np.random.default_rng(0).integers(0, 256, (24, 6, 8), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (24, 6, 8, 3), dtype=np.uint8)


def saved(folder, pixels, name="img{}.png".format):
    for i, image in enumerate(pixels):
        (folder / name(i)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name(i))
    return folder


def test_modes_and_stray_files_change_nothing(tmp_path):
    folder = saved(tmp_path / "set", GREY)
    for i, mode in enumerate(["RGB", "RGBA", "P", "LA"]):
        Image.fromarray(GREY[i]).convert(mode).save(folder / f"img{i}.png")
    Image.fromarray(GREY[4].astype(np.uint16) * 257).save(folder / "img4.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(GREY[5])).save(folder / "img5.png", exif=exif)
    (folder / "img6.png").rename(folder / "IMG6.PNG")
    (folder / "__MACOSX").mkdir()
    for stray in ("notes.txt", "._img1.png", "__MACOSX/img1.png"):
        (folder / stray).write_text("not an image")
    archive = shutil.make_archive(str(tmp_path / "set"), "zip", tmp_path, "set")
    expected = from_array(GREY, 0)
    for path in (folder, archive):
        splits = file(0, path)
        assert splits.notes[0] == "24 samples × 48 features (grey images of 6 × 8)"
        assert splits.notes[1].startswith("Ignored 3 files")
        assert splits.digest == expected.digest
        assert np.array_equal(splits.train.x, expected.train.x)
    rows = Layout.from_plain(splits.layout).read(folder)
    assert rows.ids[1].tolist()[9:11] == ["img9.png", "img10.png"]
    assert np.array_equal(rows.x, torch.tensor(GREY[:, None]) / 255)


def test_arrays_may_have_their_channels_first_or_last(tmp_path):
    expected = file(0, saved(tmp_path, COLOUR))
    assert expected.shape == (3, 6, 8)
    for values in (COLOUR, COLOUR.transpose(0, 3, 1, 2), COLOUR / 255):
        assert np.array_equal(from_array(values, 0).train.x, expected.train.x)


def test_mixed_sizes_become_the_commonest_at_most_64_long(tmp_path):
    saved(tmp_path, [np.full((100, 200), i, np.uint8) for i in range(24)])
    Image.new("RGBA", (30, 90), (255, 0, 0, 51)).save(tmp_path / "z.png")
    splits = file(0, tmp_path)
    assert splits.shape == (3, 32, 64)
    last = Layout.from_plain(splits.layout).read(tmp_path).x[-1]
    np.testing.assert_allclose(last.mean((1, 2)), [1, 0.8, 0.8], atol=1e-5)
    assert file(0, tmp_path, image_size=10).shape == (3, 5, 10)
    assert file(0, tmp_path, image_size=[7, 7]).shape == (3, 7, 7)


def test_subfolders_are_classes_and_the_range_is_undone(tmp_path):
    saved(tmp_path / "train", GREY, lambda i: f"{['dog', 'cat'][i % 2]}/{i}.png")
    saved(tmp_path / "test", GREY[:2], "dog/{}.bmp".format)
    options = {"test_path": tmp_path / "test", "needs_labels": True, "range": [-1, 1]}
    splits = file(0, tmp_path / "train", **options)
    layout = Layout.from_plain(splits.layout)
    assert (layout.class_names, splits.test.y.tolist()) == (["cat", "dog"], [1, 1])
    in_order = splits.test.x[splits.stored.test.argsort()]
    np.testing.assert_allclose(in_order[:, 0], GREY[:2] / 127.5 - 1, atol=1e-6)
    np.testing.assert_allclose(layout.restore(in_order)[:, 0], GREY[:2] / 255, atol=1e-6)
    assert np.array_equal(layout.prepare(GREY[:2].reshape(2, -1)), in_order)


@pytest.mark.parametrize(
    "order", ["p{0}/{1}/{2}.png", "{1}/p{0}/{2}.png", "all/p{0}/1/{1}/{2}.png"]
)
def test_the_level_whose_few_names_recur_holds_the_classes(tmp_path, order):
    saved(tmp_path, GREY, lambda i: order.format(i // 2, ["ill", "well"][i % 2], i))
    data = file(0, tmp_path, needs_labels=True)
    assert data.layout["class_names"] == ["ill", "well"]
    patients = np.array([re.search(r"p\d+", name)[0] for name in data.origin.ids[1]])
    assert sum(len(set(patients[part])) for part in data.stored.parts) == 12
    assert file(0, tmp_path, needs_labels=True, stored=data.layout).digest == data.digest
    assert file(0, tmp_path, needs_labels=True, test_path=tmp_path).classes == 2


def test_two_levels_of_folders_that_look_alike_are_asked_about(tmp_path):
    saved(tmp_path, GREY, lambda i: f"{'ab'[i % 2]}/{'xyz'[i % 3]}/{i}.png")
    with pytest.raises(InputError, match=r"data.label=1 for a, b, or data.label=-1 for x, y, z"):
        file(0, tmp_path, needs_labels=True)
    for label, classes in ((1, 2), (-1, 3)):
        assert file(0, tmp_path, needs_labels=True, label=label, group="none").classes == classes


def test_an_array_in_other_units_comes_back_in_them():
    fields = np.random.default_rng(0).normal(size=(24, 1, 5, 5))
    layout = Layout.from_plain(from_array(fields, 0).layout)
    np.testing.assert_allclose(layout.restore(layout.prepare(fields)), fields, atol=1e-5)


@pytest.mark.parametrize("length", [0, 60])
def test_a_corrupt_image_is_named(tmp_path, length):
    victim = saved(tmp_path, GREY) / "img7.png"
    victim.write_bytes(victim.read_bytes()[:length])
    with pytest.raises(InputError, match=r"Cannot read img7\.png"):
        file(0, tmp_path)

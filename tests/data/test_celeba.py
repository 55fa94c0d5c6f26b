import errno
import multiprocessing
import os
import shutil
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from faces import ALL_LAYOUTS, arrange, face_images, jpeg, zipped
from rankwise.data.faces import cache, celeba, partition
from rankwise.errors import InputError
from support import REAL_DATA

COUNTS = (6, 3, 2)
TOTAL = sum(COUNTS)
ZIP, PARTITION = "img_align_celeba.zip", "list_eval_partition.txt"
QUOTA_PAGE = b"<!DOCTYPE html><html><head><title>Google Drive - Quota exceeded</title>"


@pytest.fixture(autouse=True)
def user_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "user" / name)
    monkeypatch.setattr(cache, "CHUNK_IMAGES", 4)
    monkeypatch.setattr(cache, "TASK_IMAGES", 2)
    return tmp_path / "user"


@pytest.fixture
def decoded(monkeypatch):
    """The names of the images decoded so far."""
    seen, decode = [], cache.decode_faces

    def counting(source, names):
        seen.extend(names)
        return decode(source, names)

    monkeypatch.setattr(cache, "decode_faces", counting)
    return seen


@pytest.fixture
def official(tmp_path):
    return arrange(tmp_path / "official", "official", COUNTS)


@pytest.fixture
def unpacked(tmp_path):
    return arrange(tmp_path / "unpacked", "torchvision", COUNTS) / "celeba"


def load(root, **options):
    return celeba(0, str(root), **options)


def pixels(splits):
    return torch.cat([splits.train.x, splits.validation.x, splits.test.x])


def test_every_layout_gives_the_same_faces_and_is_not_called_celeba(tmp_path):
    loaded = [load(arrange(tmp_path / name, name, COUNTS, REAL_DATA)) for name in ALL_LAYOUTS]
    for splits in loaded:
        assert (len(splits.train), len(splits.validation), len(splits.test)) == COUNTS
        assert (splits.shape, splits.train.x.dtype) == ((3, 64, 64), torch.uint8)
        assert torch.equal(pixels(splits), pixels(loaded[0]))
        assert splits.digest == loaded[0].digest
        assert splits.stand_in
        assert splits.notes[0].startswith("11 images from")
        assert "not CelebA results" in splits.notes[1]
    assert not list((tmp_path / "official").rglob("*.jpg"))
    for face, image in zip(pixels(loaded[0]), face_images(TOTAL, REAL_DATA), strict=True):
        margin = (image.height - image.width) // 2
        square = image.crop((0, margin, image.width, margin + image.width)).resize((64, 64))
        assert np.abs(face.permute(1, 2, 0).numpy() - np.asarray(square, float)).mean() < 2


@pytest.mark.parametrize(
    ("layout", "inner"),
    [
        ("official", ZIP),
        ("torchvision", "celeba/img_align_celeba"),
        ("kaggle", "img_align_celeba"),
        ("kaggle", "img_align_celeba/img_align_celeba"),
        ("kaggle_zip", "archive.zip"),
    ],
)
def test_the_root_may_be_the_zip_or_the_image_folder(tmp_path, layout, inner):
    assert len(pixels(load(arrange(tmp_path, layout, COUNTS) / inner))) == TOTAL


def test_the_partition_file_decides_the_splits(official):
    before = load(official)
    (official / PARTITION).write_text("000001.jpg 2\n000009.jpg 0\n000002.jpg 0\n000003.jpg 1\n")
    after = load(official)
    assert torch.equal(pixels(after), pixels(before)[[1, 8, 2, 0]])
    assert after.digest != before.digest
    assert after.notes[-1].endswith("does not list them: 7.")


def test_a_count_takes_the_first_images(official):
    assert torch.equal(load(official, n_train=2).train.x, load(official).train.x[:2])
    with pytest.raises(InputError, match=r"data.n_test=3, but that split has 2 images"):
        load(official, n_test=3)


def test_the_official_splits_are_the_published_ones():
    ends = [(names[0], names[-1]) for names in partition.official_splits()]
    assert ends == [
        ("000001.jpg", "162770.jpg"),
        ("162771.jpg", "182637.jpg"),
        ("182638.jpg", "202599.jpg"),
    ]


def test_only_the_complete_set_is_split_by_file_order_and_called_celeba(unpacked, monkeypatch):
    (unpacked / PARTITION).unlink()
    with pytest.raises(InputError, match=r"no list_eval_partition.txt.* only for .*202,599"):
        load(unpacked)
    monkeypatch.setattr(partition, "OFFICIAL_COUNTS", COUNTS)
    splits = load(unpacked)
    assert (len(splits.train), splits.stand_in, len(splits.notes)) == (6, False, 1)
    assert splits.notes[0].startswith("11 CelebA images")
    (unpacked / "img_align_celeba/000004.jpg").write_bytes(jpeg(Image.new("L", (92, 112))))
    assert load(unpacked).stand_in


def test_images_are_decoded_once_and_mapped(official, decoded):
    first = load(official)
    expected = pixels(first)
    first.train.x[0] = 0
    second = load(official)
    assert len(decoded) == TOTAL
    assert torch.equal(pixels(second), expected)
    with next(official.rglob("*.u8")).open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(bytes([255 - expected[-1, -1, -1, -1].item()]))
    assert second.test.x[-1, -1, -1, -1] == 255 - expected[-1, -1, -1, -1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_job_is_resumed(official, tmp_path, decoded):
    def die_before_the_second_chunk_is_counted():
        write = cache.write_json
        cache.write_json = lambda path, manifest: (
            os.kill(os.getpid(), signal.SIGKILL) if manifest["done"] > 4 else write(path, manifest)
        )
        load(official)

    job = multiprocessing.get_context("fork").Process(target=die_before_the_second_chunk_is_counted)
    job.start()
    job.join()
    assert job.exitcode == -signal.SIGKILL
    resumed = load(official)
    assert len(decoded) == TOTAL - 4
    whole = load(official, cache=str(tmp_path / "other"))
    assert torch.equal(pixels(resumed), pixels(whole))
    assert resumed.digest == whole.digest


def test_concurrent_jobs_prepare_one_cache(official, decoded):
    with ThreadPoolExecutor(3) as pool:
        loaded = list(pool.map(load, [official] * 3))
    assert len(decoded) == TOTAL
    assert all(torch.equal(pixels(splits), pixels(loaded[0])) for splits in loaded)


def test_a_changed_image_is_noticed_and_running_jobs_keep_their_data(unpacked):
    before = load(unpacked)
    kept = pixels(before)
    (unpacked / "img_align_celeba/000002.jpg").write_bytes(jpeg(Image.new("RGB", (178, 218))))
    after = load(unpacked)
    assert after.digest != before.digest
    assert after.train.x[1].max() == 0
    assert torch.equal(pixels(before), kept)
    assert len(list(unpacked.rglob("*.u8"))) == 1


@pytest.mark.parametrize(
    "fault", ["format", "manifest", "digest", "truncated", "overwritten", "deleted"]
)
def test_an_old_or_damaged_cache_is_rebuilt(official, monkeypatch, decoded, fault):
    expected = pixels(load(official))
    file = next(official.rglob("*.u8"))
    manifest = file.with_name(cache.MANIFEST)
    {
        "format": lambda: monkeypatch.setattr(cache, "FORMAT", cache.FORMAT + 1),
        "manifest": lambda: manifest.write_text("[1]"),
        "truncated": lambda: os.truncate(file, 20_000),
        "digest": lambda: manifest.write_text(manifest.read_text().replace('est": "', 'est": "0')),
        "overwritten": lambda: file.write_bytes(bytes(file.stat().st_size)),
        "deleted": file.unlink,
    }[fault]()
    assert torch.equal(pixels(load(official)), expected)
    assert len(decoded) == 2 * TOTAL


def test_a_cache_that_was_only_copied_is_kept(official, decoded):
    expected = pixels(load(official))
    os.utime(next(official.rglob("*.u8")), (1, 1))
    assert torch.equal(pixels(load(official)), expected)
    assert len(decoded) == TOTAL


def test_a_read_only_root_sends_the_cache_to_the_user(official, user_cache, monkeypatch, decoded):
    """Permissions do not bind the superuser, so the refusal is simulated."""
    create = tempfile.TemporaryFile

    def refusing(dir):
        if dir.is_relative_to(official):
            raise OSError(errno.EROFS, "Read-only file system")
        return create(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", refusing)
    assert load(official).digest == load(official).digest
    assert len(decoded) == TOTAL
    assert list(user_cache.rglob("*.u8"))
    assert not list(official.rglob("*.u8"))


def test_an_unusable_cache_folder_is_named(official, monkeypatch):
    with pytest.raises(InputError, match=r"cannot be written .* Set data.cache"):
        load(official, cache=str(official / PARTITION))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    with pytest.raises(InputError, match=r"The image cache needs .* Make room"):
        load(official)


def test_missing_data_says_where_to_get_it_and_where_to_put_it(tmp_path):
    with pytest.raises(InputError, match=r"mmlab.*kaggle.*RANKWISE_DATA") as caught:
        load(tmp_path / "nothing")
    assert f"into {tmp_path / 'nothing' / 'celeba'}" in str(caught.value)
    assert not (tmp_path / "nothing").exists()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (ZIP, lambda _: QUOTA_PAGE, "zip is a web page.*quota"),
        (ZIP, lambda old: old[: len(old) // 2], "zip is a truncated or damaged zip"),
        (ZIP, lambda _: b"", "zip is not a zip: it has 0 bytes"),
        (ZIP, lambda _: zipped({"img_celeba/000001.jpg": b""}), "holds no img_align_celeba/"),
        (ZIP, lambda old: old[:900] + bytes(50) + old[950:], "000001.jpg in .*zip is corrupt"),
        (PARTITION, lambda _: QUOTA_PAGE, "txt is a web page"),
        (PARTITION, lambda old: old + b"000012.jpg 3", "Line 12 of"),
        (PARTITION, lambda old: old + b"000001.jpg 2", "Line 12 of"),
        (PARTITION, lambda old: old + b"000012.jpg 2", "lacks 1 of the 12 .* such as 000012.jpg"),
        (PARTITION, lambda old: old.replace(b" 1", b" 0"), "no image in the validation split"),
    ],
)
def test_a_bad_download_is_named(official, name, damage, message):
    (official / name).write_bytes(damage((official / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        load(official)


@pytest.mark.parametrize("kept", [0, 10, 1500])
def test_a_corrupt_image_is_named(unpacked, kept):
    os.truncate(unpacked / "img_align_celeba/000007.jpg", kept)
    with pytest.raises(InputError, match=r"000007.jpg in .*img_align_celeba is corrupt"):
        load(unpacked)


def test_litter_beside_a_good_folder_does_no_harm(unpacked):
    (unpacked / ZIP).write_bytes(QUOTA_PAGE)
    (unpacked / "img_align_celeba/._000001.jpg").write_bytes(b"\0")
    splits = load(unpacked)
    assert len(pixels(splits)) == TOTAL
    assert [note[:11] for note in splits.notes[2:]] == ["Passed over"]

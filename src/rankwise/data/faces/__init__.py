"""CelebA (Liu, Luo, Wang and Tang) from the user's own copy, through a 64 × 64 cache."""

import hashlib
import os
from contextlib import closing
from itertools import chain
from pathlib import Path

import pooch

from rankwise.data.faces.cache import cached_images
from rankwise.data.faces.partition import (
    OFFICIAL_COUNTS,
    has_official_names,
    official_splits,
    read_splits,
)
from rankwise.data.faces.sources import FoundImages, find_images
from rankwise.data.files.facts import first_of
from rankwise.data.splits import Split, Splits
from rankwise.data.storage import data_root, may_write

CACHE_NAME = "celeba_64"


def celeba(
    seed: int,
    root: str | None = None,
    n_train: int | None = None,
    n_validation: int | None = None,
    n_test: int | None = None,
    cache: str | None = None,
) -> Splits:
    """Load the user's copy of CelebA as `Splits` of uint8 images of shape (n, 3, 64, 64).

    They are memory-mapped from a cache, which the first call writes beside the data or in `cache`.
    The splits are the same for every `seed`, and a count takes the first images of its split.
    """
    found = find_images(data_root(root).absolute())
    limits = {"n_train": n_train, "n_validation": n_validation, "n_test": n_test}
    with closing(found.source) as source:
        splits, split_by = read_splits(found)
        counts = [len(names) for names in splits]
        kept = [len(first_of(splits[i], n, key)) for i, (key, n) in enumerate(limits.items())]
        names = list(chain.from_iterable(splits))
        images, manifest = cached_images(source, names, _cache_folders(found, cache))

    official = has_official_names(names) and manifest.aligned == len(names)
    notes = [
        f"{len(names):,} {'CelebA ' if official else ''}images from {source.path}: "
        f"{counts[0]:,} training, {counts[1]:,} validation and {counts[2]:,} test, by {split_by}."
    ]
    if not official:
        notes.append(
            f"These are not CelebA's {sum(OFFICIAL_COUNTS):,} aligned images of 178 × 218 pixels, "
            "so the results are not CelebA results."
        )
    elif splits != official_splits():
        notes.append(f"The splits in {split_by} are not the official ones.")
    if unlisted := len(source.stamps) - len(names):
        notes.append(f"Images left out because {split_by} does not list them: {unlisted:,}.")

    train, validation, test = (
        Split(x[:n]) for x, n in zip(images.split(counts), kept, strict=True)
    )
    digest = hashlib.sha256(f"{manifest.format} {manifest.digest} {counts}".encode()).hexdigest()
    return Splits(
        train, validation, test, digest, notes=(*notes, *found.notes), stand_in=not official
    )


def _cache_folders(found: FoundImages, cache: str | None) -> list[Path]:
    """Where the image cache may go, in order: beside the download, then the user's cache.

    `data.cache` replaces both. A folder that is shared has a subfolder for each source.
    """
    place = hashlib.sha256(os.fsencode(found.source.path.resolve())).hexdigest()[:12]
    name = f"{CACHE_NAME}-{place}"
    first = found.home / CACHE_NAME if cache is None else Path(cache).expanduser() / name
    return [first] if cache and may_write(first) else [first, pooch.os_cache("rankwise") / name]

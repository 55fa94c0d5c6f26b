"""Which images belong to the training, validation and test splits."""

from collections.abc import Collection
from itertools import accumulate, pairwise
from pathlib import Path

from rankwise.data.faces.sources import OFFICIAL_PAGE, PARTITION_FILES, FoundImages, refuse_web_page
from rankwise.errors import InputError

SPLITS = ("training", "validation", "test")
OFFICIAL_COUNTS = (162_770, 19_867, 19_962)


def official_splits() -> list[list[str]]:
    """Three lists: the file names of CelebA's official training, validation and test splits."""
    edges = accumulate(OFFICIAL_COUNTS, initial=1)
    return [[f"{number:06}.jpg" for number in range(*ends)] for ends in pairwise(edges)]


def has_official_names(names: Collection[str]) -> bool:
    """Whether these are exactly CelebA's 202,599 file names."""
    return len(names) == sum(OFFICIAL_COUNTS) and set(names) == set().union(*official_splits())


def read_splits(found: FoundImages) -> tuple[list[list[str]], str]:
    """Return the sorted file names of each of CelebA's splits, and a phrase on their source.

    That is the partition file, or else the official order of the names. It is an error if neither
    applies, if a listed image is missing, or if a split is empty.
    """
    present, where = found.source.stamps, found.source.path
    if (partition := _find_partition(found)) is None:
        if has_official_names(present):
            return official_splits(), "file order, as there is no partition file"
        raise InputError(
            f"{found.home} has no {' or '.join(PARTITION_FILES)}, and file order gives the splits "
            f"only for CelebA's {sum(OFFICIAL_COUNTS):,} images, while {where} holds "
            f"{len(present):,}. Complete the images, or add that file from {OFFICIAL_PAGE}."
        )
    path, content = partition
    assigned = _parse(path, content)
    if missing := [name for name in assigned if name not in present]:
        raise InputError(
            f"{where} lacks {len(missing):,} of the {len(assigned):,} images that {path} lists, "
            f"such as {missing[0]}. Download or unpack the images again, or, to use a subset, "
            "remove the other lines from that file."
        )
    splits: list[list[str]] = [[] for _ in SPLITS]
    for name in sorted(assigned):
        splits[assigned[name]].append(name)
    for code, names in enumerate(splits):
        if not names:
            raise InputError(
                f"{path} puts no image in the {SPLITS[code]} split ({code}). Give that split some "
                f"images, or download the file again from {OFFICIAL_PAGE}."
            )
    return splits, path.name


def _find_partition(found: FoundImages) -> tuple[Path, bytes] | None:
    """The partition file's path and content. One on disk wins over one inside the zip."""
    for folder in (found.home, found.home / "Eval", found.source.path.parent):
        for name in PARTITION_FILES:
            if (path := folder / name).is_file():
                try:
                    return path, path.read_bytes()
                except OSError as error:
                    raise InputError(
                        f"{path} cannot be read ({error.strerror}). Change its permissions."
                    ) from None
    return found.source.partition


def _parse(path: Path, content: bytes) -> dict[str, int]:
    """The split, from 0 to 2, that a partition file gives each image.

    Its lines are like `000001.jpg 0`, or Kaggle's `000001.jpg,0` under a header.
    """
    refuse_web_page(path, content[:512])
    assigned: dict[str, int] = {}
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), start=1):
        match line.replace(",", " ").replace('"', "").split():
            case [] | ["image_id", "partition"]:
                pass
            case [name, "0" | "1" | "2" as code] if name not in assigned:
                assigned[name] = int(code)
            case _:
                raise InputError(
                    f"Line {number:,} of {path} is {line[:60]!r}, but each line must name a new "
                    "image and its split (0, 1 or 2). Correct it, or download the file again."
                )
    return assigned

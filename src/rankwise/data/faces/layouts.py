"""Finding the images and the partition file, wherever one of the usual downloads left them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rankwise.data.faces.sources import (
    IMAGES,
    PARTITION_FILES,
    READ_ERRORS,
    Archive,
    Folder,
    Source,
)
from rankwise.errors import InputError

OFFICIAL_PAGE = "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
KAGGLE_PAGE = "https://www.kaggle.com/datasets/jessicali9530/celeba-dataset"
HOMES = ("celeba", "CelebA", "celeba-dataset", ".")
# Zips come first: a folder beside one may be half unpacked, and is slower to list.
PLACES = (
    f"{IMAGES}.zip",
    f"Img/{IMAGES}.zip",
    "celeba-dataset.zip",
    "archive.zip",
    f"{IMAGES}/{IMAGES}",
    IMAGES,
    f"Img/{IMAGES}",
)


@dataclass(frozen=True)
class Found:
    """`home` is the folder of the download, and `notes` name the broken copies passed over."""

    source: Source
    home: Path
    notes: tuple[str, ...]


def find_images(root: Path) -> Found:
    """The first readable copy in `root`, which may also be the zip or the image folder itself."""
    problems: list[str] = []
    for home, path in _candidates(root):
        try:
            if not path.exists():
                continue
            source: Source = Folder(path) if path.is_dir() else Archive(path)
        except InputError as error:
            problems.append(str(error))
        except READ_ERRORS as error:
            problems.append(f"{path} cannot be read ({error}). Repair it or download it again.")
        else:
            if source.stamps:
                return Found(source, home, tuple(f"Passed over: {text}" for text in problems))
            source.close()
            if path.is_file() and (path == root or path.stem == IMAGES):
                problems.append(
                    f"{path} holds no {IMAGES}/*.jpg. Replace it with the aligned images, "
                    f"{IMAGES}.zip, from {OFFICIAL_PAGE}."
                )
    if problems:
        raise InputError(problems[0])
    folder = root if root.name in HOMES else root / HOMES[0]
    raise InputError(
        f"CelebA is not in {root}, and its terms do not let rankwise fetch it. Download "
        f"{IMAGES}.zip and {PARTITION_FILES[0]} from {OFFICIAL_PAGE}, or the zip from "
        f"{KAGGLE_PAGE}, into {folder}; there is no need to unpack. Or point data.root or "
        "RANKWISE_DATA at a copy."
    )


def find_partition(found: Found) -> tuple[Path, bytes] | None:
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


def _candidates(root: Path) -> Iterator[tuple[Path, Path]]:
    """Pairs of a download's folder and a place in it where the images may be."""
    if root.suffix == ".zip" or root.name == IMAGES:
        above = next((up for up in root.parents if up.name not in (IMAGES, "Img")), root)
        yield above, root
        yield above, root / IMAGES
    for home in HOMES:
        for place in PLACES:
            yield root / home, root / home / place

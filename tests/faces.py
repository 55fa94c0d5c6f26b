"""Stand-ins for CelebA: a few faces, arranged as each of its downloads arranges its images."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

LAYOUTS = ("official", "torchvision", "kaggle")
ALL_LAYOUTS = (*LAYOUTS, "kaggle_zip")
ORL_ZIP = "faces/orl_faces.zip"


def face_images(n: int, data: Path | str | None = None) -> list[Image.Image]:
    """Up to 400 of the ORL faces (AT&T Laboratories Cambridge) if `data` has them, else blobs."""
    if data is not None and (Path(data) / ORL_ZIP).is_file():
        with zipfile.ZipFile(Path(data) / ORL_ZIP) as orl:
            names = sorted(name for name in orl.namelist() if name.endswith(".png"))
            assert n <= len(names), f"ORL has {len(names)} faces"
            return [Image.open(io.BytesIO(orl.read(name))).convert("RGB") for name in names[:n]]
    coarse = np.random.default_rng(0).integers(256, size=(n, 5, 4, 3), dtype=np.uint8)
    return [Image.fromarray(blob).resize((178, 218), Image.Resampling.BILINEAR) for blob in coarse]


def jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def arrange(
    root: Path,
    layout: str = "official",
    counts: tuple[int, int, int] = (24, 8, 8),
    data: Path | str | None = None,
) -> Path:
    """Fills `root`, for `data.root`, with training, validation and test images, and returns it."""
    images = face_images(sum(counts), data)
    jpegs = {f"{at:06}.jpg": jpeg(image) for at, image in enumerate(images, start=1)}
    rows = list(zip(jpegs, np.repeat([0, 1, 2], counts), strict=True))
    if layout.startswith("kaggle"):
        lines = ["image_id,partition", *(f"{name},{code}" for name, code in rows)]
        partition = {"list_eval_partition.csv": "\n".join([*lines, ""]).encode()}
        folder = "img_align_celeba/img_align_celeba"
    else:
        lines = [f"{name} {code}" for name, code in rows]
        partition = {"list_eval_partition.txt": "\r\n".join([*lines, ""]).encode()}
        folder = "img_align_celeba"
    files = {f"{folder}/{name}": content for name, content in jpegs.items()}
    on_disk = {
        "official": lambda: {"img_align_celeba.zip": zipped(files), **partition},
        "torchvision": lambda: {f"celeba/{name}": it for name, it in (files | partition).items()},
        "kaggle": lambda: files | partition,
        "kaggle_zip": lambda: {"archive.zip": zipped(files | partition)},
    }[layout]()
    for name, content in on_disk.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()

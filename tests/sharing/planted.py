"""A user's files with marked records, and a search for those records in the files that are shared.

The search knows nothing of `rankwise.sharing`. It reads the page, its exports, W&B's queue and
TensorBoard's folder as a recipient could.
"""

import base64
import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

MARK = "zqx"
"""It is part of every ID, file name and rare label."""
ROWS, IMAGES, SIDE = 300, 120, 16
NO_RECORDS = {"eigenvalues", "error_against_epsilon", "distance"}
"""Local figures that show no sample."""


def table(columns=2):
    """Rows of unlike values. Four have a gap, a copy, a far value or a label of their own."""
    rng = np.random.default_rng(0)
    age = rng.normal(45, 12, ROWS)
    values = {"age": age, "salary": 300 + 4 * age + rng.normal(0, 40, ROWS)}
    values |= {f"test{i}": rng.normal(70, 20, ROWS) for i in range(columns - 2)}
    frame = pd.DataFrame(values).round(2)
    frame.insert(0, "id", [f"{MARK}{i:04}" for i in range(ROWS)])
    frame["label"] = np.where(age > 45, "old", "young")
    frame.loc[7, "salary"] = 98765.43
    frame.loc[9, "age"] = np.nan
    frame.loc[11, "label"] = f"{MARK}-rare"
    frame.iloc[13, 1:] = frame.iloc[12, 1:]
    return frame


def images():
    """Random patterns of 2 × 2 blocks, so that no two are alike."""
    blocks = np.random.default_rng(1).integers(2, size=(IMAGES, SIDE // 2, SIDE // 2))
    return (40 + 170 * blocks).repeat(2, 1).repeat(2, 2).astype(np.uint8)


def write_inputs(folder):
    table().to_csv(folder / "narrow.csv", index=False)
    table(6).to_csv(folder / "wide.csv", index=False)
    pictures = images()
    for i, pixels in enumerate([*pictures, pictures[0]]):
        path = folder / "faces" / f"class{i % 2}" / f"{MARK}{i:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    (folder / "faces" / "class0" / f"{MARK}-consent.txt").write_text("signed")
    with zipfile.ZipFile(folder / "faces.zip", "w") as archive:
        for path in sorted((folder / "faces").rglob("*.*")):
            archive.write(path, path.relative_to(folder))


def shared_files(folder):
    """W&B uploads a run's log and its `files/`, and keeps its `logs/` at home."""
    patterns = ("report.html", "summary.csv", "tables/*", "tensorboard/*")
    patterns += ("wandb/*run-*/*.wandb", "wandb/*run-*/files/**/*")
    found = [path for pattern in patterns for path in folder.glob(f"**/{pattern}")]
    return [path for path in found if path.is_file()]


def leaks(folder):
    """Each (channel, kind of record) that the shared files under `folder` give away."""
    found = set()
    local_points, local_pictures = _local_records(folder)
    rows, moved = table()[["age", "salary"]].to_numpy(), _attacked_values(folder)
    for path in shared_files(folder):
        channel = next((name for name in ("wandb", "tensorboard") if name in path.parts), "report")
        text, content, pictures = _read(path)
        points = _plotted_points(content)
        kinds = {
            "ID": MARK in text.lower(),
            "attacked row": any(value in text for value in moved),
            "cell": "98765" in text or "98,765" in text,
            "row": any((np.abs(rows - point) < 0.006).all(1).any() for point in points),
            "projection": len(local_points & points) > 2,  # two may agree by chance
            "image": any(map(_holds_real_image, pictures)),
            "figure": any(_key(picture) in local_pictures for picture in pictures),
        }
        found |= {(channel, kind) for kind, is_there in kinds.items() if is_there}
    return found


def _read(path):
    """A file's text, its JSON and its pictures."""
    if path.suffix == ".png":
        return "", None, [Image.open(path)]
    text = path.read_bytes().decode(errors="replace")
    if path.suffix == ".json":
        return text, json.loads(text), []
    if path.suffix != ".html":
        return text, None, []
    data = re.search(r'<script id="data"[^>]*>(.*?)</script>', text)[1]
    pictures = [_decoded(png) for png in re.findall(r'"png":"([^"]*)"', data)]
    words = text.partition("<noscript>")[0] + re.sub(r'"png":"[^"]*"', "", data)
    return words, json.loads(data), pictures


def _decoded(png):
    return Image.open(io.BytesIO(base64.b64decode(png)))


def _key(picture):
    return picture.convert("RGB").tobytes()


def _nodes(content, key=""):
    yield key, content
    if isinstance(content, dict):
        for name, each in content.items():
            yield from _nodes(each, name)
    elif isinstance(content, list):
        for each in content:
            if isinstance(each, dict):
                yield from _nodes(each, key)


def _plotted_points(content):
    return {
        point
        for _, trace in _nodes(content)
        if isinstance(trace, dict) and str(trace.get("type")).startswith("scatter")
        for point in zip(trace.get("x", ()), trace.get("y", ()), strict=True)
        if all(isinstance(value, int | float) for value in point)
    }


def _local_records(folder):
    """What the runs keep at home of single samples: projections, codes and reconstructions."""
    points, pictures = set(), set()
    for path in folder.glob("**/preview.json"):
        preview = json.loads(path.read_text())
        preview.pop("screened_points", None)
        for key, node in _nodes(preview):
            if key == "Generated":
                continue
            if isinstance(node, str) and node.startswith("iVBOR"):
                pictures.add(_key(_decoded(node)))
            elif isinstance(node, list) and np.array(node, object).shape[1:] in ((2,), (3,)):
                points |= {tuple(row[:2]) for row in node}
    for path in folder.glob("**/figures/*.png"):
        if "wandb" not in path.parts and path.stem not in NO_RECORDS:
            pictures.add(_key(Image.open(path)))
    return points, pictures


def _attacked_values(folder):
    """The first digits of each value in the stored counterexamples of a table."""
    values = set()
    for path in folder.glob("**/counterexamples.npz"):
        with np.load(path) as stored:
            if stored["x"].ndim == 2:
                values |= {repr(value)[:9] for value in stored["x"].ravel().tolist()}
    return {text for text in values if len(text) == 9}


def _holds_real_image(picture):
    """Whether a tile of the picture correlates with a planted image, as a noisy copy does."""
    pixels = np.asarray(picture.convert("L"), float)
    rows, columns = (size // SIDE for size in pixels.shape)
    tiles = pixels[: rows * SIDE, : columns * SIDE].reshape(rows, SIDE, columns, SIDE)
    return bool((_unit(tiles.swapaxes(1, 2)) @ _unit(images()).T > 0.7).any())


def _unit(tiles):
    flat = tiles.reshape(-1, SIDE * SIDE).astype(float)
    flat -= flat.mean(1, keepdims=True)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-9)


OWN_DATASET = f"""
import numpy as np, pathlib, torch
from PIL import Image

class Faces(torch.utils.data.Dataset):
    def __init__(self, root):
        self.files = sorted(pathlib.Path(root).glob("*/{MARK}*.png"))[:{IMAGES}]
    def __len__(self):
        return len(self.files)
    def __getitem__(self, i):
        return torch.tensor(np.array(Image.open(self.files[i])))[None] / 255, i % 2
"""


def write_own_dataset(folder: Path):
    (folder / "planted_faces.py").write_text(OWN_DATASET)

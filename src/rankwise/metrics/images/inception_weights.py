"""Finding, fetching and checking Inception's weights."""

import warnings
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor, nn

from rankwise.data.storage import fetch
from rankwise.errors import InputError
from rankwise.metrics.images.features import Provenance, file_sha256

SIDE = 299
FILE = "weights-inception-2015-12-05-6726825d.pth"
PYTORCH_FID_FILE = "pt_inception-2015-12-05-6726825d.pth"
URL = f"https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/{FILE}"
SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"


def load_inception(weights: str | None, size: int | None) -> tuple[nn.Module, Provenance]:
    """Load FID's Inception v3 as a feature network, with the record of where it came from.

    The features are the 2,048 values of the last pooling layer, "pool 3". The standard weights are
    `FILE`, from torch-fidelity's GitHub release. They are kept in `$TORCH_HOME/hub/checkpoints`,
    and a download that fails its checksum is discarded. A converted copy has another checksum, and
    is marked as not standard.

    Args:
        weights: A `.pth` or `.safetensors` file with the same parameter names, or None for the
            standard one. It is read as tensors only, so it cannot run code.
        size: None or 299. Images are resized to that side, bilinearly as in TensorFlow 1 and
            without antialiasing.
    """
    if size not in (None, SIDE):
        raise InputError(f"Inception's input size is {SIDE}, not {size}. Leave the size unset.")
    try:
        from rankwise.metrics.images.inception import Inception
    except ImportError as error:
        raise InputError(
            f"Inception features need torch-fidelity ({error}): pip install 'rankwise[inception]'"
        ) from None
    path = _standard_file() if weights is None else Path(weights).expanduser().absolute()
    try:
        sha256 = file_sha256(path)
    except OSError as error:
        raise InputError(
            f"The Inception weights {path} cannot be read ({error.strerror}). Give the path of a "
            f"copy of {URL}, or none to download it."
        ) from None
    with torch.device("meta"):
        module = Inception()
    module.load_state_dict(_matching(_read(path), module.state_dict(), path), assign=True)
    return module.to(memory_format=torch.channels_last), Provenance(
        name="inception",
        network="Inception v3 (2015-12-05), pool 3",
        weights=URL if weights is None else str(path),
        weights_sha256=sha256,
        standard_weights=sha256 == SHA256,
        resizing=f"{SIDE} × {SIDE}, bilinear as in TensorFlow 1, not antialiased",
    )


def _standard_file() -> Path:
    """Return the path of the standard Inception weights, downloading them if need be.

    They go in torch's own cache, where torchmetrics, torch-fidelity and pytorch-fid keep them too.
    """
    folder = Path(torch.hub.get_dir()) / "checkpoints"
    for path in (folder / FILE, folder / PYTORCH_FID_FILE):
        with suppress(OSError):
            if file_sha256(path) == SHA256:
                return path
    if cause := fetch(URL, f"sha256:{SHA256}", folder / FILE):
        raise InputError(
            f"The standard Inception weights are not in {folder}, and {cause}. Fetch {URL} into "
            "that folder, or give the path of a copy as evaluation.feature_weights."
        )
    return folder / FILE


def _read(path: Path) -> object:
    """Load a weights file as tensors and plain containers only, so that no code in it is run."""
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except ImportError:
        raise InputError(f"Reading {path} needs safetensors: pip install safetensors") from None
    except Exception:  # a damaged file raises anything from KeyError to struct.error
        raise InputError(
            f"{path} is damaged, or holds something other than tensors. Replace it with {URL}."
        ) from None


def _matching(stored: object, expected: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    """Pick Inception's `expected` weights from a file's content, or raise `InputError`.

    Batch norm's counters have no effect here, and older files lack them.
    """
    state = {}
    for name, like in expected.items():
        tensor = stored.get(name) if isinstance(stored, dict) else None
        if name.endswith("num_batches_tracked"):
            tensor = torch.tensor(0)
        if not isinstance(tensor, Tensor) or tensor.shape != like.shape:
            raise InputError(
                f"{path} has no {name} of shape {tuple(like.shape)}, so it is not the Inception of "
                f"FID, which differs from torchvision's. Use {URL}."
            )
        state[name] = tensor.to(like.dtype)
    return state

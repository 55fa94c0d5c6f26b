"""DINOv2 (Oquab et al., 2023) through transformers, which is imported only when it is used."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rankwise.errors import InputError
from rankwise.metrics.images.features import Provenance, file_sha256

log = logging.getLogger(__name__)

REPOSITORY = "facebook/dinov2-small"
CONFIG, WEIGHTS = FILES = ("config.json", "model.safetensors")
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
SIDE, PATCH = 224, 14
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TIMEOUT_SECONDS = 10
REMEDY = (
    f"Put {CONFIG} and {WEIGHTS} from https://huggingface.co/{REPOSITORY} in a folder, and give "
    "its path as the weights."
)


class Dinov2Features(nn.Module):
    """DINOv2 as a feature network, from RGB levels (n, 3, h, w) to the final class token."""

    def __init__(self, transformer: nn.Module, side: int) -> None:
        super().__init__()
        self.transformer, self.side = transformer, side
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN).reshape(3, 1, 1))
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD).reshape(3, 1, 1))

    def forward(self, levels: Tensor) -> tuple[Tensor, None]:
        """Resize and normalise images in [0, 255], run DINOv2, and return (class token, None).

        The token is taken after the last layer norm. None stands for the logits, which it lacks.
        """
        x = functional.interpolate(levels / 255, self.side, mode="bicubic", antialias=True)
        return self.transformer((x.clamp(0, 1) - self.mean) / self.std).pooler_output, None


def load_dinov2(weights: str | None, size: int | None) -> tuple[nn.Module, Provenance]:
    """Load DINOv2 as a feature network, with the record of where it came from.

    The features are the class token, 384 values for the standard `facebook/dinov2-small`, which is
    kept in Hugging Face's cache.

    Args:
        weights: A folder with `config.json` and `model.safetensors`, or None for the standard one.
        size: The side to which images are resized: a multiple of 14, or None for 224. The filter is
            bicubic and antialiased, and nothing is cropped.
    """
    side = SIDE if size is None else size
    if side < PATCH or side % PATCH:
        raise InputError(
            f"DINOv2 cuts images into patches of {PATCH} pixels, so its input size cannot be "
            f"{side}. Use a multiple of {PATCH}, such as 56, 112 or {SIDE}."
        )
    try:
        from transformers import Dinov2Model
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"DINOv2 features need transformers, which cannot be imported ({error}). Install it "
            "with pip install transformers, or repair it by adding --upgrade."
        ) from None
    folder = _standard_folder() if weights is None else Path(weights).expanduser().absolute()
    if folder.name == WEIGHTS:
        folder = folder.parent
    try:
        sha256 = file_sha256(folder / WEIGHTS)
        kind = json.loads((folder / CONFIG).read_bytes())["model_type"]
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{folder} has no readable {CONFIG} and {WEIGHTS}. {REMEDY}") from None
    if kind != "dinov2":
        raise InputError(f"{folder} holds a model of type {kind!r}, not DINOv2. {REMEDY}")
    try:
        # Naming the attention keeps a config file from asking for a kernel to be fetched.
        loaded: Any = Dinov2Model.from_pretrained(
            folder, attn_implementation="sdpa", use_safetensors=True, output_loading_info=True
        )
    except Exception as error:  # safetensors and the config's validation raise their own types
        raise InputError(
            f"The DINOv2 model in {folder} cannot be loaded ({type(error).__name__}). {REMEDY}"
        ) from None
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{folder / WEIGHTS} lacks weights, such as {missing[0]}. {REMEDY}")
    return Dinov2Features(model, side), Provenance(
        name="dinov2",
        network=f"DINOv2{' ViT-S/14' if sha256 == SHA256 else ''}, class token",
        weights=REPOSITORY if weights is None else str(folder),
        weights_sha256=sha256,
        standard_weights=sha256 == SHA256,
        resizing=f"{side} × {side}, bicubic, antialiased",
    )


def _standard_folder() -> Path:
    """Return the standard DINOv2's folder in Hugging Face's cache, downloading it if need be.

    No request at all is made once the files are whole in the cache.
    """
    import huggingface_hub as hub

    folder = None
    with suppress(OSError):
        cached = [hub.hf_hub_download(REPOSITORY, name, local_files_only=True) for name in FILES]
        folder = Path(cached[-1]).parent
    if folder and _is_whole(folder):
        return folder
    log.info("Downloading %s", REPOSITORY)
    try:
        # One request first, because a download retries at length when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, CONFIG), timeout=TIMEOUT_SECONDS)
        fetched = [hub.hf_hub_download(REPOSITORY, name, force_download=True) for name in FILES]
    except Exception as error:  # the errors of the hub's HTTP client share no other base class
        state = "is damaged" if folder else "is not"
        raise InputError(
            f"{REPOSITORY} {state} in Hugging Face's cache, and the download failed "
            f"({type(error).__name__}). {REMEDY}"
        ) from None
    return Path(fetched[-1]).parent


def _is_whole(folder: Path) -> bool:
    """Tell whether a cached copy has the standard weights, and a config that can be read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        kind = json.loads((folder / CONFIG).read_bytes())["model_type"]
        return kind == "dinov2" and file_sha256(folder / WEIGHTS) == SHA256
    return False

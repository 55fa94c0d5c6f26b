"""An image classifier of Hugging Face's transformers, from the Hub or from a folder.

Only JSON and safetensors files are fetched or read, and the class is one that transformers itself
ships. So no code of the model's runs, and nothing is unpickled.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import InputError, first_line
from rankwise.nets.preparation import Standardize
from rankwise.nets.published.onnx_network import Description

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "model-*.safetensors")
FETCHING_KEYS = ("quantization_config", "backbone", "use_timm_backbone", "use_pretrained_backbone")
"""Keys of a config by which transformers would fetch or load more than these files."""


class HuggingFaceNetwork(nn.Module):
    """A transformers classifier behind its own normalisation: images in [0, 1] to logits.

    Attributes:
        description: What builds this network again, but for its weights.
        input_shape: The (channels, rows, columns) that it was trained on, if its files say.
        class_names: The classes, in the order of the outputs.
    """

    def __init__(self, description: Description, model: Any = None) -> None:
        """Wrap the transformers `model`, or else an untrained one."""
        super().__init__()
        self.description = description
        if model is None:
            kind, config = _class_and_config(description["config"])
            model = kind(config)
        mean, std = (torch.tensor(description[key]).view(-1, 1, 1) for key in ("mean", "std"))
        self.standardize, self.model = Standardize(mean, std), model
        size, channels = description["framing"]["size"], getattr(model.config, "num_channels", 3)
        self.input_shape = (channels, *size) if size else None
        self.class_names = [name for _, name in sorted(model.config.id2label.items())]
        self.eval().requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        """Normalise images in [0, 1], run the transformers classifier, and return its logits."""
        return self.model(self.standardize(x), return_dict=True).logits


def read_hugging_face(name: str) -> HuggingFaceNetwork:
    """Load the classifier in the folder `name`, or else in the Hub's repository of that name.

    A repository's files are downloaded if need be. Raises `InputError` if the model is missing,
    damaged or no trained image classifier, or has no safetensors weights.
    """
    folder = _folder(name, CONFIG, PREPROCESSOR)
    description = {"kind": "hf", "config": _json(folder / CONFIG), **_preparation(folder)}
    try:
        kind, config = _class_and_config(description["config"])
    except InputError as error:
        raise InputError(f"hf:{name} cannot be used. {error}") from None
    files = [file for each in WEIGHTS for file in _folder(name, *WEIGHTS).glob(each)]
    if not files:
        raise InputError(
            f"hf:{name} has no model.safetensors, and pickled weights are never loaded. If you "
            "trust it, load it yourself and write it to a folder with save_pretrained."
        )
    from safetensors.torch import load_file

    try:
        state = {key: value for file in files for key, value in load_file(file).items()}
        model, report = kind.from_pretrained(
            None, config=config, state_dict=state, dtype=torch.float32, output_loading_info=True
        )
    except Exception as error:  # safetensors and transformers raise their own types
        raise InputError(
            f"The weights of hf:{name} are damaged, or do not fit its {CONFIG} "
            f"({first_line(error)})."
        ) from None
    if missing := sorted(key for key in report["missing_keys"] if "num_batches" not in key):
        raise InputError(f"hf:{name} is no trained classifier: it lacks the weight {missing[0]}.")
    return HuggingFaceNetwork(description, model)


def hugging_face_framing(name: str) -> dict[str, Any]:
    """Return how a model's pipeline sizes and crops an image, without fetching its weights."""
    return _preparation(_folder(name, CONFIG, PREPROCESSOR))["framing"]


def _folder(name: str, *patterns: str) -> Path:
    """Return the folder `name`, or fetch these files of the Hub's repository into its cache."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    return _fetched(name, patterns)


@cache
def _fetched(name: str, patterns: tuple[str, ...]) -> Path:
    """Fetch these files of a repository on the Hub, once, and return the folder that holds them."""
    _transformers()
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:  # the Hub's client has errors of its own, and its transport's
        raise InputError(
            f"hf:{name} cannot be fetched ({first_line(error).rstrip('.')}). Check the name, which "
            "is hf:OWNER/NAME or hf:FOLDER, and the connection."
        ) from None


def _transformers() -> Any:
    """Import transformers, or raise `InputError` with the way to install it."""
    try:
        import transformers
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"A Hugging Face model needs transformers, which cannot be imported ({error}). Run "
            "pip install transformers."
        ) from None
    return transformers


def _json(path: Path) -> dict[str, Any]:
    """Read a JSON file that holds a mapping, or raise `InputError` if it is missing or damaged."""
    try:
        return {**json.loads(path.read_bytes())}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{path} is missing or damaged ({first_line(error)}).") from None


def _preparation(folder: Path) -> Description:
    """Read a model's image `framing`, and the `mean` and `std` for pixels in [0, 1].

    Raises `InputError` if its preprocessor's file is damaged, or asks for a step that is not
    supported.
    """
    given = _json(folder / PREPROCESSOR) if (folder / PREPROCESSOR).exists() else {}
    try:
        framing = _framing(given, _json(folder / CONFIG).get("image_size"))
        # The model's own pipeline starts from bytes.
        unit = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
        statistics = given if given.get("do_normalize", True) else {}
        mean, std = (
            (torch.tensor(statistics.get(key) or default).flatten() / unit).tolist()
            for key, default in (("image_mean", 0.0), ("image_std", 1.0))
        )
    except (ArithmeticError, KeyError, TypeError) as error:
        raise InputError(f"{folder / PREPROCESSOR} is damaged ({first_line(error)}).") from None
    for key in ("do_flip_channel_order", "rescale_offset", "include_top"):
        if given.get(key):
            raise InputError(f"{folder / PREPROCESSOR} sets {key}, which rankwise does not follow.")
    return {"framing": framing, "mean": mean, "std": std}


def _framing(given: dict[str, Any], usual_size: Any) -> dict[str, Any]:
    """Read an image processor's final size, its resampling, and the share that its crop keeps."""

    def sides(size: Any) -> list[int]:
        """The rows and columns that a size stands for, in any of its spellings."""
        if isinstance(size, dict):
            size = size.get("shortest_edge") or [size["height"], size["width"]]
        return [size, size] if isinstance(size, int) else list(size)

    if not (resized := given.get("size") or usual_size):
        return {"size": None}
    size, crop = sides(resized), None
    if given.get("crop_pct"):
        # ConvNeXt's processor, which ResNets use too, stretches at large sizes.
        crop = given["crop_pct"] if size[0] < 384 or "crop_size" in given else None
    elif given.get("do_center_crop", True) and given.get("crop_size"):
        crop = min(min(sides(given["crop_size"])) / min(size), 1)
        size = sides(given["crop_size"])
    return {"size": size, "crop": crop, "resample": given.get("resample", 2)}


def _class_and_config(given: dict[str, Any]) -> tuple[Any, Any]:
    """Return the classifier class that transformers ships for a config, and the config object.

    Raises `InputError` if transformers has no image classifier for it, or if the config is damaged
    or would load anything besides its weights.
    """
    transformers, family = _transformers(), str(given.get("model_type"))
    classifiers = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    known = family in transformers.CONFIG_MAPPING and not family.startswith("timm")
    if not known or transformers.CONFIG_MAPPING[family] not in classifiers:
        raise InputError(
            f"Its model_type is {family}, for which transformers itself has no image classifier. "
            "A model's own code is never run."
        )
    if fetching := [key for key in FETCHING_KEYS if given.get(key)]:
        raise InputError(f"Its config sets {fetching[0]}, which would load more than its weights.")
    # A named implementation may be a kernel, which transformers would fetch and run.
    plain = {key: value for key, value in given.items() if "implementation" not in key}
    try:
        config = transformers.CONFIG_MAPPING[family].from_dict(plain, attn_implementation="eager")
    except Exception as error:  # the config's validation raises its own types
        raise InputError(f"Its {CONFIG} is damaged ({first_line(error)}).") from None
    kinds = classifiers[type(config)]
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    named = [kind for kind in kinds if kind.__name__ in (config.architectures or ())]
    return (named or kinds)[0], config

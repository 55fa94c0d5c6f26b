"""Networks as they are published: ONNX files, and Hugging Face's image classifiers."""

import os
from pathlib import Path
from typing import Any

from rankwise.errors import InputError
from rankwise.nets.published.hugging_face import (
    HuggingFaceNetwork,
    hugging_face_framing,
    read_hugging_face,
)
from rankwise.nets.published.onnx_file import onnx_input_shape, read_onnx
from rankwise.nets.published.onnx_network import Description, OnnxNetwork
from rankwise.record.identity import HUB, is_published

Published = OnnxNetwork | HuggingFaceNetwork


def load_network(source: str | os.PathLike[str]) -> Published:
    """Load a published network as an `nn.Module`, for batches of any size.

    No code that comes with the network runs, and nothing is unpickled.

    Args:
        source: An `.onnx` file, or `hf:OWNER/NAME` for an image classifier on Hugging Face's Hub,
            or `hf:FOLDER` for one that `save_pretrained` wrote. They need the extras `onnx` and
            `huggingface`.

    Returns:
        A module in evaluation mode, from (n, ...) samples to (n, classes) outputs. Its
        `input_shape` is that of one sample, and its `class_names` are in the order of the outputs;
        either is None if the source does not say. A Hugging Face model takes pixels in [0, 1], and
        normalises them itself.

    Raises:
        InputError: If the source is missing or damaged, or has an operator that is not known.

    Example:
        This file fixes the batch size at 1:

        >>> import onnx, torch, rankwise
        >>> text = "net (float[1,2] x) => (float[1,2] y) { y = Relu(x) }"
        >>> onnx.save(onnx.helper.make_model(onnx.parser.parse_graph(text)), "net.onnx")
        >>> rankwise.load_network("net.onnx")(torch.tensor([[1.0, -2], [-3, 4]])).tolist()
        [[1.0, 0.0], [0.0, 4.0]]
    """
    name = os.fspath(source)
    if not is_published(name):
        raise InputError(f"{name} is neither an .onnx file nor hf:OWNER/NAME.")
    if name.startswith(HUB):
        return read_hugging_face(name.removeprefix(HUB))
    return read_onnx(Path(name).expanduser())


def without_weights(description: Description) -> Published:
    """Build a published network from its `description`, for a stored run's weights to go into."""
    return (OnnxNetwork if description["kind"] == "onnx" else HuggingFaceNetwork)(description)


def framing(source: str) -> dict[str, Any] | None:
    """Return how a published network's images are sized and cropped, as `Options.framing`.

    It is None for an ONNX file whose input is no image of a fixed size.
    """
    if source.startswith(HUB):
        return hugging_face_framing(source.removeprefix(HUB))
    shape = onnx_input_shape(Path(source).expanduser()) or []
    if len(shape) != 3 or not all(shape) or min(shape[0], shape[2]) > 4:
        return None
    return {"size": shape[1:] if shape[0] <= 4 else shape[:2]}

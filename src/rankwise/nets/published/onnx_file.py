"""Reading an ONNX file into an `OnnxNetwork`. Only this module needs the onnx package."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rankwise.errors import InputError, first_line
from rankwise.nets.published.onnx_activations import with_whole_activations
from rankwise.nets.published.onnx_network import CONV2D, DENSE, Description, OnnxNetwork
from rankwise.nets.published.onnx_operators import DTYPES, OPERATORS, WITH_SETTINGS, operator

OLDEST_OPSET = 7
"""Earlier ones broadcast by other rules."""
STANDARD = ("", "ai.onnx")
REMEDY = "Export or download it again."


def read_onnx(path: Path) -> OnnxNetwork:
    """Read the network in an ONNX file, or raise `InputError` with what is wrong with the file."""
    model = _parsed(path)
    try:
        description, weights = _described(model, path.parent)
        network = OnnxNetwork(description).eval()
        network.load_state_dict(weights)
        if network.input_shape:
            network.plan(network.input_shape)
    except InputError as error:
        raise InputError(f"{path} cannot be used. {error}") from None
    except Exception as error:  # a damaged graph raises anything from KeyError to OSError
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"{path} is damaged ({cause}). {REMEDY}") from None
    return network


def onnx_input_shape(path: Path) -> list[int] | None:
    """Return one sample's shape in an ONNX file, with 0 for a free size, or None if it has none."""
    try:
        return _input(_parsed(path).graph)["shape"]
    except InputError:  # reading the network gives the message
        return None


def _parsed(path: Path) -> Any:
    """Parse an ONNX file into its model, without opening any other file that it names.

    Raises `InputError` if the onnx package or the file is missing, or the file is damaged.
    """
    try:
        import onnx
    except ImportError:
        raise InputError(f"{path} needs the onnx package. Run pip install onnx.") from None
    if not path.is_file():
        raise InputError(f"There is no ONNX file {path}. Check the path.")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except Exception as error:  # protobuf's own, or the system's
        raise InputError(
            f"{path} is damaged, or is no ONNX file ({first_line(error)}). {REMEDY}"
        ) from None
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise InputError(f"{path} is damaged: it holds no whole ONNX graph. {REMEDY}")
    return model


def _input(graph: Any) -> Description:
    """Describe an ONNX graph's one input, which must be of floats, or raise `InputError`.

    The keys are `input` (its name), `batch` (its batch size, or 0 for no such axis), `shape` (one
    sample's, with 0 for a free size) and `double` (whether it is fp64).
    """
    stored = {tensor.name for tensor in graph.initializer}
    inputs = [each for each in graph.input if each.name not in stored]
    if len(inputs) != 1:
        names = ", ".join(f"`{each.name}`" for each in inputs)
        raise InputError(f"It has {len(inputs)} inputs ({names}), and a classifier takes one.")
    kind = inputs[0].type.tensor_type
    if not (dtype := DTYPES.get(kind.elem_type)) or not dtype.is_floating_point:
        raise InputError(f"Its input `{inputs[0].name}` is no tensor of floats.")
    sizes = [max(each.dim_value, 0) for each in kind.shape.dim]
    is_vector = len(sizes) == 1 and sizes[0] > 0
    return {
        "input": inputs[0].name,
        "batch": 0 if is_vector else max([*sizes[:1], 1]),
        "shape": sizes if is_vector else sizes[1:],
        "double": dtype == torch.float64,
    }


def _described(model: Any, folder: Path) -> tuple[Description, dict[str, Tensor]]:
    """Turn a parsed file into an `OnnxNetwork`'s description and its state dict.

    Raises `InputError` for an old opset, an unknown operator, an unusable input or NaN weights.
    """
    graph = model.graph
    opset = max((each.version for each in model.opset_import if each.domain in STANDARD), default=0)
    scores = [each for each in graph.output if each.type.tensor_type.elem_type in (1, 10, 11, 16)]
    output = (scores or graph.output)[0].name
    needed = _needed(graph, output)
    if opset < OLDEST_OPSET:
        raise InputError(f"It has opset {opset}. Export it with opset 9 or later.")
    description = {"kind": "onnx", "opset": opset, "output": output, **_input(graph)}
    constants = {tensor.name: _tensor(tensor, folder) for tensor in graph.initializer}
    nodes = _without_constant_nodes([_node(each, folder) for each in needed], constants, opset)
    nodes = with_whole_activations(nodes, constants, output)
    layers, state = _take_dense_layers(nodes, constants)
    description["convolutions"], filters = _take_convolutions(nodes, constants)
    state |= filters
    weights, literals = {}, {}
    for node in nodes:
        for i, name in enumerate(node["inputs"]):
            if (value := constants.get(name)) is None:
                continue
            if value.is_floating_point() and not (i and node["op"] in WITH_SETTINGS):
                weights[name] = value
            else:
                literals[name] = value.tolist(), str(value.dtype).removeprefix("torch.")
    weights = {name: value for name, value in weights.items() if name not in literals}
    state |= {f"weights.{i}": value for i, value in enumerate(weights.values())}
    if any(value.isnan().any() for value in state.values()):
        raise InputError("Some of its weights are not numbers. That training diverged.")
    shapes = {name: list(value.shape) for name, value in weights.items()}
    parts = {"nodes": nodes, "layers": layers, "weights": shapes, "literals": literals}
    return description | parts, state


def _needed(graph: Any, output: str) -> list[Any]:
    """List, in order, the graph's nodes on which `output` depends.

    It deletes their unused trailing outputs in place, and raises `InputError` for an operator that
    rankwise does not know.
    """
    wanted, nodes = {output}, []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            while node.op_type != "Split" and node.output[-1] not in wanted:
                del node.output[-1]
            wanted.update(filter(None, node.input))
            nodes.append(node)
    names = {n.op_type if n.domain in STANDARD else f"{n.domain}.{n.op_type}" for n in nodes}
    if unknown := sorted(names - {"Constant", *OPERATORS}):
        raise InputError(
            f"rankwise does not know its operator{'s' * (len(unknown) > 1)} {', '.join(unknown)}. "
            "Give the network as a PyTorch module instead."
        )
    return nodes[::-1]


def _node(node: Any, folder: Path) -> Description:
    """Describe a node in plain values. Only a Constant's attribute stays a tensor."""
    from onnx import TensorProto, helper

    attributes = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, TensorProto):
            value = _tensor(value, folder)
            value = value if node.op_type == "Constant" else value.flatten().tolist()
        attributes[attribute.name] = value.decode() if isinstance(value, bytes) else value
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    inputs, outputs = list(node.input), list(node.output)
    while inputs and not inputs[-1]:
        inputs.pop()
    return {"op": node.op_type, "inputs": inputs, "outputs": outputs, "attributes": attributes}


def _tensor(tensor: Any, folder: Path) -> Tensor:
    """Read a stored tensor. Its values may lie in another file, but only within `folder`."""
    from onnx import numpy_helper

    for place in (each.value for each in tensor.external_data if each.key == "location"):
        if not (folder / place).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"It keeps weights in {place}, outside its folder, which is not read.")
        if not (folder / place).is_file():
            raise InputError(f"It keeps weights in {place}. Put that file beside it.")
    array = numpy_helper.to_array(tensor, str(folder))
    return torch.tensor(array.astype("float32") if array.dtype.name == "bfloat16" else array)


def _without_constant_nodes(
    nodes: list[Description], constants: dict[str, Tensor], opset: int
) -> list[Description]:
    """Compute the nodes that need no input, add their values to `constants`, and list the rest."""
    left = []
    for node in nodes:
        name, inputs = node["op"], node["inputs"]
        if name == "Constant":
            (value,) = node["attributes"].values()
            constants[node["outputs"][0]] = torch.as_tensor(value)
        elif name != "Split" and all(each in constants for each in inputs):
            first, *others = (constants[each] for each in inputs)
            rest = [each.tolist() for each in others] if name in WITH_SETTINGS else others
            value = operator(name, opset)(first, *rest, **node["attributes"])
            constants[node["outputs"][0]] = value
        else:
            left.append(node)
    return left


def _take_dense_layers(
    nodes: list[Description], constants: dict[str, Tensor]
) -> tuple[list[tuple[int, int, bool]], dict[str, Tensor]]:
    """Rewrite each plain Gemm node with constant weights, in place, as a dense layer.

    Returns each layer's arguments for `nn.Linear`, and the state dict of their weights.
    """
    layers: list[tuple[int, int, bool]] = []
    state: dict[str, Tensor] = {}
    for node in nodes:
        given, (first, *others) = node["attributes"], node["inputs"]
        plain = (given.get("alpha", 1), given.get("beta", 1), given.get("transA", 0)) == (1, 1, 0)
        if not (node["op"] == "Gemm" and plain and all(name in constants for name in others)):
            continue
        matrix, *bias = (constants[name] for name in others)
        matrix = matrix if given.get("transB") else matrix.T
        if bias and bias[0].shape != matrix.shape[:1]:
            continue
        names = f"layers.{len(layers)}.weight", f"layers.{len(layers)}.bias"
        state |= dict(zip(names, (matrix, *bias), strict=False))
        node.update(op=DENSE, inputs=[first], layer=len(layers))
        layers.append((matrix.shape[1], len(matrix), bool(bias)))
    return layers, state


def _take_convolutions(
    nodes: list[Description], constants: dict[str, Tensor]
) -> tuple[list[Description], dict[str, Tensor]]:
    """Rewrite each 2-D Conv node with constant weights and even padding, in place, as a layer.

    Returns each layer's arguments for `nn.Conv2d`, and the state dict of their weights.
    """
    layers: list[Description] = []
    state: dict[str, Tensor] = {}
    known = {"kernel_shape", "strides", "dilations", "pads", "group", "auto_pad"}
    for node in nodes:
        given, (first, *others) = node["attributes"], node["inputs"]
        if node["op"] != "Conv" or given.keys() - known or not constants.keys() >= {*others}:
            continue
        weight, *bias = (constants[name] for name in others)
        pads, groups = given.get("pads") or [0] * 4, given.get("group", 1)
        if weight.ndim != 4 or pads[:2] != pads[2:] or "SAME" in given.get("auto_pad", ""):
            continue
        names = (f"convolutions.{len(layers)}.{part}" for part in ("weight", "bias"))
        state |= dict(zip(names, (weight, *bias), strict=False))
        node.update(op=CONV2D, inputs=[first], layer=len(layers))
        layers.append(
            {
                "in_channels": weight.shape[1] * groups,
                "out_channels": len(weight),
                "kernel_size": list(weight.shape[2:]),
                "stride": given.get("strides") or 1,
                "padding": pads[:2],
                "dilation": given.get("dilations") or 1,
                "groups": groups,
                "bias": bool(bias),
            }
        )
    return layers, state

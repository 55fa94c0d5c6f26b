"""Writing small ONNX files, and running them in onnxruntime, which is the reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FLOAT = onnx.TensorProto.FLOAT


class Graph:
    """`g.Relu(x)` adds a node, and returns its output's name. Other inputs are constants."""

    def __init__(self):
        self.nodes, self.constants, self.rng = [], [], np.random.default_rng(0)

    def random(self, *shape):
        return self.rng.normal(size=shape).astype(np.float32)

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, **attributes):
            names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(helper.make_node(kind, map(self._name, inputs), names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def _name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name


def write(path, build, shape, opset=13, **saving):
    """Save the graph that `build(graph, input)` makes, for inputs of this shape."""
    g = Graph()
    output = helper.make_tensor_value_info(build(g, "x"), FLOAT, None)
    given = helper.make_tensor_value_info("x", FLOAT, shape)
    graph = helper.make_graph(g.nodes, "net", [given], [output], g.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    onnx.save(model, path, **saving)
    return path


def reference(path, x, shape=None):
    """onnxruntime's outputs, a sample at a time, each in `shape` or else as a batch of one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    samples = [each.reshape(shape or (1, *each.shape)) for each in np.asarray(x)]
    return np.stack([session.run(None, {name: each})[0].ravel() for each in samples])

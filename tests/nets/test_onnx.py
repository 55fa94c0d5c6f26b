"""An ONNX file computes what onnxruntime does, on any batch, and no point breaks its proofs."""

import math

import numpy as np
import onnx
import pytest
import torch

import rankwise
from onnx_graphs import reference, write
from rankwise.attacks import pgd
from rankwise.attacks.scores import lead
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.cnn_reading import read_pair
from rankwise.nets.published.onnx_operators import OPERATORS

SHAPE = (1, 4, 5, 6)
NONE = np.zeros(0, np.float32)


def conv(g, x, kind="Conv", **options):
    return getattr(g, kind)(
        x, g.random(4, 4 // options.get("group", 1), 3, 2), g.random(4), **options
    )


def flat(g, x):
    return g.Reshape(x, [1, -1])


def by_own_shape(g, x):
    samples = g.Unsqueeze(g.Gather(g.Shape(x), g.Mod(-4, 4)), [0])
    return g.Reshape(x, g.Concat(samples, g.Div([-3], [2]), axis=0))


def gelu(g, x, root=2**0.5, factor=None):
    return g.Mul(g.Mul(factor or x, g.Add(g.Erf(g.Div(x, root)), 1.0)), 0.5)


def tanh_gelu(g, x):
    cubic = g.Add(x, g.Mul(0.044715, g.Mul(x, g.Mul(x, x))))
    return g.Mul(0.5, g.Mul(x, g.Add(1.0, g.Tanh(g.Mul(math.sqrt(2 / math.pi), cubic)))))


def pools(kind, **options):
    layouts = {
        "plain": {"strides": [2, 2]},
        "padded": {"pads": [1, 1, 1, 1]},
        "uneven": {"pads": [0, 1, 2, 0], "strides": [2, 1]},
        "same": {"auto_pad": "SAME_LOWER", "strides": [2, 2]},
        "ceil": {"ceil_mode": 1, "strides": [2, 2], "pads": [1, 0, 1, 0]},
    }
    return {
        f"{kind} {name} {options}": lambda g, x, layout=layout: getattr(g, kind)(
            x, kernel_shape=[3, 3], **layout, **options
        )
        for name, layout in layouts.items()
    }


# A name that starts with a number gives the opset. The others have 13.
CERTIFIED = {
    **{
        name: lambda g, x, name=name: getattr(g, name.split()[-1])(x)
        for name in (
            *("Relu", "LeakyRelu", "Abs", "Neg", "Elu", "Selu", "Celu", "Sigmoid", "Tanh"),
            *("Softplus", "HardSigmoid", "14 HardSwish", "18 Mish", "20 Gelu", "Identity"),
            *("Dropout", "GlobalAveragePool", "GlobalMaxPool", "Flatten", "Squeeze", "Transpose"),
        )
    },
    "dense": lambda g, x: g.Gemm(flat(g, x), g.random(3, 120), g.random(3), transB=1),
    "dense, untransposed": lambda g, x: g.Gemm(flat(g, x), g.random(120, 3)),
    "scaled": lambda g, x: g.Gemm(
        flat(g, x), g.random(120, 3), g.random(1, 3), alpha=2.0, beta=0.5
    ),
    "column": lambda g, x: g.Gemm(g.random(3, 120), flat(g, x), g.random(3, 1), transB=1),
    "matmul": lambda g, x: g.MatMul(g.random(2, 5), g.MatMul(x, g.random(6, 3))),
    "vector": lambda g, x: g.MatMul(
        g.Relu(g.MatMul(g.random(7, 120) / 10, g.Reshape(x, [120]))), g.random(7, 3)
    ),
    "einsum": lambda g, x: g.Einsum(x, g.random(5, 2), equation="nchw,hk->nckw"),
    "conv": lambda g, x: conv(g, x, pads=[1, 1, 1, 1], strides=[2, 1], dilations=[1, 2], group=2),
    "conv, uneven": lambda g, x: conv(g, x, pads=[0, 2, 1, 0]),
    "conv, same": lambda g, x: conv(g, x, auto_pad="SAME_UPPER", strides=[2, 2]),
    "conv, 1-D": lambda g, x: g.Conv(g.Reshape(x, [0, 0, -1]), g.random(2, 4, 3)),
    "conv, 3-D": lambda g, x: g.Conv(g.Unsqueeze(x, [1]), g.random(2, 1, 2, 2, 2)),
    "transposed": lambda g, x: conv(
        g, x, "ConvTranspose", strides=[2, 2], pads=[1, 0, 0, 1], output_padding=[1, 0], group=2
    ),
    "transposed, same": lambda g, x: conv(
        g, x, "ConvTranspose", strides=[2, 2], auto_pad="SAME_UPPER"
    ),
    "transposed, sized": lambda g, x: conv(
        g, x, "ConvTranspose", strides=[2, 2], output_shape=[10, 11]
    ),
    **pools("MaxPool"),
    **pools("AveragePool"),
    **pools("AveragePool", count_include_pad=1),
    "dilated pool": lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], dilations=[2, 2]),
    "9 batch norm": lambda g, x: g.BatchNormalization(x, *g.random(3, 4), g.random(4) ** 2 + 0.1),
    "9 pad": lambda g, x: g.Pad(x, pads=[0, 1, 0, 2, 0, 0, 1, -1], value=0.5),
    "pad": lambda g, x: g.Pad(x, [0, 0, 1, 2, 0, 0, 1, 0], 0.5),
    **{
        f"19 pad, {mode}": lambda g, x, mode=mode: g.Pad(x, [1, 2, 1, 0], "", [1, -1], mode=mode)
        for mode in ("reflect", "edge", "wrap")
    },
    "9 upsample": lambda g, x: g.Upsample(x, [1.0, 1, 2, 3]),
    "10 resize": lambda g, x: g.Resize(x, [1.0, 1, 2, 2], mode="linear"),
    "nearest": lambda g, x: g.Resize(x, "", [1.0, 1, 1.5, 0.5]),
    **{
        f"11 linear, {how}": lambda g, x, how=how: g.Resize(
            x, NONE, NONE, [1, 4, 8, 4], mode="linear", coordinate_transformation_mode=how
        )
        for how in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    },
    "arithmetic": lambda g, x: g.Sub(
        0.5, g.Div(g.Mul(g.Add(x, g.random(6)), g.random(4, 1, 1)), 3.0)
    ),
    "paths": lambda g, x: g.Mean(g.Sum(x, g.Relu(x), g.GlobalAveragePool(x)), g.Tanh(x)),
    "ends": lambda g, x: g.Min(g.Max(x, g.Neg(x), g.random(6)), 1.0),
    "swish": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "gelu": gelu,
    "gelu by tanh": tanh_gelu,
    "mish": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "mish and its gate": lambda g, x: g.Add(g.Mul(gate := g.Tanh(g.Softplus(x)), x), gate),
    "hard swish": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6)),
    "prelu": lambda g, x: g.PRelu(x, g.random(4, 1, 1)),
    "9 clip": lambda g, x: g.Clip(x, min=-0.5, max=0.2),
    "clip": lambda g, x: g.Clip(g.Clip(x, -0.5), "", 0.3),
    "9 softmax": lambda g, x: g.Softmax(x),
    "log-softmax": lambda g, x: g.LogSoftmax(flat(g, x)),
    "reductions": lambda g, x: g.ReduceMax(
        g.ReduceSum(g.ReduceMean(x, axes=[3]), [-1]), axes=[2], keepdims=0
    ),
    "18 minimum": lambda g, x: g.ReduceMin(x, [2, 3]),
    "15 casts": lambda g, x: g.CastLike(g.Cast(x, to=11), x),
    "channels last": lambda g, x: flat(g, g.Transpose(x, perm=[0, 2, 3, 1])),
    "by its own shape": by_own_shape,
    "9 squeeze": lambda g, x: g.Unsqueeze(g.Relu(g.Squeeze(x, axes=[0])), axes=[0, 2]),
    "on the batch's axis": lambda g, x: g.ReduceSum(g.Concat(x, g.Relu(x), axis=0), [0]),
    "split": lambda g, x: g.Concat(*g.Split(x, [1, 3], axis=1, outputs=2)[::-1], axis=1),
    "11 halves": lambda g, x: g.Sub(*g.Split(x, axis=3, outputs=2)),
    "9 slice": lambda g, x: g.Slice(x, starts=[0, 1], ends=[1, 100]),
    "slice": lambda g, x: g.Slice(x, [-1, 1], [-(2**62), 5], [3, 2], [-2, 2]),
    "gather": lambda g, x: g.Gather(g.Gather(x, [[0, -1], [2, 2]], axis=2), 0),
    "repeats": lambda g, x: g.Tile(g.Expand(g.GlobalMaxPool(x), [1, 1, 2, 1]), [1, 2, 1, 3]),
    "depth": lambda g, x: g.DepthToSpace(g.Concat(x, g.Relu(x), axis=1), blocksize=2),
    "constants": lambda g, x: g.Add(
        g.Add(x, g.ConstantOfShape(g.Shape(x), value=onnx.numpy_helper.from_array(g.random(1)))),
        g.Mul(g.Range(0.0, 6.0, 1.0), g.Constant(value_float=0.5)),
    ),
    "mask": lambda g, x: g.Where(g.Not(g.Equal([1, 0, 1, 1, 0, 0], 1)), x, 0.5),
}
REFUSED = {
    "17 layer_norm": lambda g, x: g.LayerNormalization(x, g.random(6), g.random(6)),
    "instance_norm": lambda g, x: g.InstanceNormalization(x, *g.random(2, 4)),
    "local_response_norm": lambda g, x: g.LRN(x, size=3, alpha=0.5),
    "softmax": lambda g, x: g.Mul(g.Softmax(x, axis=1), g.Softmax(x, axis=0)),
    "exp": lambda g, x: g.Reciprocal(g.Sqrt(g.Pow(g.Log(g.Add(g.Exp(x), 2.0)), 3.0))),
    "erf": lambda g, x: g.Add(g.Erf(x), g.Add(g.Floor(x), g.Ceil(x))),
    "nearly gelu, by erf": lambda g, x: gelu(g, x, root=1.4142),
    "gelu of two values, by erf": lambda g, x: gelu(g, x, factor=g.Relu(x)),
    "gt": lambda g, x: g.Where(g.Greater(x, 0.5), x, g.Cast(g.Less(x, 0.0), to=1)),
}
GRAPHS = CERTIFIED | REFUSED


def saved(folder, name):
    opset = int(first) if (first := name.split()[0]).isdigit() else 13
    return write(folder / "net.onnx", GRAPHS[name], SHAPE, opset)


def samples(n=5):
    return torch.randn(n, *SHAPE[1:], generator=torch.Generator().manual_seed(n))


def test_every_operator_is_compared(tmp_path):
    used = {node.op_type for name in GRAPHS for node in onnx.load(saved(tmp_path, name)).graph.node}
    assert used == {"Constant", *OPERATORS}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_file_of_batch_size_1_equals_onnxruntime_on_any_batch(tmp_path, name):
    network = rankwise.load_network(path := saved(tmp_path, name))
    for x in map(samples, (1, 4, 5)):
        np.testing.assert_allclose(network(x), reference(path, x), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", CERTIFIED)
def test_no_attacked_point_has_a_lower_margin_in_onnxruntime_than_is_proved(tmp_path, name):
    network, x = rankwise.load_network(path := saved(tmp_path, name)), samples()
    y = network(x).argmax(1)
    proved = Certifier(network, x, Threat(0.01)).margins(x, y, layers=math.inf)
    outputs = torch.tensor(reference(path, pgd(network, x, y, 0.01, steps=5)))
    found = -lead(outputs.log() if name == "9 softmax" else outputs, y)
    assert (proved <= found).all()
    assert (proved > found - 0.5).all()


@pytest.mark.parametrize("name", REFUSED)
def test_what_loads_without_a_certificate_is_refused_by_name(tmp_path, name):
    network = rankwise.load_network(saved(tmp_path, name))
    with pytest.raises(rankwise.InputError, match=f"no certificate for .*`{name.split()[-1]}`"):
        Certifier(network, samples(), Threat(0.01))


@pytest.mark.parametrize("shape", [["n", 4, "rows", "columns"], [None, 4, 5, 6], [8, 4, 5, 6]])
def test_free_sizes_and_other_fixed_batches_work(tmp_path, shape):
    def build(rows):
        return lambda g, x: g.Reshape(g.Relu(conv(g, x)), [rows, -1])

    path = write(tmp_path / "net.onnx", build(8 if shape[0] == 8 else 0), shape)
    wanted = reference(write(tmp_path / "one.onnx", build(1), SHAPE), samples())
    np.testing.assert_allclose(rankwise.load_network(path)(samples()), wanted, atol=1e-5)


def test_a_plain_cnn_is_read_for_the_size_free_bounds_and_never_reads_the_batch_size(tmp_path):
    def build(g, x):
        pooled = g.MaxPool(g.Relu(conv(g, x)), kernel_shape=[2, 2], strides=[2, 2])
        return g.Gemm(g.Flatten(pooled), g.random(3, 8), g.random(3), transB=1)

    network = rankwise.load_network(write(tmp_path / "net.onnx", build, SHAPE))
    cnn, _ = read_pair(network, network.state_dict(), samples())
    assert [tuple(layer.weight.shape) for layer in cnn.layers] == [(4, 4, 3, 2), (3, 8)]
    assert not Certifier(network, samples(), Threat(0.01)).graph.counts_samples


def test_a_trace_that_fails_says_so_in_one_plain_sentence(tmp_path):
    network = rankwise.load_network(saved(tmp_path, "conv, 1-D"))
    with pytest.raises(rankwise.InputError, match=r"^[\w ]+ as a fixed sequence of layers\.$"):
        read_pair(network, network, samples())


def test_a_network_of_free_sizes_is_certified_on_its_first_use(tmp_path):
    path = write(tmp_path / "net.onnx", GRAPHS["conv"], ["n", 4, "rows", "columns"])
    y = torch.tensor(reference(path, samples())).argmax(1)
    certifier = Certifier(rankwise.load_network(path), samples(), Threat(1e-6))
    assert (certifier.margins(samples(), y) > 0).all()


def test_an_input_without_a_batch_axis_gets_one(tmp_path):
    path = write(tmp_path / "net.onnx", lambda g, x: g.MatMul(g.random(3, 120), x), [120])
    wanted = reference(path, samples(), [120])
    np.testing.assert_allclose(rankwise.load_network(path)(samples()), wanted, atol=1e-5)


def test_images_are_never_reshaped_across_their_axes(tmp_path):
    with pytest.raises(rankwise.InputError, match=r"shape \(4, 5, 6\), and these have \(5, 6, 4\)"):
        rankwise.load_network(saved(tmp_path, "Relu"))(samples().permute(0, 2, 3, 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.Cos(g.Sin(x)), "operators Cos, Sin"),
        (lambda g, x: g.Relu(x, domain="com.example"), "operator com.example.Relu"),
        (lambda g, x: g.Relu(x, leak=1), "Relu node .*leak"),
        (lambda g, x: g.MatMul(x, g.random(7, 2)), "MatMul node"),
        (lambda g, x: g.Add(x, "nothing"), "Add node .*nothing"),
        (lambda g, x: g.Add(x, g.random(6) * np.nan), "not numbers"),
        (lambda g, x: g.Resize(x, "", [1.0, 1, 2, 2], mode="cubic"), "Resize node"),
        (lambda g, x: g.MaxPool(x, kernel_shape=[2, 2], outputs=2)[1], "MaxPool node"),
    ],
)
def test_a_graph_that_cannot_be_run_is_refused_with_the_cause(tmp_path, build, message):
    with pytest.raises(rankwise.InputError, match=f"net.onnx.*{message}"):
        rankwise.load_network(write(tmp_path / "net.onnx", build, SHAPE))


def test_a_missing_or_damaged_file_is_named(tmp_path):
    whole = (path := saved(tmp_path, "dense")).read_bytes()
    for content in (b"", whole[: len(whole) // 2], b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(rankwise.InputError, match=r"net\.onnx is damaged"):
            rankwise.load_network(path)
    with pytest.raises(rankwise.InputError, match=r"no ONNX file .*other\.onnx"):
        rankwise.load_network(tmp_path / "other.onnx")


def test_external_weights_are_read_only_from_the_files_own_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    external = {"save_as_external_data": True, "location": "net.onnx.data"}
    path = write(folder / "net.onnx", GRAPHS["dense"], SHAPE, **external)
    wanted = reference(path, samples())
    np.testing.assert_allclose(rankwise.load_network(path)(samples()), wanted, atol=1e-5)
    (folder / "net.onnx.data").rename(outside := tmp_path / "outside")
    (folder / "link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    entries = [each for tensor in model.graph.initializer for each in tensor.external_data]
    for place in ("../outside", str(outside), "link", "net.onnx.data"):
        entries[0].value = place
        path.write_bytes(model.SerializeToString())
        with pytest.raises(
            rankwise.InputError, match="beside it" if "data" in place[-4:] else "outside its"
        ):
            rankwise.load_network(path)

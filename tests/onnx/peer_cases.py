"""Writes seeded models, with ONNX Runtime's outputs, into FOLDER laid out like ONNX's node tests.

They cover what those tests lack: newer opsets, odd mixes of attributes, known indices, functions,
branches and quantised networks. Usage: peer_cases.py FOLDER [ROUNDS]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

random = np.random.default_rng(1)


class Fed:
    """An operand that arrives at run time. The others become weights."""

    def __init__(self, array):
        self.array = array


def reals(*shape):
    return random.uniform(-2, 2, shape).astype(np.float32)


def data(*shape):
    return Fed(reals(*shape))


def ints(values):
    return np.array(values, np.int64)


def whole(kind, *shape):
    return random.integers(np.iinfo(kind).min, np.iinfo(kind).max, shape, kind, endpoint=True)


def steps(*shape):
    return random.uniform(0.01, 0.03, shape).astype(np.float32)


def pick(*choices):
    return choices[random.integers(len(choices))]


def between(low, high, count=None):
    return random.integers(low, high, count, endpoint=True).tolist()


def single(operator, *operands, opset=21, outputs=1, **attributes):
    """A model of one node, and its inputs. An operand of None is left out."""
    names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
    named = list(zip(names, operands, strict=True))
    feeds = {name: operand.array for name, operand in named if isinstance(operand, Fed)}
    results = [f"y{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [
            numpy_helper.from_array(np.asarray(operand), name)
            for name, operand in named
            if name and name not in feeds
        ],
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def written(text, *inputs, opset=21):
    opsets = f'"" : {opset}, "local" : 1, "com.microsoft" : 1'
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    return model, {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}


def convolutions():
    rank, groups = between(1, 3), between(1, 3)
    inputs, outputs, kernel = between(1, 3), between(1, 3), between(2, 3, rank)
    image = [between(1, 2), groups * inputs, *between(5, 8, rank)]
    window = {"group": groups, "strides": between(1, 2, rank)}
    window |= pick(
        {"pads": between(0, 1, 2 * rank), "dilations": between(1, 2, rank)},
        {"auto_pad": pick("SAME_UPPER", "SAME_LOWER", "VALID")},
    )
    weights, bias = [groups * outputs, inputs, *kernel], reals(groups * outputs)
    yield single("Conv", data(*image), reals(*weights), pick(bias, None), **window)
    extra = {} if "auto_pad" in window else {"output_padding": [s - 1 for s in window["strides"]]}
    turned = reals(groups * inputs, outputs, *kernel)
    yield single("ConvTranspose", data(*image), turned, bias, **window, **extra)
    x, w = Fed(whole(np.uint8, *image)), whole(np.uint8, *weights)
    yield single("ConvInteger", x, w, whole(np.uint8), whole(np.uint8), **window)
    yield single(
        "QLinearConv",
        *(x, steps(), whole(np.uint8), w, steps(len(w)), np.full(len(w), 120, np.uint8)),
        *(steps() * 9, np.uint8(128), whole(np.int8, len(w)).astype(np.int32)),
        **window,
    )


def pools():
    rank = between(1, 3)
    x = data(between(1, 2), 3, *between(5, 9, rank))
    window = {
        "kernel_shape": between(2, 3, rank),
        "strides": between(1, 3, rank),
        "pads": between(0, 1, 2 * rank),
        "dilations": between(1, 2, rank),
        "ceil_mode": between(0, 1),
    }
    yield single("MaxPool", x, outputs=2, storage_order=between(0, 1), opset=22, **window)
    yield single("AveragePool", x, count_include_pad=between(0, 1), opset=22, **window)


def products():
    left, right = pick(
        ([4], [4]),
        ([4], [2, 4, 3]),
        ([2, 3, 4], [4]),
        ([2, 1, 3, 4], [3, 4, 5]),
        ([3, 4], [2, 4, 5]),
    )
    yield single("MatMul", data(*left), pick(data, reals)(*right))
    yield single("MatMul", reals(*left), data(*right))
    bias = reals(*pick([], [5], [3, 1], [3, 5]))
    yield single("Gemm", data(4, 3), reals(5, 4), bias, transA=1, transB=1, alpha=pick(1.0, 0.5))


def recurrences():
    for operator, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        course = pick("forward", "reverse", "bidirectional")
        ways, length = 1 + (course == "bidirectional"), pick(1, 5, 5)
        settings = {"direction": course, "hidden_size": 4}
        settings |= pick(
            {}, {}, {"clip": 0.8}, {"activations": ["Softsign"] * ways * max(gates - 1, 1)}
        )
        lengths = pick(None, None, Fed(np.array(between(1, length, 2), np.int32)))
        operands = [data(length, 2, 3), reals(ways, gates * 4, 3), reals(ways, gates * 4, 4) / 3]
        operands += [reals(ways, gates * 8), lengths, pick(None, data(ways, 2, 4))]
        if operator == "LSTM":
            operands += [data(ways, 2, 4), pick(None, None, reals(ways, 12))]
            settings |= pick({}, {}, {"input_forget": 1})
        if operator == "GRU":
            settings["linear_before_reset"] = pick(0, 1, 1)
        yield single(operator, *operands, outputs=2 + (operator == "LSTM"), **settings)
    yield single(
        "LSTM",
        *(data(3, 1, 2), reals(1, 8, 2), reals(1, 8, 2)),
        hidden_size=2,
        activations=["HardSigmoid", "ScaledTanh", pick("Affine", "LeakyRelu", "Elu")],
        activation_alpha=[0.3, 0.9, 0.5],
        activation_beta=[0.4, 1.1, 0.1],
    )


def resizings():
    x, mode = data(1, 2, *between(4, 9, 2)), pick("nearest", "linear", "cubic")
    settings = {
        "mode": mode,
        "nearest_mode": pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": pick(
            "half_pixel", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric"
        ),
        "exclude_outside": between(0, 1) if mode == "cubic" else 0,
    }
    scales = np.array([1, 1, pick(0.5, 2, 1.5), pick(0.75, 3)], np.float32)
    yield single("Resize", x, None, scales, **settings)
    sizes = ints([1, 2, *between(2, 14, 2)])
    yield single("Resize", x, None, None, sizes, mode="linear", antialias=1, exclude_outside=1)
    corners = {"coordinate_transformation_mode": "align_corners"}
    yield single("Resize", x, None, None, sizes, mode=mode, **corners)
    policy = {"keep_aspect_ratio_policy": pick("not_larger", "not_smaller")}
    yield single("Resize", x, None, None, ints([11, 13]), mode="linear", axes=[2, 3], **policy)
    yield single("Resize", x, scales, mode=pick("nearest", "linear"), opset=10)
    yield single("Upsample", x, scales=[1.0, 1.0, 2.0, 3.0], mode="linear", opset=7)
    yield single("Resize", data(1, 1, 1, 512), None, np.float32([1, 1, 1, 2]), mode="linear")
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 3.0}
    region = np.float32([0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8])
    yield single("Resize", x, region, None, ints([1, 2, 3, 11]), mode="linear", **crop)


def indexing():
    x, axis = data(5, 6, 7), between(-3, 2)
    indices = pick(
        ints(between(-5, 4, 24)), ints([[0, 1, 2], [2, 3, 4]]), ints(-1), ints([4, 0, 1])
    )
    yield single("Gather", x, pick(indices, Fed(indices)), axis=axis)
    yield single("GatherElements", x, pick(Fed, ints)(random.integers(-5, 5, (2, 3, 4))), axis=axis)
    places = pick(
        ints([[row, column] for row in (1, 2) for column in (2, 3, 4)]),
        ints([divmod(place, 6) for place in random.permutation(30)[:11]]),
    )
    reduction = pick("none", "none", "add", "mul", "max", "min")
    if reduction != "none":
        places = pick(places, np.concatenate([places, places[:3]]))
    yield single("ScatterND", x, pick(Fed, ints)(places), data(len(places), 7), reduction=reduction)
    yield single("TopK", x, ints([between(1, 4)]), axis=axis, largest=between(0, 1), outputs=2)
    ties = Fed(np.float32(random.integers(0, 200, (2, pick(40, 300)))))
    yield single("TopK", ties, ints([5]), outputs=2)
    start, end, step = between(-7, 7), pick(2**63 - 1, -(2**63), 3), pick(1, 2, -1, -3)
    if range(6)[start:end:step]:
        yield single("Slice", x, ints([start]), ints([end]), ints([1]), ints([step]))
    pads, mode = ints(between(-1, 2, 4)), pick("constant", "edge", "reflect", "wrap")
    yield single("Pad", x, pads, np.float32(1.5), ints([-1, 1]), mode=mode)
    yield single("Split", x, axis=2, num_outputs=3, outputs=3)


def signals():
    length = pick(8, 11, 16)
    real = data(2, 11, 3, 1)
    yield single("DFT", real, ints(length), ints(1), onesided=between(0, 1), opset=20)
    yield single("DFT", data(2, 3, 11, 2), ints(length), inverse=between(0, 1), opset=20)
    yield single("STFT", data(2, 50, 1), ints(between(2, 9)), reals(length), opset=17)
    edges = np.float32(between(0, 300)), np.float32(between(3000, 8000))
    yield single("MelWeightMatrix", ints(between(8, 40)), ints(256), Fed(ints(16000)), *edges)


def elements():
    x = data(3, 4, 5)
    yield single("Gelu", x, approximate=pick("none", "tanh"))
    yield single("Mish", x)
    yield single("PRelu", x, pick(reals, steps)(4, 1))
    yield single("Pow", Fed(abs(x.array) + 0.5), np.float32(pick(-2, -0.5, 0, 0.5, 1.7, 3, 8)))
    yield single("Clip", x, min=-0.5, opset=7)
    yield single("Softmax", x, axis=between(0, 2), opset=pick(11, 13))
    yield single("RMSNormalization", x, reals(5), opset=23)
    yield single(pick("Add", "Sub", "Mul"), Fed(whole(np.int8, 20)), whole(np.int8, 20))
    yield single("Div", Fed(ints(between(-50, 50, 30))), ints(pick(-7, 3, 5)))
    yield single("Cast", Fed(ints(between(-600, 600, 30))), to=pick(2, 3, 9))
    yield single("Add", Fed(x.array.astype(np.float64)), reals(5).astype(np.float64))
    yield single("Max", Fed(x.array.astype(np.float16)), reals(5).astype(np.float16))
    yield single("ReduceMean", x, ints([0, -1]), keepdims=between(0, 1))
    blocks = {"axis": 2, "block_size": 2}
    yield single("QuantizeLinear", x, steps(3, 4, 3), whole(np.int8, 3, 4, 3), **blocks)
    yield single("QuantizeLinear", x, steps() / 200, whole(np.int16) // 4)


def einsums():
    for equation, *shapes in (
        ("abc,cde->abde", [2, 3, 4], [4, 2, 5]),
        ("aecd, abcd -> acbe", [2, 3, 2, 4], [2, 5, 2, 4]),
        ("...ij,...jk", [2, 1, 3, 4], [1, 3, 4, 2]),
        ("i...,j->j...", [3, 2, 4], [5]),
        ("bn,anm,bm->ba", [2, 3], [4, 3, 5], [2, 5]),
        ("cba", [2, 3, 4]),
        ("i,i", [6], [6]),
    ):
        rest = [pick(data, reals)(*shape) for shape in shapes[1:]]
        yield single("Einsum", data(*shapes[0]), *rest, equation=equation)


def normalisations():
    x = data(2, 6, 5)
    yield single("GroupNormalization", x, reals(3), reals(3), num_groups=3, opset=18)
    yield single("GroupNormalization", x, reals(6), reals(6), num_groups=2, epsilon=0.1)
    yield single("LpNormalization", x, axis=1, p=1)
    yield single("LpNormalization", Fed(np.float32([[0, 0, 0], [1, -2, 3]])))


def structures():
    yield written(
        """guarded (float[2, 4] x, bool[4] keep) => (float[2, 4] y)
            <float never = {-3e38}, float zero = {0}> {
            scores = Where (keep, x, never)
            shares = Softmax (scores)
            lost = IsNaN (shares)
            y = Where (lost, zero, shares)
        }""",
        reals(2, 4),
        np.array([True, False, True, True]),
    )
    yield single("CumSum", Fed(ints(between(0, 1, (2, 37)))), ints(-1), exclusive=1, reverse=1)
    yield single("OneHot", Fed(ints([[0, -1], [7, 2]])), ints(4), np.float32([-1, 2]), axis=1)
    yield written(
        """functions (float[2, 3] x) => (float[2, 3] y) {
            a = local.Twice <slope = 0.5> (x)
            y = local.Leak (a)
        }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Twice <slope> (p) => (q) {
            r = local.Leak <slope: float = @slope> (p)
            q = local.Leak (r)
        }
        <domain: "local", opset_import: ["" : 21]>
        Leak <slope: float = 0.25> (p, top) => (q) {
            r = LeakyRelu <alpha: float = @slope> (p)
            q = Clip (r, , top)
        }""",
        reals(2, 3),
    )
    yield written(
        """branches (float[2, 3] x) => (float[2, 3] y) <float zero = {0}> {
            total = ReduceSum <keepdims = 0> (x)
            positive = Greater (total, zero)
            y = If (positive) <then_branch = up () => (float[2, 3] a) { a = Exp (x) },
                               else_branch = down () => (float[2, 3] b) { b = Add (x, total) }>
        }""",
        reals(2, 3),
    )
    yield written(
        """exact (float[9] x) => (float[] y) <int64[2] big = {4611686018427387907, 1},
                int64[1] base = {4611686018427387904}, int64[1] end = {9223372036854775807}> {
            total = ReduceSum (big)
            start = Sub (total, base)
            y = Slice (x, start, end)
        }""",
        reals(9),
    )
    maskings = (
        "scores = Add (x, low)",
        "scores = Where (keep, x, low)",
        "scores = Where (drop, low, x)",
        "m = Where (flags, never, zero) t = Transpose (m) scores = Add (x, t)",
        "c = Cast <to = 1> (flags) m = Mul (c, never) t = Transpose (m) scores = Add (t, x)",
        "c = Cast <to = 1> (flags) m = Mul (vast, c) t = Transpose (m) scores = Sub (x, t)",
        "masked = Where (keep, x, never) scores = Div (masked, three)",
        "masked = Add (x, low) scores = Mul (masked, three)",
    )
    for masking in maskings:
        yield written(
            f"""masked (float[2, 4] x, bool[4, 1] flags) => (float[2, 4] y)
                <float[4] low = {{1, -3e38, 0, -1e9}}, float never = {{-3e38}}, float zero = {{0}},
                 float vast = {{1e9}}, float three = {{3}},
                 bool[4] keep = {{0, 0, 1, 1}}, bool[4] drop = {{1, 1, 1, 0}}> {{
                {masking}
                y = Softmax (scores)
            }}""",
            reals(2, 4),
            np.array([[False], [True], [False], [True]]),
        )
    yield written(
        """fused (float[1, 1, 2, 4] x) => (float[] y) <float[1, 1, 1, 2] w = {0.5, -1.5}> {
            a = com.microsoft.FusedConv
                <activation = "Clip", activation_params = [-1.0, 0.7]> (x, w)
            b = Flatten <axis = 3> (a)
            y = com.microsoft.FusedGemm
                <activation = "LeakyRelu", activation_alpha = 0.3, transA = 1> (b, b)
        }""",
        reals(1, 1, 2, 4),
    )
    yield written(
        """linear (float[1, 2, 4, 4] x) => (float[] y) <float s = {0.0173}, float t = {0.0291},
                uint8 z = {120}, uint8[4, 2] w = {1, 200, 77, 130, 255, 9, 140, 100},
                int32[2] bias = {300, -41}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}> {
            q = QuantizeLinear (x, s, z)
            padded = Pad (q, pads, z)
            m = MaxPool <kernel_shape = [3, 3]> (padded)
            a = com.microsoft.QLinearAdd (q, s, z, m, s, z, t, z)
            b = com.microsoft.QLinearLeakyRelu <alpha = 0.13> (a, t, z, s, z)
            c = com.microsoft.QLinearConcat <axis = 1> (t, z, a, t, z, b, s, z)
            g = com.microsoft.QLinearGlobalAveragePool <channels_last = 0> (c, t, z, s, z)
            f = Flatten (g)
            p = com.microsoft.QGemm (f, s, z, w, s, z, bias, t, z)
            both = Concat <axis = 1> (f, p)
            y = DequantizeLinear (both, t, z)
        }""",
        reals(1, 2, 4, 4),
    )


def save(folder, model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for kind, arrays in (("input", feeds.values()), ("output", outputs)):
        for index, array in enumerate(arrays):
            path = folder / "test_data_set_0" / f"{kind}_{index}.pb"
            onnx.save_tensor(numpy_helper.from_array(array), path)


def main(folder, rounds="8"):
    families = convolutions, pools, products, recurrences, resizings, indexing, signals, elements
    cases = [case for _ in range(int(rounds)) for family in families for case in family()]
    for number, (model, feeds) in enumerate([*cases, *structures(), *einsums(), *normalisations()]):
        save(Path(folder) / f"{model.graph.name}_{number}", model, feeds)


if __name__ == "__main__":
    main(*sys.argv[1:])

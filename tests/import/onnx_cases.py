"""Writes seeded models, with ONNX Runtime's outputs, into FOLDER laid out like ONNX's node tests.

They cover what those tests lack: newer opsets, odd mixes of attributes, known indices, functions,
branches and quantised networks. A model's doc string is its slack: how far off it may be besides.
 Usage: onnx_cases.py FOLDER [ROUNDS]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

random = np.random.default_rng(1)
RUNTIME = "com.microsoft:"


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
    results = [f"y{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    domain, _, operator = operator.rpartition(":")
    graph = helper.make_graph(
        [helper.make_node(operator, names, results, domain=domain, **attributes)],
        operator,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [
            numpy_helper.from_array(np.asarray(operand), name)
            for name, operand in named
            if name and name not in feeds
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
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


def integers():
    large = Fed(random.integers(-(2**31) + 1, 2**31, 24))
    divisors = ints([1000, -7, 10, 2**24 + 1, -(2**30) - 1, 1] * 4)
    yield single("Div", large, pick(Fed, ints)(divisors))
    yield single("Mod", large, pick(Fed, ints)(divisors), fmod=0)
    yield single("Mod", Fed(large.array.astype(np.int32)), divisors.astype(np.int32), fmod=1)
    yield single("Sub", Fed(large.array // 2), ints(10**9 + 1))
    yield single("Cast", large, to=pick(2, 3, 4, 5, 6))
    near = Fed(2**30 + ints(between(0, 2, (4, 6))))
    yield single(pick("Equal", "Less", "GreaterOrEqual", "Max"), near, ints(2**30 + 1))
    yield single(pick("ArgMax", "ArgMin"), near, axis=1)
    yield single("Pad", near, ints([0, 1, 1, 0]), ints(2**31 - 3))
    yield single("Gather", large.array, Fed(ints(between(-24, 23, 9))))
    ends = Fed(ints([2**31 - 1, -(2**31), 0]))
    yield single(pick("Equal", "Less", "Greater"), ends, ints([2**63 - 1, -(2**40), 2**31]))
    yield single("Clip", ends, ints(-(2**63)), ints(2**63 - 1))
    yield single("Range", ints(2**30 + 1), ints(2**30 + 20), Fed(ints(3)))
    every_byte = Fed(np.arange(-128, 128).astype(np.int8))
    yield single(pick("Abs", "Neg"), every_byte)
    yield single("Mul", Fed(whole(np.uint16, 20)), whole(np.uint16, 20))
    image = Fed(whole(pick(np.uint8, np.int8), 1, 2, 6, 5))
    yield single("Resize", image, None, np.float32([1, 1, 2, pick(2, 4)]), mode="linear")
    for source, narrow in ("float", pick(21, 22)), ("int32", pick(21, 22)), ("float", pick(2, 3)):
        yield written(
            f"""narrowed ({source}[30] x) => (int32[30] y) {{
                t = Cast <to = {narrow}, round_mode = "up"> (x)
                y = Cast <to = 6> (t)
            }}""",
            (random.integers(-300, 300, 30) + pick(0.25, 0.75)).astype(
                source.replace("float", "f")
            ),
            opset=24,
        )
    yield written(
        """halved (int32[30] x) => (int32[30] y) { t = Cast <to = 10> (x) y = Cast <to = 6> (t) }""",
        np.int32(between(-9000, 9000, 30)),
    )


def functions():
    x = data(4, 6)
    for operator in "Tan", "Asin", "Acos", "Atanh":
        yield single(operator, Fed(x.array * np.float32(0.49)))
    yield from (single(name, Fed(x.array * 3)) for name in ("Atan", "Sinh", "Cosh", "Asinh"))
    yield single("Acosh", Fed(abs(x.array) * 4 + 1))
    yield single("Celu", x, alpha=pick(0.5, 2.0))
    yield single("Swish", x, alpha=0.7, opset=24)
    yield single("Hardmax", data(2, 3, 4), axis=between(0, 2), opset=pick(11, 13))
    kind = pick(np.int8, np.uint8, np.int16, np.uint16, np.int32)
    bits = Fed(whole(kind, 3, 5)), pick(Fed, np.array)(whole(kind, 5))
    yield single(pick("BitwiseAnd", "BitwiseOr", "BitwiseXor"), *bits)
    yield single("BitwiseNot", bits[0])
    distances = Fed(np.uint8(between(0, 7, 9)))
    yield single("BitShift", Fed(whole(np.uint8, 9)), distances, direction=pick("LEFT", "RIGHT"))
    wide = Fed(whole(np.uint32, 9) // 2), Fed(np.uint32(between(0, 31, 9)))
    yield single("BitShift", *wide, direction="RIGHT")


def samplings():
    image = data(2, 3, 5, 6)
    yield single("LRN", image, size=pick(1, 3, 5), alpha=0.4, beta=0.6, bias=1.5)
    window = {"kernel_shape": [2, 3], "strides": between(1, 2, 2), "pads": between(0, 1, 4)}
    yield single("LpPool", image, p=between(1, 3), **window)
    yield single("GlobalLpPool", image, p=between(1, 3))
    places = Fed(ints(random.permutation(48)[:12]).reshape(1, 3, 2, 2))
    yield single("MaxUnpool", data(1, 3, 2, 2), places, kernel_shape=[2, 2], strides=[2, 2])
    reduction = pick("none", "add", "mul", "max")
    rows = ints([random.permutation(5)[:2] - pick(0, 5) for _ in range(3)])
    operands = data(4, 5), pick(Fed, ints)(rows), data(3, 2)
    yield single("ScatterElements", *operands, axis=1, reduction=reduction)
    for mode in "linear", "nearest", "cubic":
        settings = {"mode": mode, "align_corners": between(0, 1)}
        settings["padding_mode"] = pick("zeros", "border", "reflection")
        yield single("GridSample", image, data(2, 3, 2, 2), **settings)
    yield single("GridSample", data(1, 2, 3, 4, 3), data(1, 2, 2, 2, 3), padding_mode="border")
    corners = np.sort(random.uniform(-6, 18, (3, 2, 2)), 1).reshape(3, 4).astype(np.float32)
    settings = {"mode": pick("avg", "max"), "sampling_ratio": between(0, 2), "spatial_scale": 0.5}
    settings["coordinate_transformation_mode"] = pick("half_pixel", "output_half_pixel")
    operands = image, pick(Fed, np.array)(corners), Fed(ints([1, 0, 1]))
    yield single("RoiAlign", *operands, output_height=2, output_width=3, **settings)


def attentions():
    past = pick(0, 2)
    caches = [data(2, 2, past, 4), data(2, 2, past, 4)] if past else [None, None]
    shown = Fed(np.array([[True, *(pick(True, False) for _ in range(2 + past))] for _ in range(3)]))
    operands = data(2, 3, 16), data(2, 3, 8), data(2, 3, 8), pick(None, shown, data(3, 3 + past))
    settings = {"is_causal": between(0, 1), "opset": 23}
    settings |= {"q_num_heads": 4, "kv_num_heads": 2, "outputs": 3 if past else 1}
    yield single("Attention", *operands, *caches, **settings)
    # ONNX Runtime caps the scores after it has masked them, against the standard.
    yield single("Attention", *(data(1, 2, 3, 4) for _ in "qkv"), softcap=1.5, opset=23)
    angles, positions = (reals(9, 2), reals(9, 2)), Fed(ints(between(0, 8, (2, 3))))
    settings = {"interleaved": between(0, 1), "rotary_embedding_dim": 4, "num_heads": 2}
    x = pick(data(2, 3, 12), data(2, 2, 3, 6))
    yield single("RotaryEmbedding", x, *angles, positions, opset=23, **settings)
    yield single(
        RUNTIME + "RotaryEmbedding", x, pick(positions, Fed(ints([4]))), *angles, **settings
    )
    operands = data(2, 2, 5, 3), data(2, 2, 2, 3), Fed(ints(between(0, 3, 2)))
    yield single("TensorScatter", *operands, mode=pick("linear", "circular"), opset=24)

    padding = pick(
        None, Fed(np.int32([2, 3 + past])), Fed(np.int32([shown.array[0], shown.array[1]]))
    )
    operands = data(2, 3, 8), data(2, 3, 8), data(2, 3, 8), pick(None, reals(24)), padding
    operands += pick(None, data(1, 2, 3, 3 + past)), *caches
    settings = {
        "num_heads": 2,
        "scale": 0.1,
        "unidirectional": between(0, 1),
        "outputs": 3 if past else 1,
    }
    yield single(RUNTIME + "MultiHeadAttention", *operands, **settings)
    operands = data(2, 3, 8), data(2, 2, 5, 4), data(2, 2, 5, 4)
    yield single(RUNTIME + "MultiHeadAttention", *operands, num_heads=2, scale=0.3)

    count, room, lasts = pick(
        (3, 0, [2, 2]), (3, 5, [2, 2]), (1, 4, [4, 4]), (1, 6, [4, 2]), (2, 3, [4])
    )
    batch, total = len(lasts), max(lasts) + 1
    packed = data(batch, count, 128), None, None
    operands = pick(
        packed, (data(batch, count, 64), data(batch, count, 32), data(batch, count, 32))
    )
    operands += (data(batch, 2, room, 16), data(batch, 2, room, 16)) if room else (None, None)
    operands += Fed(np.int32(lasts)), np.int32(total), reals(8, 8) / 2, reals(8, 8) / 2, None
    operands += pick(None, data(batch, 1, count, total)), pick(None, reals(4))
    settings = {
        "num_heads": 4,
        "kv_num_heads": 2,
        "do_rotary": 1,
        "rotary_interleaved": between(0, 1),
    }
    settings |= {"local_window_size": pick(-1, 2), "softcap": pick(0.0, 3.0), "scale": 0.1}
    yield single(RUNTIME + "GroupQueryAttention", *operands, outputs=3, **settings)


def fusions():
    x, gain = data(2, 3, 8), reals(8)
    yield from (single(RUNTIME + name, x, gain) for name in ("BiasGelu", "FastGelu"))
    yield from (single(RUNTIME + name, x) for name in ("Gelu", "QuickGelu"))
    yield single("SimplifiedLayerNormalization", x, gain, epsilon=0.01)
    both = {"outputs": ["y", "", "", "sum"], "epsilon": 1e-5}
    yield single(
        RUNTIME + "SkipLayerNormalization", x, data(3, 8), gain, reals(8), reals(8), **both
    )
    yield single(
        RUNTIME + "SkipSimplifiedLayerNormalization", x, data(2, 3, 8), gain, reals(8), **both
    )
    ids = [Fed(np.int32(between(0, top, (2, 3)))) for top in (6, 1)]
    operands = (
        *ids,
        reals(7, 8),
        reals(5, 8),
        reals(2, 8),
        gain,
        reals(8),
        Fed(np.int32([[1, 1, 0], [1, 0, 0]])),
    )
    yield single(RUNTIME + "EmbedLayerNormalization", *operands, outputs=3)

    bits, depth = pick(2, 4, 8), pick(48, 40)
    zero_points = pick(
        None, whole(np.uint8, 5 * -(-3 * bits // 8)), steps(15) * 99 if bits == 4 else None
    )
    operands = (
        data(2, depth),
        whole(np.uint8, 5, 3, 2 * bits),
        steps(15),
        zero_points,
        None,
        reals(5),
    )
    yield single(RUNTIME + "MatMulNBits", *operands, K=depth, N=5, bits=bits, block_size=16)
    rows, bits = Fed(ints([[3, -1], [0, 2]])), pick(4, 8)
    operands = (
        whole(np.uint8, 4, 4 * bits),
        rows,
        steps(4, 2),
        pick(None, whole(np.uint8, 4, bits // 4)),
    )
    yield single(RUNTIME + "GatherBlockQuantized", *operands, bits=bits, block_size=16)
    nibbles = np.array(
        between(-8, 7, (4, 32)), helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    )
    yield single(RUNTIME + "GatherBlockQuantized", nibbles, rows, steps(4, 2), block_size=16)
    columns = pick([], [16])
    scalings = [x for _ in "WR" for x in (steps(1, *columns) / 5, np.zeros([1, *columns], np.int8))]
    operands = (
        data(5, 2, 3),
        whole(np.int8, 1, 3, 16) // 2,
        whole(np.int8, 1, 4, 16) // 2,
        reals(1, 32),
    )
    model, feeds = single(
        RUNTIME + "DynamicQuantizeLSTM", *operands, *[None] * 4, *scalings, hidden_size=4
    )
    model.doc_string = "0.01"  # ONNX Runtime rounds the activations to 8 bits on the way
    yield model, feeds


def scene(batches, count, classes):
    """Boxes that often overlap, with their corners in any order, and scores that all differ."""
    centres, halves = reals(batches, count, 2), reals(batches, count, 2) / 2
    scores = random.permutation(batches * classes * count).reshape(batches, classes, count)
    boxes = np.concatenate([centres - halves, centres + halves], 2)
    return boxes, ((scores + 0.5) / scores.size).astype(np.float32)


def selections():
    boxes, scores = scene(*between(1, 2, 1), pick(1, 9, 70), *between(1, 3, 1))
    centred, limit = pick(0, 1), ints([pick(0, 1, 5, 2**63 - 1)])
    thresholds = [np.float32([x]) for x in (pick(0, 0.2, 0.5, 1), pick(-1, 0.613, 2))]
    operands = Fed(np.abs(boxes) if centred else boxes), Fed(scores), limit, *thresholds
    yield single("NonMaxSuppression", *operands[: pick(4, 5)], center_point_box=centred)
    yield written(
        f"""selected (float[1, 40, 4] boxes, float[1, 3, 40] scores) => (float[] rows, float[] top,
                float[] turned, float[] both, float[] areas, int64[] count, float[] last)
            <int64[1] most = {{6}}, float[1] overlap = {{0.2}}, float[1] least = {{{pick(0.5, 0.9)}}},
                int64 zero = {{0}}, int64 two = {{2}}, int64 back = {{-1}}, int64[1] first = {{0}},
                int64[1] one = {{1}}, int64[1] end = {{{pick(2, 9, -1)}}}, int64[1] step = {{{pick(1, 2)}}},
                int64[2] column = {{-1, 1}}, float[2, 4] known = {{1, 2, 3, 4, 5, 6, 7, 8}}> {{
            kept = NonMaxSuppression (boxes, scores, most, overlap, least)
            which = Gather <axis = 1> (kept, two)
            batched = Gather <axis = 1> (boxes, which)
            chosen = Squeeze (batched, first)
            own = GatherND (scores, kept)
            own_column = Reshape (own, column)
            extents = Shape (kept)
            count = Gather (extents, zero)
            listed = Unsqueeze (count, first)
            target = Concat <axis = 0> (listed, one)
            ones = ConstantOfShape <value = float[1] {{1}}> (target)
            doubt = Sub (ones, own_column)
            rows = Concat <axis = 1> (chosen, doubt)
            top = Slice (rows, one, end, first, step)
            turned = Transpose (batched)
            both = Concat <axis = 0> (chosen, known, chosen)
            areas = ReduceMax <keepdims = 0> (rows, one)
            last = Gather (chosen, back)
        }}""",
        *scene(1, 40, 3),
    )


def loops():
    for count, condition, trail in ("n", "", ", all"), ("n", "go", ""), ("", "go", ", all"):
        ending = "Less (total, top)" if count else "Less (i, two)"
        yield written(
            f"""looped (float[3] x) => (float[] y {trail and ", float[] all"})
                <int64 n = {{4}}, int64 two = {{2}}, bool go = {{1}}, float top = {{9}}> {{
                y {trail} = Loop ({count or '""'}, {condition or '""'}, x) <body = step (int64 i, bool c,
                        float[3] h) => (bool d, float[3] next {trail and ", float[3] seen"}) {{
                    seen = Abs (h)
                    next = Add (seen, seen)
                    total = ReduceSum <keepdims = 0> (next)
                    d = {ending if condition else "Identity (c)"}
                }}>
            }}""",
            reals(3),
        )
    yield written(
        """scanned (float[2] start, float[2, 5] x) => (float[] last, float[] all) {
            last, all = Scan (start, x) <num_scan_inputs = 1, scan_input_axes = [1],
                    scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
                    body = step (float[2] h, float[2] column) => (float[2] next, float[2] seen) {
                next = Add (h, column)
                seen = Tanh (next)
            }>
        }""",
        reals(2),
        reals(2, 5),
    )


def einsums():
    for equation, *shapes in (
        ("abc,cde->abde", [2, 3, 4], [4, 2, 5]),
        ("aecd, abcd -> acbe", [2, 3, 2, 4], [2, 5, 2, 4]),
        ("...ij,...jk", [2, 1, 3, 4], [1, 3, 4, 2]),
        ("i...,j->j...", [3, 2, 4], [5]),
        ("bn,anm,bm->ba", [2, 3], [4, 3, 5], [2, 5]),
        ("cba", [2, 3, 4]),
        ("i,i", [6], [6]),
        ("->", []),
        (",i", [], [3]),
        ("ii", [4, 4]),
        ("iji,jk->ik", [3, 2, 3], [2, 4]),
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
                <float[4] low = {{1, -inf, 0, -1e9}}, float never = {{-3e38}}, float zero = {{0}},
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
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    if model.doc_string:
        (folder / "slack").write_text(model.doc_string)
    for kind, arrays in (("input", feeds.values()), ("output", outputs)):
        for index, array in enumerate(arrays):
            path = folder / "test_data_set_0" / f"{kind}_{index}.pb"
            onnx.save_tensor(numpy_helper.from_array(array), path)


def main(folder, rounds="8"):
    onnxruntime.set_default_logger_severity(3)
    families = convolutions, pools, products, recurrences, resizings, indexing, signals, elements
    families += integers, functions, samplings, attentions, fusions, selections
    cases = [case for _ in range(int(rounds)) for family in families for case in family()]
    for number, (model, feeds) in enumerate(
        [*cases, *structures(), *loops(), *einsums(), *normalisations()]
    ):
        save(Path(folder) / f"{model.graph.name}_{number}", model, feeds)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Writes seeded TFLite models, with the outputs of LiteRT's reference kernels, into FOLDER laid out
like ONNX's node tests. Usage: tflite_cases.py FOLDER [ROUNDS]

An operator's case is described once, in floats, and written in each form that it names. A form
that needs calibration has further data sets for that. A file "slack" says how far off a result may
be besides, where LiteRT's own integer arithmetic is approximate.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from tflite_writer import Graph, quantise, scaling_for, symmetric_scaling

random = np.random.default_rng(1)
CALIBRATION_SETS = 12
OPTIMISED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
INTEGERS = {"int8": np.int8, "uint8": np.uint8, "int16": np.int16}
FLOAT, SIGNED, ALL = "float", "float int8 int16", "float int8 uint8 int16"
WEIGHTED = ALL + " float16 dynamic"
# The scales that TFLite prescribes for some results: one over this, and the zero point of int8.
FIXED = {"SOFTMAX": (256, -128), "LOGISTIC": (256, -128), "TANH": (128, 0)}
FIXED |= {"L2_NORMALIZATION": (128, 0), "LOG_SOFTMAX": (16, 127)}
# In 16 bits LiteRT interpolates these from tables, or with weights of 10 bits.
COARSE = dict.fromkeys(["EXP", "LOG", "RSQRT", "SQRT", "SOFTMAX", "RESIZE_BILINEAR"], 1e-2)


@dataclass
class Fed:
    """An operand that arrives at run time."""

    shape: tuple
    low: float = -2
    high: float = 2
    dtype: type = np.float32

    def draw(self):
        if self.dtype == np.float32:
            return np.asarray(random.uniform(self.low, self.high, self.shape), np.float32)
        return np.asarray(random.integers(self.low, self.high + 1, self.shape), self.dtype)


@dataclass
class Weights:
    array: np.ndarray
    axis: int | None = 0


@dataclass
class Bias:
    array: np.ndarray


def data(*shape):
    return Fed(shape)


def positive(*shape):
    return Fed(shape, 0.3, 3)


def whole(low, high, *shape, dtype=np.int32):
    return Fed(shape, low, high, dtype)


def flags(*shape):
    return Fed(shape, 0, 1, np.bool_)


def reals(*shape):
    return data(*shape).draw()


def pick(*choices):
    return choices[random.integers(len(choices))]


def between(low, high, count=None):
    return random.integers(low, high, count, endpoint=True).tolist()


def is_real(operand):
    return getattr(operand, "dtype", None) == np.float32


class Case:
    """One operator. Where it `moves`, its real operands and results share a scale."""

    def __init__(self, operator, forms, *operands, results=None, moves=False, steps=1, **options):
        self.operator, self.forms, self.operands = operator, forms.split(), operands
        self.results, self.moves, self.steps = results or [np.float32], moves, steps
        self.options = options
        self.fed = [operand for operand in operands if isinstance(operand, Fed)]

    def add_weights(self, graph, weights, form):
        array = weights.array
        if form == "float16":
            half = graph.constant(array.astype(np.float16))
            return graph.add("DEQUANTIZE", [half], [graph.tensor(array.shape)])
        if form == "float":
            return graph.constant(array)
        dtype = np.uint8 if form == "uint8" else np.int8
        scaling = symmetric_scaling(array, weights.axis)
        scaling = scaling_for([array], dtype) if form == "uint8" else scaling
        self.product_scale = self.product_scale * np.ravel(scaling[0])
        return graph.constant(quantise(array, scaling, dtype), scaling)

    def add_operand(self, graph, operand, form, scaling):
        if isinstance(operand, Weights):
            return self.add_weights(graph, operand, form)
        if isinstance(operand, Bias) and form in INTEGERS:
            scaling, dtype = (self.product_scale, 0), np.int64 if form == "int16" else np.int32
            return graph.constant(quantise(operand.array, scaling, dtype), scaling)
        if isinstance(operand, Fed):
            self.product_scale = self.product_scale * (scaling[0] if scaling else 1)
            return graph.input(operand.shape, INTEGERS[form] if scaling else operand.dtype, scaling)
        if scaling:
            return graph.constant(quantise(operand, scaling, INTEGERS[form]), scaling)
        return None if operand is None else graph.constant(getattr(operand, "array", operand))

    def build(self, form, scalings, result_scalings):
        graph, self.product_scale = Graph(), 1.0
        pairs = zip(self.operands, scalings, strict=True)
        inputs = [self.add_operand(graph, operand, form, scaling) for operand, scaling in pairs]
        outputs = [
            graph.tensor((), INTEGERS[form] if scaling else dtype, scaling)
            for dtype, scaling in zip(self.results, result_scalings, strict=True)
        ]
        if self.operator == "LOCAL_RESPONSE_NORMALIZATION":
            graph.kernels = OPTIMISED  # the reference one leaves out the window's last element
        graph.add(self.operator, inputs, outputs, **self.options)
        return graph.output(*outputs)

    def scalings(self, dtype, results):
        spans = [np.array([x.low, x.high]) if isinstance(x, Fed) else x for x in self.operands]
        pairs = [*zip(self.operands, spans, strict=True), *zip(results, results, strict=True)]
        every = [span for operand, span in pairs if is_real(operand)]
        found = [
            scaling_for(every if self.moves else [span], dtype) if is_real(operand) else None
            for operand, span in pairs
        ]
        if self.operator in FIXED:
            steps, zero_point = FIXED[self.operator]
            zero_point += 128 * (dtype == np.uint8)
            found[-1] = (1 / 32768, 0) if dtype == np.int16 else (1 / steps, zero_point)
        return found[: len(self.operands)], found[len(self.operands) :]

    def written(self):
        plain = [None] * len(self.operands), [None] * len(self.results)
        for form in self.forms:
            inputs = [operand.draw() for operand in self.fed]
            name = f"{self.operator}_{form}"
            if form not in INTEGERS:
                # LiteRT rounds the activations of a dynamic-range model to 8 bits on the way.
                share = 0.04 if form == "dynamic" else 0
                yield Written(name, self.build(form, *plain), self.fed, share=share)
                continue
            scalings = self.scalings(INTEGERS[form], self.build("float", *plain).run(inputs))
            fed = [s for x, s in zip(self.operands, scalings[0], strict=True) if isinstance(x, Fed)]
            inputs = [
                quantise(x, s, INTEGERS[form]) if s else x for x, s in zip(inputs, fed, strict=True)
            ]
            steps = self.steps if scalings[1][0] else 0
            share = COARSE.get(self.operator, 1e-3) if form == "int16" and steps else 0
            yield Written(name, self.build(form, *scalings), [], inputs, steps, share)


@dataclass
class Written:
    """A model, with the operands to draw for calibration, or else with its one set of inputs."""

    name: str
    graph: Graph
    fed: list
    inputs: list | None = None
    steps: float = 0
    share: float = 0

    def written(self):
        yield self

    def save(self, folder):
        sets = [[x.draw() for x in self.fed] for _ in range(1 + CALIBRATION_SETS)]
        sets = [self.inputs] if self.inputs else sets
        outputs = self.graph.run(sets[0])
        groups = [(0, "output", outputs), *((n, "input", arrays) for n, arrays in enumerate(sets))]
        for number, kind, arrays in groups:
            (folder / f"test_data_set_{number}").mkdir(parents=True, exist_ok=True)
            for index, array in enumerate(arrays):
                path = folder / f"test_data_set_{number}" / f"{kind}_{index}.pb"
                onnx.save_tensor(onnx.numpy_helper.from_array(array), path)
        (folder / "model.tflite").write_bytes(self.graph.to_bytes())
        peak = max(np.abs(array.astype(float)).max() for array in outputs)
        (folder / "slack").write_text(f"{self.steps + self.share * peak}\n")


def fused():
    return {"fusedActivationFunction": between(0, 3)}


def sliding():
    return {"padding": between(0, 1), "strideW": between(1, 3), "strideH": between(1, 3)}


def layers():
    image, (rows, columns) = data(between(1, 2), *between(6, 9, 2), 6), between(1, 3, 2)
    spread = {"dilationWFactor": between(1, 2), "dilationHFactor": between(1, 2)}
    kernel, bias = Weights(reals(4, rows, columns, 6) / 4), Bias(reals(4))
    yield Case("CONV_2D", WEIGHTED, image, kernel, bias, **sliding(), **spread, **fused())
    yield Case("CONV_2D", SIGNED, image, Weights(reals(4, 2, 3, 3)), bias, **sliding())
    times = between(1, 2)
    operands = image, Weights(reals(1, rows, columns, 6 * times), 3), Bias(reals(6 * times))
    options = {**sliding(), **spread, **fused(), "depthMultiplier": times}
    yield Case("DEPTHWISE_CONV_2D", WEIGHTED, *operands, **options)
    options = {**sliding(), **fused(), "strideD": between(1, 2), "dilationDFactor": between(1, 2)}
    yield Case("CONV_3D", FLOAT, data(1, 4, 5, 5, 2), reals(2, 3, 2, 2, 4), reals(4), **options)
    options, kernel = sliding(), between(1, 4, 2)
    size = [
        extent * stride + (max(k - stride, 0) if options["padding"] else -between(0, stride - 1))
        for extent, stride, k in zip(
            (3, 4), (options["strideH"], options["strideW"]), kernel, strict=True
        )
    ]
    operands = [2, *size, 4], Weights(reals(4, *kernel, 3)), data(2, 3, 4, 3), pick(bias, None)
    yield Case("TRANSPOSE_CONV", ALL, *operands, **options, **fused())
    operands = data(2, 3, 8), Weights(reals(4, 8), pick(0, None)), pick(bias, None)
    yield Case("FULLY_CONNECTED", WEIGHTED, *operands, keepNumDims=pick(0, 1), **fused())
    yield Case("FULLY_CONNECTED", "float int8", data(1, 2, 3, 2), data(5, 6), None)
    left, right = pick(0, 1), pick(0, 1)
    operands = data(2, 1, *[(3, 5), (5, 3)][left]), data(3, *[(5, 4), (4, 5)][right])
    yield Case("BATCH_MATMUL", SIGNED, *operands, adjX=left, adjY=right)
    yield Case("BATCH_MATMUL", "float int8", data(2, 3, 5), Weights(reals(5, 4), None))
    for operator, forms in ("AVERAGE", ALL), ("MAX", ALL), ("L2", FLOAT):
        options = {**sliding(), **fused(), "filterWidth": columns + 1, "filterHeight": rows}
        yield Case(f"{operator}_POOL_2D", forms, image, moves=True, **options)
    halving = {"filterWidth": 2, "filterHeight": 2, "strideW": 2, "strideH": 2}
    yield Case("AVERAGE_POOL_2D", "int8 uint8", image, moves=True, steps=0, **halving)  # many ties
    for operator in "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR":
        for options in {}, {"alignCorners": True}, {"halfPixelCenters": True}:
            operands = data(1, *between(1, 7, 2), 2), between(1, 14, 2)
            yield Case(operator, ALL, *operands, moves=True, **options)
    parts = data(2, 3, 2), Fed((2, 1, 2), -1, 5), reals(2, 2, 2)
    yield Case("CONCATENATION", ALL, *parts, moves=True, axis=pick(1, -2))
    yield Case("CONCATENATION", "uint8", *parts, axis=1)


def reductions():
    x = data(2, 3, 4, 5)
    axes = pick([1, 2], [-1], [0, 2, 0], 3, [0, 1, 2, 3])
    for operator, forms in ("MEAN", ALL), ("SUM", SIGNED), ("REDUCE_MAX", ALL), ("REDUCE_MIN", ALL):
        yield Case(operator, forms, x, axes, moves=operator[0] == "R", keepDims=pick(0, 1))
    yield Case("REDUCE_PROD", FLOAT, Fed((6, 3), 0.7, 1.3), [1])
    for operator in "MEAN", "SUM", "REDUCE_MAX":
        yield Case(operator, FLOAT, whole(-(10**7), 10**7, 3, 7), [1], results=[np.int32])
    for operator in "REDUCE_ALL", "REDUCE_ANY":
        yield Case(operator, FLOAT, flags(9, 2), [1], results=[np.bool_], keepDims=pick(0, 1))
    for operator in "ARG_MAX", "ARG_MIN":
        dtype, code = pick((np.int32, 2), (np.int64, 4))
        yield Case(
            operator, "float int8 uint8", x, between(-4, 3), results=[dtype], outputType=code
        )
    yield Case("CUMSUM", FLOAT, x, between(-4, 3), exclusive=pick(0, 1), reverse=pick(0, 1))
    yield Case("SOFTMAX", ALL, data(2, 3, 7), beta=pick(1.0, 0.6, 2.5))
    yield Case("LOG_SOFTMAX", "float int8 uint8", data(3, 7))
    yield Case("L2_NORMALIZATION", "float int8 uint8", x)
    options = {"radius": between(0, 3), "bias": 1.5, "alpha": 0.3, "beta": pick(0.5, 0.75)}
    yield Case("LOCAL_RESPONSE_NORMALIZATION", FLOAT, x, **options)


def elements():
    x, y, above_0 = data(3, 2, 8), pick(Fed((2, 1), -1, 3), reals(8)), positive(3, 2, 8)
    unary = {
        FLOAT: "CEIL COS FLOOR NEG ROUND SIGN SIN SQUARE",
        "float int8": "ELU GELU",
        "float int8 uint8": "HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1",
        SIGNED: "ABS EXP",
        ALL: "LOGISTIC RELU RELU6 TANH",
    }
    for forms, operators in unary.items():
        yield from (
            Case(name, forms, Fed((4, 9), -4, 7 - 4 * (name == "EXP")))
            for name in operators.split()
        )
    yield from (Case(operator, SIGNED, above_0) for operator in ("LOG", "RSQRT", "SQRT"))
    yield Case("GELU", "float int8", x, approximate=True)
    yield Case("LEAKY_RELU", ALL, x, alpha=pick(0.1, 1.7, -0.4))
    yield Case("PRELU", "float int8 uint8", x, reals(1, 8))
    yield Case("FAKE_QUANT", FLOAT, x, min=-1.3, max=0.9, numBits=between(2, 4))
    yield from (Case(operator, ALL, x, y, **fused()) for operator in ("ADD", "SUB", "MUL"))
    yield Case("DIV", "float uint8", x, positive(2, 1), **fused())
    yield from (Case(operator, ALL, x, y, moves=True) for operator in ("MAXIMUM", "MINIMUM"))
    yield Case("SQUARED_DIFFERENCE", "float int8", x, y)
    yield Case("POW", FLOAT, above_0, pick(y, np.float32(2)))
    yield Case("ADD_N", FLOAT, x, x, x)
    yield from (
        Case(name, FLOAT, x, np.float32([0.7, -0.9] * 4)) for name in ("FLOOR_DIV", "FLOOR_MOD")
    )
    for operator in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield Case(operator, "float int8 uint8", x, y, results=[np.bool_], moves=pick(0, 1))
        near = whole(10**9, 10**9 + 2, 12), whole(10**9, 10**9 + 2, 12)
        yield Case(operator, FLOAT, *near, results=[np.bool_])
    for operator in "LOGICAL_AND", "LOGICAL_OR":
        yield Case(operator, FLOAT, flags(3, 4), flags(4), results=[np.bool_])
    yield Case("LOGICAL_NOT", FLOAT, flags(9), results=[np.bool_])
    yield Case("SELECT", ALL, pick(flags(3), flags(3, 2, 8)), x, x, moves=True)
    yield Case("SELECT_V2", ALL, flags(8), x, y, moves=True)
    large, divisors = whole(-(10**9), 10**9, 4, 6), [1000, -7, 3, -65536, 1, 12345677]
    for operator in ["ADD", "SUB", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM"]:
        yield Case(operator, FLOAT, large, divisors, results=[np.int32])
    yield Case("MUL", FLOAT, whole(-40000, 40000, 9), whole(-40000, 40000, 9), results=[np.int32])
    for source, dtype in (large, np.uint8), (large, np.int16), (x, np.int32), (x, np.bool_):
        yield Case("CAST", FLOAT, source, results=[dtype])
    yield Case("CAST", FLOAT, whole(0, 255, 9, dtype=np.uint8))


def extremes():
    """Sizes and ranges at which an operator's inner sums and quotients strain their formats."""
    wide = Fed((2, 600), -20, 20)
    yield Case("SOFTMAX", ALL, wide, beta=1.0)
    yield Case("LOG_SOFTMAX", "int8", wide)
    yield Case("L2_NORMALIZATION", "int8", wide)
    yield Case("MEAN", "int8 int16", Fed((1, 40, 40, 3), -1, 3), [1, 2])
    whole_image = {"filterWidth": 24, "filterHeight": 24, "strideW": 1, "strideH": 1, "padding": 1}
    yield Case("AVERAGE_POOL_2D", "int8", Fed((1, 24, 24, 3), -1, 3), moves=True, **whole_image)
    yield Case("FULLY_CONNECTED", "int8 uint8", data(3, 3000), Weights(reals(4, 3000)), None)
    yield Case("BATCH_MATMUL", "int8 int16", data(2, 3, 300), data(2, 300, 4))
    yield from (Case(name, "int8", Fed((300,), 0.002, 0.5)) for name in ("RSQRT", "LOG", "SQRT"))
    yield from (Case(name, "int8 int16", wide) for name in ("LOGISTIC", "TANH"))
    yield from (Case(name, "int8", wide) for name in ("ELU", "GELU", "HARD_SWISH"))
    yield Case("EXP", "int8", Fed((300,), -30, 0))
    yield Case("ADD", "int8 int16", wide, Fed((600,), -0.1, 0.1))


def moving(operator, *operands, forms="float int8", **options):
    return Case(operator, forms, *operands, moves=True, steps=0, **options)


def shapes():
    x, pads = data(2, 4, 6, 4), [between(0, 1, 2) for _ in range(4)]
    yield moving("RESHAPE", x, [4, -1, 2])
    yield moving("RESHAPE", x, newShape=[-1, 8])
    yield moving("EXPAND_DIMS", x, between(-5, 4))
    yield moving("SQUEEZE", data(1, 3, 1, 2), squeezeDims=pick([], [-2], [0, 2]))
    yield moving("TRANSPOSE", x, random.permutation(4).tolist())
    yield moving("TILE", data(2, 3), between(1, 3, 2))
    yield moving("REVERSE_V2", x, pick([1], [-1], [1, 2]))
    yield moving("PACK", data(2, 3), reals(2, 3), data(2, 3), valuesCount=3, axis=between(-3, 2))
    yield moving("UNPACK", x, results=[np.float32] * 4, num=4, axis=pick(1, -1))
    yield moving("SPLIT", pick(1, -2), x, results=[np.float32] * 2, numSplits=2)
    yield moving("SPLIT_V", x, [1, -1, 2], 2, results=[np.float32] * 3, numSplits=3)
    yield moving("PAD", x, pads, forms=ALL)
    yield moving("PADV2", x, pads, pick(reals(1), data(1)))
    yield from (moving("MIRROR_PAD", x, pads, mode=mode) for mode in (0, 1))
    yield moving("DEPTH_TO_SPACE", data(1, 2, 3, 8), blockSize=2)
    yield moving("SPACE_TO_DEPTH", x, blockSize=2)
    yield moving("SPACE_TO_BATCH_ND", x, [3, 2], [[1, 1], [0, 2]])
    yield moving("SPACE_TO_BATCH_ND", data(2, 5, 3), [2], [[1, 0]])
    yield moving("BATCH_TO_SPACE_ND", data(12, 2, 3, 2), [3, 2], pads[:2])
    yield moving("BROADCAST_TO", data(3, 1), [2, 3, 4])
    yield moving("FILL", [2, 3], data())
    yield moving("ZEROS_LIKE", x, forms=FLOAT)


def indexing():
    x = data(3, 5, 4)
    yield moving("SLICE", x, [1, between(0, 2), 0], [-1, 3, 2])
    yield moving("SLICE", x, whole(0, 1, 3), [2, 3, 2])
    for _ in range(4):
        steps = [pick(1, 2, -1, -2) for _ in range(3)]
        starts = [pick(0, 1, -3) if step > 0 else pick(-1, 2, 9) for step in steps]
        ends = [pick(-1, 3, 9) if step > 0 else pick(0, -9) for step in steps]
        masks = {"beginMask": between(0, 7), "endMask": between(0, 7)}
        yield moving("STRIDED_SLICE", x, starts, ends, steps, **masks)
    yield moving("STRIDED_SLICE", x, [-1, 1], [0, 4], [1, 2], shrinkAxisMask=1)
    masks = {"ellipsisMask": 2, "newAxisMask": 5, "shrinkAxisMask": 8}
    yield moving("STRIDED_SLICE", x, [0, 0, 0, 2], [0, 0, 0, 3], [1] * 4, **masks)
    yield moving("STRIDED_SLICE", x, [1, 2, 0], [2, 2, 3], [1] * 3, offset=True)
    yield moving("GATHER", x, pick(whole(0, 2, 2, 3), [2, 0, 1, 1], 1), axis=between(-3, 2))
    yield moving("GATHER", x, whole(0, 3, 3, 2), axis=between(1, 2), batchDims=pick(1, -1))
    yield moving("GATHER_ND", x, whole(0, 2, 4, between(1, 3)))
    yield moving("SCATTER_ND", whole(0, 2, 5, 2), data(5, 3), [3, 4, 3], forms=FLOAT)
    yield moving("DYNAMIC_UPDATE_SLICE", x, data(2, 5, 1), pick(whole(-1, 4, 3), [2, 0, 1]))
    yield moving("TOPK_V2", x, between(1, 3), results=[np.float32, np.int32])
    on_and_off = np.float32(3), np.float32(-1)
    yield Case("ONE_HOT", FLOAT, whole(-1, 4, 2, 3), 4, *on_and_off, axis=between(-1, 2))
    yield Case(
        "EMBEDDING_LOOKUP", "float dynamic", whole(0, 5, 4), Weights(reals(6, 8), pick(0, None))
    )


def lstm(form, operator="UNIDIRECTIONAL_SEQUENCE_LSTM", features="", **options):
    """`features` are words among coupled, peepholes, projection and norm."""
    # Normalising a few gates enlarges each step's rounding errors, so those layers are short.
    graph, size, batch, steps = Graph(), 6, 2, pick(3, 3 if "norm" in features else 12)
    width, is_integer = 4 if "projection" in features else size, form == "int8"
    shape = (steps, batch, 5) if options.get("timeMajor") else (batch, steps, 5)
    fed = data(*((batch, 5) if operator == "LSTM" else shape))
    byte, step, hidden = np.int8 if is_integer else np.float32, 2 / 127, (1 / 128, -1)

    def constant(array, dtype, scale, stays_real):
        if stays_real:
            return graph.constant(array)
        return graph.constant(quantise(array, (scale, 0), dtype), (scale, 0))

    def weights(*shape):
        dtype = np.int16 if is_integer and len(shape) == 1 else np.int8
        return constant(reals(*shape) / 4, dtype, 0.5 / np.iinfo(dtype).max, form == "float")

    def bias(length, scale):
        return constant(reals(length) / 2, np.int32, scale, not is_integer)

    def norm_gains():
        return constant(positive(size).draw() / 3, np.int16, 2**-14, not is_integer)

    def gates(make, count=4, present=True):
        kept = [present and (gate or "coupled" not in features) for gate in range(count)]
        return [make() if keep else None for keep in kept]

    inputs = [graph.input(fed.shape, byte, is_integer and (step, 3))]
    inputs += gates(lambda: weights(size, 5)) + gates(lambda: weights(size, width))
    inputs += gates(lambda: weights(size), 3, "peepholes" in features)
    inputs += gates(lambda: bias(size, 2**-24 if "norm" in features else step * 0.5 / 127))
    inputs += (
        [weights(width, size), bias(width, hidden[0] * 0.5 / 127)]
        if "projection" in features
        else [None, None]
    )
    inputs.append(graph.tensor((batch, width), byte, is_integer and hidden, variable=True))
    cell = (np.int16, (2**-11, 0)) if is_integer else ()
    inputs.append(graph.tensor((batch, size), *cell, variable=True))
    inputs += gates(norm_gains, 4, "norm" in features)
    result = graph.tensor((), byte, is_integer and hidden)
    graph.add(operator, inputs, [result], **{"fusedActivationFunction": 4, **options})
    name = f"{operator}_{form}"
    if not is_integer:
        return Written(name, graph.output(result), [fed], share=0.03 * (form == "dynamic"))
    inner = [graph.tensor((0,), np.int16, (2**-12, 0)) for _ in range(4)]
    graph.table.operators[0].intermediates = [*inner, graph.tensor((0,), np.int8, hidden)]
    return Written(name, graph.output(result), [], [quantise(fed.draw(), (step, 3), byte)], 4)


def svdf(is_integer):
    graph, scale = Graph(), 2 / 127
    operands = [
        (reals(6, 5), np.int8, scale),
        (reals(6, 4), np.int16, 2**-13),
        (reals(3), np.int32, 2**-24),
    ]
    x = graph.input((2, 5), *((np.int8, (scale, 5)) if is_integer else ()))
    constants = [
        graph.constant(quantise(array, (step, 0), dtype), (step, 0))
        if is_integer
        else graph.constant(array)
        for array, dtype, step in operands
    ]
    state = graph.tensor((2, 24), *((np.int16, (2**-11, 0)) if is_integer else ()), variable=True)
    for _ in range(3):  # each goes on from the state that the one before has left
        y = graph.tensor((), *((np.int8, (0.2, -20)) if is_integer else ()))
        graph.output(
            graph.add("SVDF", [x, *constants, state], [y], rank=2, fusedActivationFunction=1)
        )
    if is_integer:
        return Written("SVDF_int8", graph, [], [whole(-128, 127, 2, 5, dtype=np.int8).draw()], 1)
    return Written("SVDF_float", graph, [data(2, 5)])


def recurrences():
    for form in "float", "dynamic", "int8":
        for features in "", "coupled":
            yield lstm(form, features=features, timeMajor=pick(0, 1), cellClip=pick(0, 0.5, 10))
    for features in "peepholes", "projection norm", "coupled peepholes projection norm":
        yield lstm("float", features=features, projClip=pick(0, 0.3))
        yield lstm("int8", features=features)
    yield lstm("float", fusedActivationFunction=pick(1, 3))
    yield lstm("float", "LSTM", "peepholes")
    yield from (svdf(is_integer) for is_integer in (False, True))
    for operator, shape, options in (
        ("RNN", (3, 5), {}),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", (3, 3, 5), {"timeMajor": pick(0, 1)}),
    ):
        graph = Graph()
        weights = [graph.constant(reals(*extents) / 4) for extents in ((4, 5), (4, 4), (4,))]
        inputs = [graph.input(shape), *weights, graph.tensor((3, 4), variable=True)]
        y = graph.add(operator, inputs, fusedActivationFunction=pick(1, 4), **options)
        yield Written(operator, graph.output(y), [data(*shape)])


def conversions():
    scalings = {np.int8: (0.031, -7), np.uint8: (0.017, 100), np.int16: (0.0002, 0)}
    for source, scaling in scalings.items():
        fed = whole(np.iinfo(source).min, np.iinfo(source).max, 40, dtype=source)
        graph = Graph()
        y = graph.add("DEQUANTIZE", [graph.input((40,), source, scaling)])
        yield Written("DEQUANTIZE", graph.output(y), [], [fed.draw()])
        for start, first in (source, scaling), (np.float32, None):
            target = pick(np.int8, np.int16 if start != np.uint8 else start)
            graph = Graph()
            operands = (
                [graph.input((40,), start, first)],
                [graph.tensor((), target, scalings[target])],
            )
            y = graph.add("QUANTIZE", *operands)
            yield Written("QUANTIZE", graph.output(y), [], [fed.draw() if first else reals(40)], 1)


def shape_arithmetic():
    graph = Graph()
    x = graph.input((2, 3, 4))

    def integers(operator, *inputs, **options):
        return graph.add(operator, inputs, [graph.tensor((), np.int32)], **options)

    shape = integers("SHAPE", x, outType=schema.TensorType.INT32)
    ones = [graph.constant([n]) for n in (1, 2, 1)]
    rows = integers("STRIDED_SLICE", shape, *ones, shrinkAxisMask=1)
    flat = graph.add("RESHAPE", [x, integers("PACK", graph.constant(-1), rows, valuesCount=2)])
    counted = integers("RANGE", graph.constant(0), integers("RANK", x), graph.constant(1))
    y = graph.add("ADD", [flat, graph.add("CAST", [counted])])
    wider = integers("BROADCAST_ARGS", shape, graph.constant([2, 1, 1, 1]))
    return Written(
        "shapes", graph.output(y, graph.add("BROADCAST_TO", [x, wider])), [data(2, 3, 4)]
    )


def control():
    graph = Graph()
    condition, body = Graph(graph), Graph(graph)
    count, _ = condition.input((), np.int32), condition.input((5,))
    less = condition.add("LESS", [count, condition.constant(3)], [condition.tensor((), np.bool_)])
    condition.output(less)
    count, x = body.input((), np.int32), body.input((5,))
    body.output(body.add("ADD", [count, body.constant(1)], [body.tensor((), np.int32)]))
    body.output(
        body.add("TANH", [body.add("ADD", [x, body.constant(reals(5))])], [body.tensor((5,))])
    )
    results = [graph.tensor((), np.int32), graph.tensor((5,))]
    inputs = [graph.constant(0), graph.input((5,))]
    graph.add("WHILE", inputs, results, condSubgraphIndex=1, bodySubgraphIndex=2)
    for operator in "ABS", "SIN":
        branch = Graph(graph)
        branch.output(branch.add(operator, [branch.input((5,))], [branch.tensor((5,))]))
    total = graph.add("SUM", [inputs[1], graph.constant([0])])
    sign = graph.add("LESS", [total, graph.constant(np.float32(0))], [graph.tensor((), np.bool_)])
    y = graph.add("IF", [sign, results[1]], thenSubgraphIndex=3, elseSubgraphIndex=4)
    return Written("control", graph.output(y), [data(5)])


def variables():
    def handle(graph):
        index = graph.tensor()
        graph.table.tensors[index].type = schema.TensorType.RESOURCE
        return graph.add("VAR_HANDLE", [], [index], sharedName="memory", container="")

    graph = Graph()
    start = Graph(graph)
    start.add("ASSIGN_VARIABLE", [handle(start), start.constant(reals(2, 3))], [])
    graph.add("CALL_ONCE", [], [], initSubgraphIndex=1)
    memory = handle(graph)
    earlier = graph.add("READ_VARIABLE", [memory], [graph.tensor((2, 3))])
    joined = graph.add("CONCATENATION", [earlier, graph.input((1, 3))])
    kept = graph.add("SLICE", [joined, graph.constant([1, 0]), graph.constant([2, 3])])
    graph.add("ASSIGN_VARIABLE", [memory, kept], [])
    later = graph.add("READ_VARIABLE", [memory], [graph.tensor((2, 3))])
    return Written("variables", graph.output(joined, later), [data(1, 3)])


def sparse_weights():
    """Two rows of blocks of 2 x 3, of which the first has one and the second both."""
    graph = Graph()
    stored = graph.constant(reals(3 * 6))
    tensor = graph.table.tensors[stored]
    tensor.shape, tensor.sparsity = [4, 6], schema.SparsityParametersT()
    tensor.sparsity.traversalOrder, tensor.sparsity.blockMap = [0, 1, 2, 3], [0, 1]
    levels = tensor.sparsity.dimMetadata = [schema.DimensionMetadataT() for _ in range(4)]
    levels[0].denseSize, levels[1].format, levels[2].denseSize, levels[3].denseSize = 2, 1, 2, 3
    levels[1].arraySegmentsType, levels[1].arraySegments = 1, schema.Int32VectorT()
    levels[1].arrayIndicesType, levels[1].arrayIndices = 3, schema.Uint8VectorT()
    levels[1].arraySegments.values, levels[1].arrayIndices.values = [0, 1, 3], [1, 0, 1]
    y = graph.add("FULLY_CONNECTED", [graph.input((2, 6)), graph.add("DENSIFY", [stored]), None])
    return Written("DENSIFY", graph.output(y), [data(2, 6)])


def narrow_weights(block):
    """Weights of 4 bits, with a scale for each row or for each `block` of one."""
    graph, pairs = Graph(), whole(0, 255, 4 * 32, dtype=np.uint8).draw()
    stored = graph.constant(pairs, (positive(4).draw() / 20, 0))
    tensor = graph.table.tensors[stored]
    tensor.shape, tensor.type = [4, 64], schema.TensorType.INT4
    if block:
        graph.kernels = OPTIMISED  # the reference ones lack blocks
        details = schema.BlockwiseQuantizationT()
        details.scales = graph.constant((positive(4, 64 // block).draw() / 20).astype(np.float16))
        details.zeroPoints, details.blockSize = -1, block
        tensor.quantization = schema.QuantizationParametersT()
        tensor.quantization.detailsType, tensor.quantization.details = 2, details
    y = graph.add("FULLY_CONNECTED", [graph.input((2, 64)), stored, None])
    return Written("int4", graph.output(y), [data(2, 64)], share=0.02)


def odd_ports():
    """An input that nothing reads, and outputs that are an input, a constant, and one tensor twice."""
    graph = Graph()
    x, _ = graph.input((3,)), graph.input((2,))
    y = graph.add("NEG", [x])
    return Written("ports", graph.output(y, x, graph.constant(reals(2)), y), [data(3), data(2)])


def float_island():
    """A converter leaves in floats what it cannot quantise."""
    graph = Graph()
    x = graph.add("DEQUANTIZE", [graph.input((50,), np.int8, (0.03, 5))])
    x = graph.add("MUL", [graph.add("SIN", [x]), x])
    y = graph.add("QUANTIZE", [x], [graph.tensor((), np.int8, (0.02, 30))])
    return Written("island", graph.output(y), [], [whole(-128, 127, 50, dtype=np.int8).draw()], 1)


def post_processing(dtype, regular):
    """As at the end of an SSD. No two scores are equal, since their order would be open."""
    graph, count, classes = Graph(), 50, between(2, 4)
    columns = classes + pick(0, 1)
    anchors = np.hstack([random.uniform(0, 1, (count, 2)), random.uniform(0.2, 0.6, (count, 2))])
    scores = random.permutation(256)[: count * columns].reshape(1, count, columns) / 256
    arrays = [x.astype(np.float32) for x in (reals(1, count, pick(4, 6)), scores, anchors)]
    scalings = [None] * 3 if dtype == np.float32 else [(1 / 60, 128), (1 / 256, 0), (1 / 250, 0)]
    arrays = [quantise(x, s, dtype) if s else x for x, s in zip(arrays, scalings, strict=True)]
    inputs = [graph.input(arrays[index].shape, dtype, scalings[index]) for index in range(2)]
    outputs = [graph.tensor() for _ in range(4)]
    graph.add_custom(
        "TFLite_Detection_PostProcess",
        [*inputs, graph.constant(arrays[2], scalings[2])],
        outputs,
        max_detections=pick(4, 25) if regular else 6,
        max_classes_per_detection=1 if regular else pick(1, 2),
        detections_per_class=pick(2, 100),
        use_regular_nms=regular,
        num_classes=classes,
        nms_score_threshold=0.5,
        nms_iou_threshold=0.3,
        y_scale=10.0,
        x_scale=8.0,
        h_scale=5.0,
        w_scale=4.0,
    )
    fed = [Fed(arrays[0].shape), Fed(arrays[1].shape, 0, 1)] if dtype == np.float32 else []
    return Written("detection", graph.output(*outputs), fed, arrays[:2])


def detections():
    for dtype in np.float32, np.uint8:
        yield from (post_processing(dtype, regular) for regular in (False, True))
    limits = np.int32(pick(3, 40)), np.float32(pick(0, 0.2)), np.float32(pick(-3, 1))
    operands = data(30, 4), data(30), *limits
    yield Case("NON_MAX_SUPPRESSION_V4", FLOAT, *operands, results=[np.int32] * 2)
    results = [np.int32, np.float32, np.int32]
    yield Case("NON_MAX_SUPPRESSION_V5", FLOAT, *operands, np.float32(0), results=results)


def structures():
    yield from (odd_ports(), float_island())
    yield from (
        shape_arithmetic(),
        control(),
        variables(),
        sparse_weights(),
        *map(narrow_weights, (0, 32)),
    )


def main(folder, rounds="2"):
    families = layers, reductions, elements, extremes, shapes, indexing, recurrences
    families += conversions, structures, detections
    cases = (case for _ in range(int(rounds)) for family in families for case in family())
    for number, written in enumerate(written for case in cases for written in case.written()):
        written.save(Path(folder) / f"{written.name}_{number}")


if __name__ == "__main__":
    main(*sys.argv[1:])

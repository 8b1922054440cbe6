"""Seeded ONNX graphs like those that people train, with a source of inputs for each.

The weights have heavy tails and some channels are far louder than the rest. The graphs are images,
signals, token sequences and tables of features, through residuals, norms, gates and attention.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ACTIVATIONS = ["Relu", "Relu", "LeakyRelu", "HardSwish", "Tanh", "silu", "gelu", "relu6"]


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants = [], []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def chance(self, share):
        return self.random.random() < share

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def op(self, kind, *inputs, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(shape, np.int64))

    def loudness(self, channels):
        """A factor for each channel, of which a few may be outliers."""
        factors = np.exp(self.random.normal(0, self.pick(0.1, 0.3, 0.6), channels))
        if self.chance(0.3):
            loud = self.random.choice(channels, self.between(1, 2))
            factors[loud] *= self.random.uniform(4, 30, len(loud))
        return factors

    def weights(self, rows, *columns):
        values = self.random.standard_t(self.pick(3, 4, 8, 30), (rows, *columns))
        values *= self.loudness(rows).reshape(-1, *[1] * len(columns))
        return values / np.sqrt(np.mean(values**2) * np.prod(columns)) * self.random.uniform(1, 1.6)

    def bias(self, *shape):
        return self.random.normal(0, 0.2, shape)

    def activation(self, x):
        kind = self.pick(*ACTIVATIONS)
        if kind == "silu":
            return self.op("Mul", x, self.op("Sigmoid", x))
        if kind == "gelu":
            bend = self.op("Add", self.op("Erf", self.op("Div", x, np.sqrt(2))), 1.0)
            return self.op("Mul", self.op("Mul", x, bend), 0.5)
        return self.op("Clip", x, 0.0, 6.0) if kind == "relu6" else self.op(kind, x)

    def dense(self, x, width, new_width):
        return self.op(
            "Add", self.op("MatMul", x, self.weights(new_width, width).T), self.bias(new_width)
        )

    def layer_norm(self, x, width):
        return self.op("LayerNormalization", x, self.loudness(width), self.bias(width))

    def model(self, example, output, kind=TensorProto.FLOAT):
        """`example` has one run's inputs by name."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape
            )
            for name, values in example.items()
        ]
        outputs = [helper.make_tensor_value_info(output, kind, None)]
        graph = helper.make_graph(self.nodes, "realistic", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class Convolutions(Builder):
    """Channels first, over one axis or two."""

    def build(self):
        self.extents = self.pick(
            [self.between(40, 120)], [self.between(8, 20), self.between(8, 20)]
        )
        self.channels = self.pick(1, 3, 3, self.between(8, 40))
        self.shape = [1, self.channels, *self.extents]
        self.levels = self.loudness(self.channels).reshape(-1, *[1] * len(self.extents))
        self.level_spread, self.mean = self.pick(0.05, 0.2, 0.4), self.pick(0, 0, 0.5)
        self.freedom = self.pick(5, 30)
        x = self.activation(self.convolve("x", self.between(8, 24)))
        for _ in range(self.between(1, 5)):
            x = self.pick(self.plain, self.residual, self.separable, self.branches, self.gate)(x)
        if self.chance(0.5):
            return self.convolve(x, self.between(2, 12))
        pooled = self.op("Flatten", self.op("GlobalAveragePool", x))
        logits = self.dense(pooled, self.channels, self.between(2, 12))
        return self.op("Softmax", logits) if self.chance(0.3) else logits

    def inputs(self, random):
        values = random.standard_t(self.freedom, self.shape)
        for axis in range(2, values.ndim):
            values = (values + np.roll(values, 1, axis) + np.roll(values, 2, axis)) / np.sqrt(3)
        level = np.exp(random.normal(0, self.level_spread))
        return {"x": ((values + self.mean) * self.levels * level).astype(np.float32)}

    def convolve(self, x, channels, size=None, groups=1):
        size, axes = size or self.pick(1, 3, 3, 5), len(self.extents)
        weights = self.weights(channels, self.channels // groups, *[size] * axes)
        self.channels = channels
        return self.op(
            "Conv", x, weights, self.bias(channels), pads=[size // 2] * 2 * axes, group=groups
        )

    def norm(self, x):
        gains, kind = self.loudness(self.channels), self.pick("batch", "batch", "instance", None)
        if kind == "instance":
            return self.op("InstanceNormalization", x, gains, self.bias(self.channels))
        if kind == "batch":
            variances = self.random.uniform(0.3, 2, self.channels)
            shifts = self.bias(self.channels), self.bias(self.channels)
            return self.op("BatchNormalization", x, gains, *shifts, variances)
        return x

    def plain(self, x):
        x = self.activation(self.norm(self.convolve(x, self.between(6, 32))))
        if min(self.extents) >= 8 and self.chance(0.5):
            two = [2] * len(self.extents)
            x = self.op(self.pick("MaxPool", "AveragePool"), x, kernel_shape=two, strides=two)
            self.extents = [extent // 2 for extent in self.extents]
        return x

    def residual(self, x):
        channels = self.channels
        inner = self.activation(self.norm(self.convolve(x, self.between(6, 32))))
        return self.activation(self.op("Add", x, self.norm(self.convolve(inner, channels))))

    def separable(self, x):
        x = self.activation(self.norm(self.convolve(x, self.channels, 3, groups=self.channels)))
        return self.norm(self.convolve(x, self.between(6, 32), 1))

    def branches(self, x):
        channels, parts, total = self.channels, [x], self.channels
        for _ in range(self.between(1, 2)):
            self.channels = channels
            parts.append(self.activation(self.norm(self.convolve(x, self.between(4, 14)))))
            total += self.channels
        self.channels = total
        return self.convolve(self.op("Concat", *parts, axis=1), self.between(8, 24), 1)

    def gate(self, x):
        channels = self.channels
        squeezed = self.op("Relu", self.convolve(self.op("GlobalAveragePool", x), 4, 1))
        return self.op("Mul", x, self.op("Sigmoid", self.convolve(squeezed, channels, 1)))


class Sequences(Builder):
    """Tokens or vectors, through attention, perceptrons and recurrent layers."""

    def build(self):
        self.length, self.width = self.between(6, 24), 4 * self.between(4, 12)
        self.words = self.pick(0, 200, 1000)
        self.masked = self.chance(0.4)
        self.levels = self.loudness(self.width)
        x = "x"
        if self.words:
            table = self.random.standard_t(self.pick(3, 8), (self.words, self.width)) * self.levels
            x = self.op("Add", self.op("Gather", table, x), self.bias(self.length, self.width))
        x = self.attention(x)
        for _ in range(self.between(1, 3)):
            x = self.pick(self.attention, self.perceptron, self.perceptron, self.recurrent)(x)
        x = self.layer_norm(x, self.width)
        if self.chance(0.5):
            x = self.op("ReduceMean", x, axes=[1], keepdims=0)
        return self.dense(x, self.width, self.between(2, 16))

    def inputs(self, random):
        if self.words:
            inputs = {"x": np.minimum(random.zipf(1.2, (1, self.length)), self.words) - 1}
        else:
            values = random.standard_t(8, (1, self.length, self.width)) * self.levels
            inputs = {"x": values.astype(np.float32)}
        if self.masked:
            kept = np.arange(self.length) < random.integers(2, self.length + 1)
            inputs["mask"] = kept[None].astype(np.int64)
        return inputs

    def attention(self, x):
        normed, heads = self.layer_norm(x, self.width), self.pick(1, 2, 4)
        query, key, value = (
            self.op(
                "Transpose",
                self.reshape(self.dense(normed, self.width, self.width), 1, self.length, heads, -1),
                perm=order,
            )
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        scores = self.op("Mul", self.op("MatMul", query, key), 0.5 / np.sqrt(self.width / heads))
        if self.masked:
            hidden = self.op("Sub", 1.0, self.op("Cast", "mask", to=TensorProto.FLOAT))
            scores = self.op("Add", scores, self.op("Mul", hidden, self.pick(-1e4, -1e9, -3e38)))
        mixed = self.op(
            "Transpose", self.op("MatMul", self.op("Softmax", scores), value), perm=[0, 2, 1, 3]
        )
        return self.op(
            "Add", x, self.dense(self.reshape(mixed, 1, self.length, -1), self.width, self.width)
        )

    def perceptron(self, x):
        inner = self.activation(
            self.dense(self.layer_norm(x, self.width), self.width, 2 * self.width)
        )
        return self.op("Add", x, self.dense(inner, 2 * self.width, self.width))

    def recurrent(self, x):
        kind, gates, extra = self.pick(("GRU", 3, {"linear_before_reset": 1}), ("LSTM", 4, {}))
        fed, recurred = (
            self.weights(gates * self.width, self.width)[None] * gain for gain in (0.7, 0.4)
        )
        steps = self.op("Transpose", self.layer_norm(x, self.width), perm=[1, 0, 2])
        states = self.op(
            kind,
            steps,
            fed,
            recurred,
            self.bias(1, 2 * gates * self.width),
            hidden_size=self.width,
            **extra,
        )
        return self.reshape(states, 1, self.length, self.width)


class Features(Builder):
    """Raw measurements in their own units, which the graph standardises."""

    def build(self):
        self.rows, width = self.pick(1, 1, 8), self.between(4, 32)
        self.spreads = 10 ** self.random.uniform(*self.pick((0, 0), (-1, 1), (-3, 4)), width)
        self.means = self.spreads * self.random.normal(0, self.pick(0.5, 20), width)
        x = self.op("Div", self.op("Sub", "x", self.means), self.spreads)
        for _ in range(self.between(1, 4)):
            new_width = self.pick(width, self.between(16, 96))
            y = self.activation(self.dense(x, width, new_width))
            x = self.op("Add", x, y) if new_width == width else y
            width = new_width
            x = self.layer_norm(x, width) if self.chance(0.3) else x
        return self.dense(x, width, self.between(3, 12))

    def inputs(self, random):
        values = random.standard_t(6, (self.rows, len(self.means)))
        return {"x": (values * self.spreads + self.means).astype(np.float32)}


def generate(seed):
    """Returns the model, and a function from a NumPy generator to one run's inputs by name."""
    builder = [Convolutions, Sequences, Convolutions, Sequences, Features][seed % 5](seed)
    output = builder.build()
    return builder.model(builder.inputs(np.random.default_rng(0)), output), builder.inputs

"""Writes small TFLite models, as they are or quantised as a converter would, and runs them with
LiteRT's reference kernels."""

import re

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

TYPES = {
    np.dtype(name.lower()): getattr(schema.TensorType, name)
    for name in [
        "FLOAT32",
        "FLOAT16",
        "INT8",
        "UINT8",
        "INT16",
        "UINT16",
        "INT32",
        "UINT32",
        "INT64",
        "BOOL",
    ]
}
LOOSE_OPTIONS = {name.lower()[:-7]: name for name in vars(schema.BuiltinOptions) if name[0] != "_"}
# The options of the other operators are named after them.
OPTIONS = {
    r".*_POOL_2D": "Pool2D",
    r"MEAN|SUM|REDUCE_.*": "Reducer",
    r"L2_NORMALIZATION": "L2Norm",
    r"UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
}


def options_table(operator, options):
    stem = next((v for k, v in OPTIONS.items() if re.fullmatch(k, operator)), operator)
    name = LOOSE_OPTIONS.get(stem.replace("_", "").lower())
    if name is None:
        assert not options, operator
        return 0, None
    table = getattr(schema, name + "T")()
    for key, value in options.items():
        assert hasattr(table, key), (operator, key)
        setattr(table, key, value)
    return getattr(schema.BuiltinOptions, name), table


class Graph:
    """A subgraph in the making. Tensors go by their index."""

    kernels = "BUILTIN_REF"

    def __init__(self, parent=None):
        if parent:
            self.model = parent.model
        else:
            self.model = schema.ModelT()
            self.model.version, self.model.buffers = 3, [schema.BufferT()]
            self.model.subgraphs, self.model.operatorCodes = [], []
        self.index = len(self.model.subgraphs)
        self.table = schema.SubGraphT()
        self.table.tensors, self.table.operators = [], []
        self.table.inputs, self.table.outputs = [], []
        self.model.subgraphs.append(self.table)

    def tensor(self, shape=(), dtype=np.float32, scaling=None, variable=False):
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.table.tensors)}"
        tensor.shape, tensor.type, tensor.isVariable = list(shape), TYPES[np.dtype(dtype)], variable
        if scaling:
            tensor.quantization = schema.QuantizationParametersT()
            scales, zero_points, *axis = scaling
            tensor.quantization.scale = np.ravel(scales).astype(np.float32)
            tensor.quantization.zeroPoint = np.full(np.size(scales), zero_points, np.int64)
            tensor.quantization.quantizedDimension = axis[0] if axis else 0
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1

    def input(self, *arguments, **keywords):
        self.table.inputs.append(self.tensor(*arguments, **keywords))
        return self.table.inputs[-1]

    def constant(self, array, scaling=None):
        array = np.asarray(array, np.int32 if isinstance(array, int | list) else None)
        index = self.tensor(array.shape, array.dtype, scaling)
        self.table.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), np.uint8)
        return index

    def add(self, operator, inputs, outputs=None, **options):
        """Returns the first output, which is a new float tensor by default."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, operator)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if operator == "BROADCAST_TO" else 1  # its first was withdrawn
        node = schema.OperatorT()
        node.opcodeIndex = len(self.model.operatorCodes)
        node.inputs = [-1 if index is None else index for index in inputs]
        node.outputs = [self.tensor()] if outputs is None else outputs
        node.builtinOptionsType, node.builtinOptions = options_table(operator, options)
        self.model.operatorCodes.append(code)
        self.table.operators.append(node)
        return node.outputs[0] if node.outputs else None

    def add_custom(self, name, inputs, outputs, **options):
        self.add("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = name
        self.table.operators[-1].customOptions = list(flexbuffers.Dumps(options))

    def output(self, *tensors):
        self.table.outputs += tensors
        return self

    def to_bytes(self):
        builder = flatbuffers.Builder(0)
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def run(self, inputs):
        """Also declares the shapes that the outputs turn out to have."""
        engine = interpreter.Interpreter(
            model_content=self.to_bytes(),
            experimental_op_resolver_type=interpreter.OpResolverType[self.kernels],
        )
        engine.allocate_tensors()
        for index, array in zip(self.table.inputs, inputs, strict=True):
            engine.set_tensor(index, array)
        engine.invoke()
        outputs = [np.array(engine.get_tensor(index)) for index in self.table.outputs]
        for index, array in zip(self.table.outputs, outputs, strict=True):
            self.table.tensors[index].shape = list(array.shape)
        return outputs


def scaling_for(arrays, dtype):
    """The scale and zero point that hold all of `arrays`. Those of int16 are symmetric."""
    low, high = min(0, *(x.min() for x in arrays)), max(1e-3, *(x.max() for x in arrays))
    if dtype == np.int16:
        return np.float32(max(-low, high) / 32767), 0
    scale = np.float32((high - low) / 255)
    return scale, np.iinfo(dtype).min + round(-low / scale)


def symmetric_scaling(array, axis=None, top=127):
    others = tuple(other for other in range(array.ndim) if other != axis)
    return np.abs(array).max(others, keepdims=True) / top, 0, axis or 0


def quantise(array, scaling, dtype):
    steps = np.round(array.astype(np.float64) / scaling[0]) + scaling[1]
    return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)

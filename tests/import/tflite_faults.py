"""Writes TFLite models that cannot be compiled into FOLDER, each beside a text that its message must
hold, and sound ones for a test to damage. Usage: tflite_faults.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
import tflite_cases
from ai_edge_litert import schema_py_generated as schema
from tflite_cases import reals
from tflite_writer import Graph


def single(operator, *constants, shape=(1, 4, 4, 2), **options):
    graph = Graph()
    inputs = [graph.input(shape), *map(graph.constant, constants)]
    return graph.output(graph.add(operator, inputs, **options))


def changed(graph, path, value):
    """Sets a field of the model, at a path such as "subgraphs 0 tensors 1 shape"."""
    *steps, last = path.split()
    table = graph.model
    for step in steps:
        table = table[int(step)] if step.isdigit() else getattr(table, step)
    setattr(table, last, value)
    return graph


def unsupported():
    graph = Graph()
    x = graph.input((4,))
    for operator in "UNIQUE", "CUSTOM", "RELU", "MATRIX_DIAG", "ABS":
        x = graph.add(operator, [x], [graph.tensor((4,))])
    changed(graph, "operatorCodes 1 customCode", "FlexErf")
    return changed(graph.output(x), "operatorCodes 4 builtinCode", 999)


def endless(condition):
    graph = Graph()
    test, body = Graph(graph), Graph(graph)
    x = test.input(())
    test.output(condition(test, x))
    body.output(body.input(()))
    return graph.output(
        graph.add("WHILE", [graph.input(())], condSubgraphIndex=1, bodySubgraphIndex=2)
    )


def quantised(scaling):
    graph = Graph()
    return graph.output(graph.add("DEQUANTIZE", [graph.input((2, 3), np.int8, scaling)]))


def faults():
    def added(path, value):
        return changed(single("ADD", reals(2)), path, value)

    tensor = "subgraphs 0 tensors 1 "
    yield (
        unsupported(),
        (
            "node 't1' (UNIQUE): the operator is not supported\n"
            "m.tflite: node 't2' (custom FlexErf): the operator is not supported\n"
            "m.tflite: node 't4' (MATRIX_DIAG): the operator is not supported\n"
            "m.tflite: node 't5' (built-in operator 999): the operator is not supported"
        ),
    )
    yield added("version", 2), "version 2 of TFLite's schema"
    yield added("subgraphs", []), "refers to subgraph 0, but has only 0"
    yield added("subgraphs 0 operators 0 inputs", [0, 9]), "refers to tensor 9, but has only 3"
    yield added("subgraphs 0 operators 0 opcodeIndex", 1), "refers to operator code 1"
    yield added(tensor + "buffer", 7), "refers to buffer 7"
    yield added(tensor + "buffer", 0), "'t1' is needed, but is no input, weight or result"
    yield added(tensor + "shape", [3]), "tensor 't1' does not hold as many numbers"
    yield added(tensor + "shape", [1 << 20, 1 << 20]), "passes the limit of 268435456 elements"
    yield added(tensor + "shape", [1] * 11), "limit of 10 axes"
    yield added(tensor + "name", "x" * 70000), "a name is longer"
    yield added(tensor + "type", schema.TensorType.STRING), "type string"
    yield added(tensor + "externalBuffer", 1), "lies in another file"
    yield added("buffers 1 offset", 1 << 40), "refers to bytes outside the file"
    yield (
        added("subgraphs 0 tensors 0 shapeSignature", [1, -1, 4, 2]),
        "axis 1 of input 't0' is free",
    )
    yield added("subgraphs 0 tensors 2 type", schema.TensorType.COMPLEX64), "type complex64"
    yield single("ADD", reals(2), fusedActivationFunction=5), "fused activation 5"
    yield single("CONV_2D", reals(2, 1, 1, 3), strideW=1, strideH=1), "weights do not suit"
    yield single("CONV_2D", reals(2, 1, 1, 2), strideH=1), "stride_w is 0"
    yield single("FULLY_CONNECTED", reals(2, 2), weightsFormat=1), "shuffled weights"
    yield single("SLICE", [0, 0, 3, 0], [1, 1, 2, 1]), "past the end of axis 2"
    yield single("READ_VARIABLE"), "by their VAR_HANDLE"
    yield single("WHILE"), "nest deeper than the limit of 32"
    yield quantised((-1.0, 0)), "tensor 't0' has a scale of -1"
    yield (
        changed(quantised((1.0, 0)), "subgraphs 0 tensors 0 quantization detailsType", 1),
        "quantised in a way",
    )
    yield endless(lambda graph, _: graph.constant(np.True_)), "loops expand past the limit"
    yield (
        endless(lambda graph, x: graph.add("CAST", [x], [graph.tensor((), np.bool_)])),
        "must be known",
    )
    sparse = tflite_cases.sparse_weights().graph
    levels = "subgraphs 0 tensors 0 sparsity dimMetadata "
    yield changed(sparse, levels + "1 arrayIndices values", [1, 0, 2]), "its indices do not suit it"


def main(folder):
    for number, (graph, message) in enumerate(faults()):
        (folder / f"{number}.wrong").write_bytes(graph.to_bytes())
        (folder / f"{number}.wrong.txt").write_text(message)
    for number, case in enumerate([*tflite_cases.structures(), tflite_cases.lstm("int8")]):
        (folder / f"{number}.sound").write_bytes(case.graph.to_bytes())
    stateful = tflite_cases.variables().graph
    for tensor in stateful.table.tensors:
        tensor.name = "same"
    (folder / "stateful").write_bytes(stateful.to_bytes())


if __name__ == "__main__":
    main(Path(sys.argv[1]))

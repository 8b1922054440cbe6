"""Writes an ONNX model of one node. Arithmetic and custom kernels reach the compiler as such models,
so the importer's checks and broadcasting rules apply to them too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

OPSET = 18
FLOAT, INT64 = 1, 7  # element types


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    """A protobuf message, from the number and value of each field."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            encoded += varint(number << 3 | 5) + np.array(value, "<f4").tobytes()
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(content)) + content
    return encoded


def attribute(name: str, value: Any) -> bytes:
    """An AttributeProto, whose field 20 says which of the others holds the value."""
    if isinstance(value, str):
        return message((1, name), (20, 3), (4, value))
    array = np.asarray(value)
    if array.ndim > 1:
        extents = ((1, extent) for extent in array.shape)
        tensor = message(*extents, (2, FLOAT), (9, array.astype("<f4").tobytes()))
        return message((1, name), (20, 4), (5, tensor))
    kinds = {(0, True): (1, 2), (0, False): (2, 3), (1, True): (6, 7), (1, False): (7, 8)}
    kind, field = kinds[array.ndim, array.dtype.kind == "f"]
    return message((1, name), (20, kind), *((field, number) for number in array.ravel().tolist()))


def one_node(
    operator: str, name: str, input_types: Sequence[int], attributes: Mapping[str, Any]
) -> bytes:
    """`operator` is "Add", or "domain.Type". The node and its output are both called `name`."""
    domain, _, kind = operator.rpartition(".")
    inputs = {f"{name}.{index}": element for index, element in enumerate(input_types)}
    node = message(
        *((1, given) for given in inputs),
        *[(2, name), (3, name), (4, kind), (7, domain)],
        *((5, attribute(*item)) for item in attributes.items()),
    )
    declared = (
        message((1, given), (2, message((1, message((1, element))))))
        for given, element in inputs.items()
    )
    graph = message((1, node), *((11, given) for given in declared), (12, message((1, name))))
    opsets = {domain: 1, "": OPSET}
    return message((1, 8), (7, graph), *((8, message((1, d), (2, v))) for d, v in opsets.items()))

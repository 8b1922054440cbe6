"""Writes an ONNX model of one node. Arithmetic and custom kernels reach the compiler as such models,
so the importer's checks and broadcasting rules apply to them too.

The onnx package would do it, but is far larger than this one, which needs only NumPy. A message is
written as its fields, each under the number that onnx.proto gives it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

IR_VERSION, OPSET = 8, 18
FLOAT, INT64 = 1, 7  # element types
# By NumPy's kind: an attribute's type and field for one value, and for a list of them.
ATTRIBUTE_TYPES = {"f": ((1, 2), (6, 7)), "i": ((2, 3), (7, 8)), "U": ((3, 4), (8, 9))}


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
    """An AttributeProto: name (1), type (20), and the value in that type's field."""
    array = np.asarray(value)
    if array.ndim > 1:
        extents = ((1, extent) for extent in array.shape)
        tensor = message(*extents, (2, FLOAT), (9, array.astype("<f4").tobytes()))
        return message((1, name), (20, 4), (5, tensor))
    one, many = ATTRIBUTE_TYPES.get(array.dtype.kind, ATTRIBUTE_TYPES["i"])
    kind, field = many if array.ndim else one
    return message((1, name), (20, kind), *((field, item) for item in array.ravel().tolist()))


def declaration(name: str, element_type: int) -> bytes:
    """A ValueInfoProto: name (1) and type (2), which is a tensor of any shape."""
    tensor_type = message((1, element_type))
    return message((1, name), (2, message((1, tensor_type))))


def one_node(
    operator: str, name: str, input_types: Sequence[int], attributes: Mapping[str, Any]
) -> bytes:
    """`operator` is "Add", or "domain.Type". The node and its output are both called `name`."""
    domain, _, kind = operator.rpartition(".")
    inputs = {f"{name}.{index}": element for index, element in enumerate(input_types)}
    # NodeProto: input (1), output (2), name (3), op_type (4), attribute (5), domain (7).
    node = message(
        *((1, given) for given in inputs),
        *[(2, name), (3, name), (4, kind), (7, domain)],
        *((5, attribute(*item)) for item in attributes.items()),
    )
    # GraphProto: node (1), input (11), output (12).
    declared = ((11, declaration(*item)) for item in inputs.items())
    graph = message((1, node), *declared, (12, message((1, name))))
    # ModelProto: ir_version (1), graph (7), and opset_import (8) of domain (1) and version (2).
    opsets = {domain: 1, "": OPSET}
    imports = ((8, message((1, owner), (2, version))) for owner, version in opsets.items())
    return message((1, IR_VERSION), (7, graph), *imports)

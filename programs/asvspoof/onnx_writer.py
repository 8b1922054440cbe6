"""Writes ONNX models and tensors with nothing but the standard library.

A Protocol Buffers message is its fields one after another, so each function here returns bytes that
the next one wraps. The field numbers are those of onnx.proto.
"""

import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

FLOAT, UINT8, INT8, INT32, INT64, BOOL, FLOAT16, DOUBLE = 1, 2, 3, 6, 7, 9, 10, 11
STRUCT_CODES = {
    FLOAT: "f",
    UINT8: "B",
    INT8: "b",
    INT32: "i",
    INT64: "q",
    BOOL: "?",
    FLOAT16: "e",
    DOUBLE: "d",
}
IR_VERSION = 8

Attribute = int | float | str | Sequence[int]
Shape = Sequence[int | str]  # a string names a free axis


def varint(number: int) -> bytes:
    number %= 1 << 64
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


def encode(number: int, content: float | str | bytes) -> bytes:
    """One field of a message."""
    if isinstance(content, int):
        return varint(number << 3) + varint(content)
    if isinstance(content, float):
        return varint(number << 3 | 5) + struct.pack("<f", content)
    data = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(data)) + data


def repeat(number: int, contents: Iterable[float | str | bytes]) -> bytes:
    return b"".join(encode(number, content) for content in contents)


def tensor(name: str, shape: Sequence[int], values: Sequence[float], kind: int = FLOAT) -> bytes:
    """A TensorProto, which is also all that a .pb file holds."""
    data = struct.pack(f"<{len(values)}{STRUCT_CODES[kind]}", *values)
    return repeat(1, shape) + encode(2, kind) + encode(8, name) + encode(9, data)


def declaration(name: str, shape: Shape, kind: int) -> bytes:
    axes = repeat(1, (encode(2 if isinstance(extent, str) else 1, extent) for extent in shape))
    return encode(1, name) + encode(2, encode(1, encode(1, kind) + encode(2, axes)))


def attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        return encode(1, name) + encode(2, value) + encode(20, 1)
    if isinstance(value, int):
        return encode(1, name) + encode(3, value) + encode(20, 2)
    if isinstance(value, str):
        return encode(1, name) + encode(4, value) + encode(20, 3)
    return encode(1, name) + repeat(8, value) + encode(20, 7)


@dataclass
class Model:
    """Collects a graph. Its methods return the name of the tensor that they add."""

    opset: int = 17
    graph: list[bytes] = field(default_factory=list)
    domains: set[str] = field(default_factory=set)

    def input(self, name: str, shape: Shape, kind: int = FLOAT) -> str:
        self.graph.append(encode(11, declaration(name, shape, kind)))
        return name

    def output(self, name: str, shape: Shape, kind: int = FLOAT) -> None:
        self.graph.append(encode(12, declaration(name, shape, kind)))

    def constant(
        self, shape: Sequence[int], values: Sequence[float], kind: int = FLOAT, name: str = ""
    ) -> str:
        name = name or f"constant_{len(self.graph)}"
        self.graph.append(encode(5, tensor(name, shape, values, kind)))
        return name

    def integers(self, *values: int) -> str:
        return self.constant([len(values)], values, INT64)

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Attribute) -> str:
        """The node and its one output share `name`. "domain:Type" is a custom operator."""
        domain, _, operator = operator.rpartition(":")
        self.domains.add(domain)
        name = name or f"{operator}_{len(self.graph)}"
        identity = encode(2, name) + encode(3, name) + encode(4, operator) + encode(7, domain)
        settings = repeat(5, (attribute(*pair) for pair in attributes.items()))
        self.graph.append(encode(1, repeat(1, inputs) + identity + settings))
        return name

    def to_bytes(self) -> bytes:
        opsets = (
            encode(1, domain) + encode(2, 1 if domain else self.opset)
            for domain in sorted(self.domains | {""})
        )
        graph = encode(2, "graph") + b"".join(self.graph)
        return encode(1, IR_VERSION) + encode(7, graph) + repeat(8, opsets)

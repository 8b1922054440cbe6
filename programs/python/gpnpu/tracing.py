"""Turns a pipeline's function into a graph, by calling it on stand-ins for its arrays.

A Tensor has a shape and no values. Whatever is done to it adds a stage to its Trace, which is the
library's composer. NumPy hands its own functions over to the Tensor, so one function serves both
the CPU and the device.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from ctypes import byref, c_bool
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import _native, _onnx
from ._native import Array, Error, Pointer, library

Axes = int | Sequence[int] | None

UFUNCS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "tanh": "Tanh",
    "sin": "Sin",
    "cos": "Cos",
    "floor": "Floor",
    "ceil": "Ceil",
    "rint": "Round",
}


class Trace:
    """A graph in the making."""

    def __init__(self) -> None:
        self.composer = _native.own(library.gpnpu_composer_new(), library.gpnpu_composer_free)
        self.stages: list[tuple[str, list[Tensor], list[Tensor]]] = []
        self.uses: Counter[str] = Counter()

    def input(self, name: str, shape: Sequence[int]) -> Tensor:
        arguments = self.composer, name.encode(), byref(_native.as_shape(shape))
        return Tensor(self, _native.call(library.gpnpu_composer_input, *arguments))

    def tensor(self, operand: Any) -> Tensor:
        """The operand itself, or else a constant."""
        if isinstance(operand, Tensor):
            if operand.trace is not self:
                raise Error(f"{operand!r} is left over from another call of a pipeline")
            return operand
        tensors = _native.as_tensors([_native.as_exact(operand)])
        return Tensor(self, _native.call(library.gpnpu_composer_constant, self.composer, tensors))

    def apply(self, label: str, stage: _native.Stage, operands: Sequence[Any]) -> list[Tensor]:
        given = [self.tensor(operand) for operand in operands]
        numbers = _native.as_integers([tensor.number for tensor in given])
        first = _native.call_watched(
            library.gpnpu_composer_apply, self.composer, byref(stage), numbers, len(given)
        )
        results: list[Tensor] = []
        while library.gpnpu_composer_value(self.composer, first + len(results)):
            results.append(Tensor(self, first + len(results)))
        self.stages.append((label, given, results))
        return results

    def node(
        self,
        operator: str,
        operands: Sequence[Any],
        attributes: Mapping[str, Any],
        kernel_files: Sequence[str] = (),
    ) -> Tensor:
        """One ONNX node. Constants of integers, such as axes, stay integers."""
        name = operator.rpartition(".")[2].lower()
        self.uses[name] += 1
        name += f"_{self.uses[name]}" if self.uses[name] > 1 else ""
        is_integer = (
            not isinstance(x, Tensor) and np.asarray(x).dtype.kind == "i" for x in operands
        )
        types = [_onnx.INT64 if integer else _onnx.FLOAT for integer in is_integer]
        model = _onnx.one_node(operator, name, types, attributes)
        files = _native.as_strings(kernel_files)
        stage = _native.Stage(operator.encode(), model, len(model), kernel_files=files)
        return self.apply(operator, stage, operands)[0]

    def model(self, name: str, outputs: Mapping[str, Tensor]) -> Pointer:
        numbers = _native.as_integers([tensor.number for tensor in outputs.values()])
        arguments = self.composer, os.fsencode(name), _native.as_strings(outputs), numbers
        model = _native.call(library.gpnpu_composer_model, *arguments)
        return _native.own(model, library.gpnpu_model_free)

    def evaluate(self, inputs: Sequence[Array], outputs: Sequence[Tensor]) -> list[Array]:
        """Runs the library's float reference. The inputs have the shapes that were traced."""
        model = self.model("stage", {str(index): tensor for index, tensor in enumerate(outputs)})
        results = [np.empty(tensor.shape, np.float32) for tensor in outputs]
        tensors, targets = _native.as_tensors(inputs), _native.as_pointers(results)
        whole = (c_bool * len(results))()
        shapes = (_native.Shape * len(results))()
        _native.call(library.bridge_run_float, model, tensors, targets, whole, shapes)
        return [
            np.resize(x.view(np.int32) if is_whole else x, shape.extents[: shape.rank])
            for x, is_whole, shape in zip(results, whole, shapes, strict=True)
        ]


def trace_of(operands: Sequence[Any]) -> Trace | None:
    return next((operand.trace for operand in operands if isinstance(operand, Tensor)), None)


def real(operand: Any) -> Tensor | Array:
    return operand if isinstance(operand, Tensor) else _native.as_array(operand)


class Tensor(NDArrayOperatorsMixin):
    """What a pipeline's function gets in place of an array while it is compiled."""

    def __init__(self, trace: Trace, number: int) -> None:
        self.trace, self.number = trace, number
        described: _native.NamedShape = library.gpnpu_composer_value(trace.composer, number)[0]
        self.name, self.shape = described.unpack()
        self.ndim = len(self.shape)

    def __repr__(self) -> str:
        return f"{self.name} {list(self.shape)}"

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Error(
            f"{self!r} has no values until the program runs, so Python cannot branch on it or "
            "convert it; use gpnpu.op or a kernel for what NumPy's supported functions lack"
        )

    __array__ = __bool__ = __float__ = _refuse

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc.__name__ not in UFUNCS or method != "__call__" or options:
            raise Error(
                f"this use of numpy.{ufunc.__name__} cannot be compiled; a pipeline takes "
                f"{', '.join(UFUNCS)}, never in place, and gpnpu.op gives any ONNX operator"
            )
        return self.trace.node(UFUNCS[ufunc.__name__], [real(x) for x in operands], {})

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        name = {"amax": "max", "amin": "min"}.get(function.__name__, function.__name__)
        if name == "concatenate":
            return self._concatenate(*arguments, **options)
        if name in {"reshape", "transpose", "sum", "mean", "max", "min", "clip"}:
            return getattr(self, name)(*arguments[1:], **options)
        raise Error(f"numpy.{name} cannot be compiled; gpnpu.op gives any ONNX operator")

    def _concatenate(self, parts: Sequence[Any], axis: int = 0) -> Tensor:
        return self.trace.node("Concat", [real(part) for part in parts], {"axis": axis})

    def _reduce(self, operator: str, axis: Axes, keepdims: bool) -> Tensor:
        axes = np.arange(self.ndim) if axis is None else np.ravel(axis)
        return self.trace.node(operator, [self, axes], {"keepdims": keepdims})

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceMean", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("ReduceMin", axis, keepdims)

    def clip(self, low: float | None, high: float | None) -> Tensor:
        if low is None:
            return self if high is None else self.trace.node("Min", [self, real(high)], {})
        if high is None:
            return self.trace.node("Max", [self, real(low)], {})
        return self.trace.node("Clip", [self, real(low), real(high)], {})

    def reshape(self, *shape: Any) -> Tensor:
        extents = np.ravel(shape)
        if extents.size == 0:
            return self.trace.node("Squeeze", [self], {})
        return self.trace.node("Reshape", [self, extents], {})

    def transpose(self, *axes: Any) -> Tensor:
        order = {"perm": np.ravel(axes) % self.ndim} if axes else {}
        return self.trace.node("Transpose", [self], order)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def __getitem__(self, key: Any) -> Tensor:
        """Integers, slices, None and an ellipsis."""
        parts = key if isinstance(key, tuple) else (key,)
        if not all(x is None or x is ... or isinstance(x, int | np.integer | slice) for x in parts):
            raise Error("only integers, slices, None and ... can index; see gpnpu.op('Gather')")
        shape = np.broadcast_to(0, self.shape)[key].shape  # NumPy judges the key
        indices = [part for part in parts if part is not None]
        if ... in indices:
            at = indices.index(...)
            indices[at : at + 1] = [slice(None)] * (self.ndim - len(indices) + 1)
        taken = [
            range(extent)[index if isinstance(index, slice) else slice(index, index + 1 or None)]
            for index, extent in zip(indices, self.shape, strict=False)
        ]
        if not taken:
            return self.reshape(shape)
        starts, steps = [axis.start for axis in taken], [axis.step for axis in taken]
        # To ONNX, -1 is the last element rather than the one before the first.
        stops = [axis.stop if axis.stop >= 0 else -(1 << 30) for axis in taken]
        sliced = self.trace.node("Slice", [self, starts, stops, range(len(taken)), steps], {})
        return sliced if sliced.shape == shape else sliced.reshape(shape)

"""What a pipeline is made of. Each of these computes when it is given arrays, and adds itself to the
graph when it is given a Tensor."""

import functools
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._native import Array, Error, PathLike
from .tracing import Trace, real, trace_of

Names = str | Sequence[str] | None


def as_names(names: Names) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def is_setting(operand: Any) -> bool:
    """Integers may decide shapes or branches, so the compiler has to know them."""
    return np.asarray(operand).dtype.kind in "ib"


def compute(stage: Callable[[Trace, list[Any]], Any], operands: Sequence[Any]) -> Any:
    """Adds the stage to the graph of its operands or, where they are all arrays, runs it."""
    if trace := trace_of(operands):
        results = stage(trace, list(operands))
    else:
        trace = Trace()
        given = [
            x if is_setting(x) else trace.input(f"operand {index}", np.shape(x))
            for index, x in enumerate(operands)
        ]
        inputs = [_native.as_exact(x) for x in operands if not is_setting(x)]
        results = trace.evaluate(inputs, stage(trace, given))
    return results[0] if len(results) == 1 else tuple(results)


def op(operator: str, *operands: Any, **attributes: Any) -> Any:
    """Any ONNX operator with one output, as of opset 18: op("Softmax", x, axis=-1)."""
    return compute(lambda trace, given: [trace.node(operator, given, attributes)], operands)


class Model:
    """An ONNX or TFLite file, or the slice of it between the tensors named `start` and `end`.

    Call it with one array for each input; several outputs come as a tuple. `kernels` are those that
    its custom nodes need.
    """

    def __init__(
        self,
        path: PathLike,
        start: Names = None,
        end: Names = None,
        kernels: Sequence["Kernel"] = (),
    ) -> None:
        self.path, self.kernels = Path(path).absolute(), kernels
        self.start, self.end = as_names(start), as_names(end)

    def slice(self, start: Names = None, end: Names = None) -> "Model":
        """An end that is left out stays where it is."""
        start = self.start if start is None else start
        return Model(self.path, start, self.end if end is None else end, self.kernels)

    def constant(self, name: str) -> Array:
        """The values of a weight, or of any other tensor that no input affects."""
        values: Array = self.slice([], name)()
        return values

    def __call__(self, *operands: Any) -> Any:
        stage = _native.Stage(
            os.fsencode(self.path),
            start=None if self.start is None else _native.as_strings(self.start),
            end=None if self.end is None else _native.as_strings(self.end),
            kernel_files=_native.as_strings(kernel.library for kernel in self.kernels),
        )
        return compute(lambda trace, given: trace.apply(self.path.name, stage, given), operands)


class Kernel:
    """A custom operator: C for the device, and a NumPy reference for the CPU. See `kernel`."""

    def __init__(self, source: PathLike, operator: str, reference: Callable[..., Any]) -> None:
        if "." not in operator:
            raise Error(f"a kernel's operator is 'domain.Name', not {operator!r}")
        self.source, self.operator, self.reference = Path(source).absolute(), operator, reference
        functools.update_wrapper(self, reference)

    @functools.cached_property
    def library(self) -> str:
        """The shared object, built on first use. Defining the kernel again builds it again."""
        if self.source.suffix != ".c":
            return str(self.source)
        built = str(_native.scratch_folder(self) / f"{self.source.stem}.so")
        glib = _native.run_tool("pkg-config", "--cflags", "--libs", "glib-2.0").stdout
        flags = ["-O2", "-shared", "-fPIC", f"-I{_native.FOLDER / 'include'}", "-o", built]
        _native.run_tool("cc", *flags, self.source, *shlex.split(glib), "-lm")
        return built

    def __call__(self, *operands: Any, **attributes: Any) -> Any:
        given = [real(operand) for operand in operands]
        if trace := trace_of(given):
            return trace.node(self.operator, given, attributes, [self.library])
        return _native.as_array(self.reference(*given, **attributes))


def kernel(source: PathLike, operator: str) -> Callable[[Callable[..., Any]], Kernel]:
    """Makes the decorated NumPy function the CPU's side of a device kernel.

    `source` is the kernel's C file or shared object, and `operator` its "domain.Name". The keyword
    arguments of a call become the node's attributes.
    """
    return functools.partial(Kernel, source, operator)

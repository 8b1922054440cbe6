"""One function that runs on the CPU when it is called, and compiles into one device program."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import byref, c_double, c_void_p
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native, media
from ._native import Array, Error, PathLike, library
from .profiles import Table
from .programs import Program, Sample, as_runs
from .tracing import Tensor, Trace


class Pipeline:
    """See `pipeline`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.name = function, getattr(function, "__name__", "pipeline")

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        return self.function(*inputs, **named)

    def _input_names(self, count: int) -> list[str]:
        bound = inspect.signature(self.function).bind(*range(count)).arguments
        names = {index: name for name, index in bound.items() if isinstance(index, int)}
        return [names.get(index, f"input_{index}") for index in range(count)]

    def _trace(self, shapes: Sequence[Sequence[int]]) -> tuple[Trace, dict[str, Tensor]]:
        trace = Trace()
        returned = self.function(*map(trace.input, self._input_names(len(shapes)), shapes))
        if isinstance(returned, tuple | list):
            returned = {f"output_{index}": value for index, value in enumerate(returned)}
        elif not isinstance(returned, Mapping):
            returned = {"output": returned}
        if not returned or any(value is None for value in returned.values()):
            raise Error(f"{self.name} must return an array, or a tuple or a dict of them")
        return trace, {name: trace.tensor(value) for name, value in returned.items()}

    def graph(self, *inputs: ArrayLike) -> Table:
        """The stages for inputs of these shapes, with what each takes and makes."""
        trace, _ = self._trace([np.shape(values) for values in inputs])
        rows = [
            (label, ", ".join(map(repr, taken)), ", ".join(map(repr, made)))
            for label, taken, made in trace.stages
        ]
        return Table(["stage", "takes", "makes"], rows)

    def _check_calibration(self, runs: Sequence[Sequence[Array]]) -> None:
        wanted = [array.shape for array in runs[0]]
        for index, run in enumerate(runs):
            if (shapes := [array.shape for array in run]) != wanted:
                raise Error(f"calibration input {index} has the shapes {shapes}, not {wanted}")
            if not all((array < np.inf).all() for array in run):  # a mask may hold -inf
                raise Error(f"calibration input {index} holds NaN or infinity")

    def compile(
        self,
        machine: PathLike,
        calibration: Iterable[Sample],
        *,
        settings: Mapping[str, object] | None = None,
        precision: str = "auto",
        cores: str = "latency",
        optimise: bool = True,
        pins: Mapping[str, str] | None = None,
        target_snr: float | None = None,
        save_quantised: PathLike | None = None,
        stream: bool = False,
        feeds: Mapping[str, str] | None = None,
        hop: int = 0,
        sample_rate: int = 16000,
        fit: str = "repeat",
        colour: str = "rgb",
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
    ) -> Program:
        """Compiles for a preset or a machine file, at the shapes of the calibration inputs.

        Each of those is an array or, for several inputs, a tuple of arrays. The other arguments
        are the command's --set, --precision, --cores, -O0 and --pin, and its options of the same
        names. `feeds` maps outputs to inputs, and makes a stream. The last six are kept in the
        program, for when it is given files.
        """
        if target_snr is not None and not (target_snr > 0 and precision == "auto"):
            raise Error("target_snr is above 0, and goes with precision='auto'")
        runs = as_runs(calibration)
        if not runs:
            raise Error("compiling needs at least one calibration input")
        self._check_calibration(runs)
        trace, outputs = self._trace([array.shape for array in runs[0]])
        estimates = np.full(len(outputs), np.nan)
        model = trace.model(self.name, outputs)
        for output, state in (feeds or {}).items():
            _native.call(library.gpnpu_model_add_feed, model, f"{output}={state}".encode())
        reading = media.describe(sample_rate, fit, colour, mean, std)
        if not 0 <= hop < 1 << 31:
            raise Error(f"hop is a number of samples, not {hop}")
        reading.hop_samples = hop
        program = _native.call_watched(
            library.bridge_compile,
            model,
            _native.as_tensors([array for run in runs for array in run]),
            len(runs),
            os.fsencode(machine),
            _native.as_strings(f"{key}={value}" for key, value in (settings or {}).items()),
            precision.encode(),
            cores.encode(),
            bool(optimise),
            _native.as_strings(f"{name}={kind}" for name, kind in (pins or {}).items()),
            bool(stream),
            c_double(target_snr or 0),
            byref(reading),
            None if save_quantised is None else os.fsencode(save_quantised),
            c_void_p(estimates.ctypes.data),
        )
        return Program(
            program,
            {
                name: x
                for name, x in zip(outputs, estimates.tolist(), strict=True)
                if not np.isnan(x)
            },
        )

    def validate(
        self, program: Program, samples: Iterable[Sample], min_snr: float | None = None
    ) -> Table:
        """The error of each of the program's outputs, and of each of their parts, against float.

        It is an error for any to fall short of `min_snr`, in dB.
        """
        runs = as_runs(samples)
        if not runs:
            raise Error("validating needs at least one input")
        trace, outputs = self._trace(list(program.inputs.values()))
        return program._validate(trace.model(self.name, outputs), runs, min_snr)


def pipeline(function: Callable[..., Any]) -> Pipeline:
    """Decorates a function of arrays that is made of Models, Kernels, `op` and NumPy arithmetic.

    Its parameters name the program's inputs. It returns an array, a tuple, or a dict that names
    the outputs. A Model may stand for the function.
    """
    return Pipeline(function)

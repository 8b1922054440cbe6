"""Device programs, and what running them gives."""

import os
from collections.abc import Iterable, Sequence
from ctypes import byref, c_void_p
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._native import Array, Error, PathLike, Pointer, library
from .profiles import Profile

Sample = ArrayLike | tuple[ArrayLike, ...]


def as_runs(samples: Iterable[Sample]) -> list[list[Array]]:
    return [
        [_native.as_array(values) for values in (sample if isinstance(sample, tuple) else [sample])]
        for sample in samples
    ]


@dataclass(frozen=True)
class Result:
    """After `run_many`, the outputs and the cycles have a first axis that counts the runs."""

    outputs: dict[str, Array]
    cycles: NDArray[np.int64]
    profile: Profile

    def __getitem__(self, name: str) -> Array:
        return self.outputs[name]


class Program:
    """A device program, from `Pipeline.compile` or `load`. Its ports map names to shapes."""

    def __init__(self, pointer: Pointer) -> None:
        self._pointer = _native.own(pointer, library.gpnpu_program_free)
        self.inputs, self.outputs = self._ports(False), self._ports(True)

    def _ports(self, outputs: bool) -> dict[str, tuple[int, ...]]:
        port, ports = _native.NamedShape(), list[tuple[str, tuple[int, ...]]]()
        while library.bridge_port(self._pointer, outputs, len(ports), byref(port)):
            ports.append(port.unpack())
        if len(dict(ports)) < len(ports):
            raise Error("two of the program's ports have the same name")
        return dict(ports)

    def __repr__(self) -> str:
        return f"<gpnpu.Program {self.inputs} -> {self.outputs}>"

    def save(self, path: PathLike) -> None:
        """Writes the program file, which the command runs too."""
        _native.call(library.gpnpu_program_save, self._pointer, os.fsencode(path))

    def run(self, *inputs: ArrayLike, db: PathLike | None = None, detail: bool = False) -> Result:
        """Runs once, on an array for each input."""
        many = self.run_many([inputs], db=db, detail=detail)
        outputs = {name: values[0] for name, values in many.outputs.items()}
        return Result(outputs, many.cycles[0], many.profile)

    def run_many(
        self,
        samples: Iterable[Sample],
        *,
        names: Sequence[str] | None = None,
        threads: int = 0,
        db: PathLike | None = None,
        detail: bool = False,
    ) -> Result:
        """Runs on each array or, for several inputs, each tuple of arrays, on all processors.

        The runs are recorded under `names`, in the database `db` or else a temporary one. `detail`
        adds every instruction and DMA transfer.
        """
        runs = as_runs(samples)
        names = [f"input {index}" for index in range(len(runs))] if names is None else names
        if len(names) != len(runs):
            raise Error(f"there are {len(names)} names for {len(runs)} runs")
        for name, run in zip(names, runs, strict=True):
            if len(run) != len(self.inputs):
                raise Error(f"{name}: {len(run)} arrays for the inputs {list(self.inputs)}")
        outputs = {
            name: np.empty((len(runs), *shape), np.float32) for name, shape in self.outputs.items()
        }
        result = Result(outputs, np.empty(len(runs), np.int64), Profile(db))
        _native.call_watched(
            library.bridge_run,
            self._pointer,
            _native.as_strings(names),
            _native.as_tensors([array for run in runs for array in run]),
            threads,
            bool(detail),
            os.fsencode(result.profile.path),
            _native.as_pointers(list(outputs.values())),
            c_void_p(result.cycles.ctypes.data),
        )
        return result


def load(path: PathLike) -> Program:
    """Reads a program file."""
    return Program(_native.call(library.gpnpu_program_load, os.fsencode(path)))

"""A streaming program, a step at a time."""

from collections.abc import Mapping
from ctypes import c_void_p
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._native import Array, Error, PathLike, library

if TYPE_CHECKING:
    from .programs import Program


@dataclass(frozen=True)
class Step:
    """The outputs that are no states. Those of a step that is `saturated` cannot be trusted."""

    outputs: dict[str, Array]
    cycles: int
    warm: bool
    saturated: bool

    def __getitem__(self, name: str) -> Array:
        if name not in self.outputs:
            raise Error(f"a step gives {list(self.outputs)}, not '{name}'; see also Stream.state")
        return self.outputs[name]


class Stream:
    """A simulated device that keeps its memories between steps. It belongs to one thread."""

    def __init__(
        self, program: "Program", states: Mapping[str, ArrayLike], db: PathLike | None, detail: bool
    ) -> None:
        if not program.is_stream:
            raise Error("the program was not compiled as a stream")
        self.program, self._db, self._detail = program, db, detail
        self._states = list(program.feeds.values())
        for name in states:
            self._find_state(name)
        self._first = {name: _native.as_exact(values).copy() for name, values in states.items()}
        simulator = _native.call(library.gpnpu_simulator_new, program._pointer, None)
        self._simulator = _native.own(simulator, library.gpnpu_simulator_free)
        self._steps = 0

    def _find_state(self, name: str) -> int:
        if name not in self._states:
            raise Error(f"'{name}' is not one of the states, {self._states}")
        return self._states.index(name)

    def _check_unbroken(self) -> None:
        if library.gpnpu_simulator_steps(self._simulator) != self._steps:
            raise Error("a step that did not finish has lost the states; start another stream")

    def step(self, *inputs: ArrayLike, **named: ArrayLike) -> Step:
        """Takes an array for each input that is no state, in order or by name."""
        self._check_unbroken()
        names = [name for name in self.program.inputs if name not in self._states]
        if len(inputs) > len(names) or not set(named) <= set(names[len(inputs) :]):
            raise Error(f"a step takes {names}, each once")
        given = dict(zip(names, inputs, strict=False)) | named
        arrays = {name: _native.as_exact(values) for name, values in given.items()}
        arrays |= {} if self._steps else self._first
        try:
            outputs, cycles, saturated = self.program._run(
                [[arrays.get(name) for name in self.program.inputs]],
                [f"step {self._steps}"],
                self._db,
                self._detail,
                simulator=self._simulator,
            )
        finally:  # a step may finish and then raise, as where warnings are errors
            self._steps = max(self._steps, library.gpnpu_simulator_steps(self._simulator))
        shown = {name: rows[0] for name, rows in outputs.items() if name not in self.program.feeds}
        return Step(shown, int(cycles[0]), self._steps > 1, bool(saturated[0]))

    def state(self, name: str) -> Array:
        """What the last step left for an input. Like a debugger's read, it takes no cycles."""
        self._check_unbroken()
        feed = self._find_state(name)
        port = self.program._ports(False)[list(self.program.inputs).index(name)]
        values = np.empty(self.program.inputs[name], np.int32 if port.is_whole else np.float32)
        _native.call(library.bridge_read_state, self._simulator, feed, c_void_p(values.ctypes.data))
        return values

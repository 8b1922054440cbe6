"""Device programs, and what running them gives."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from ctypes import byref, c_double, c_void_p
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, media
from ._native import Array, Error, PathLike, Pointer, library
from .profiles import Profile, Table
from .streams import Stream

Sample = ArrayLike | tuple[ArrayLike, ...]


def as_runs(samples: Iterable[Sample]) -> list[list[Array]]:
    return [
        [_native.as_exact(values) for values in (sample if isinstance(sample, tuple) else [sample])]
        for sample in samples
    ]


@dataclass(frozen=True)
class Result:
    """After `run_many` or `run_files`, each array has a first axis that counts the runs.

    The outputs of a run that is `saturated` cannot be trusted. `run_files` also gives each run's
    file, and the time at which its window starts. An output whose length depends on the data is
    then an array of arrays, each of its run's length. A run is `warm` where it is a later step of a
    stream.
    """

    outputs: dict[str, Array]
    cycles: NDArray[np.int64]
    profile: Profile
    saturated: NDArray[np.bool_]
    files: list[str] = field(default_factory=list)
    start_seconds: list[float] = field(default_factory=list)
    warm: list[bool] = field(default_factory=list)

    def __getitem__(self, name: str) -> Array:
        if not self.outputs:
            raise Error("there are no outputs: a program without calibration gives cycles alone")
        return self.outputs[name]


class Program:
    """A device program, from `Pipeline.compile` or `load`. Its ports map names to shapes.

    After compiling, `estimates` has the SNR in dB that the quantiser expects of each output.
    `feeds` maps each output that a stream keeps as a state to its input.
    """

    def __init__(self, pointer: Pointer, estimates: dict[str, float] | None = None) -> None:
        self.estimates = estimates or {}
        self._pointer = _native.own(pointer, library.gpnpu_program_free)
        self.inputs = dict(port.unpack() for port in self._ports(False))
        self.outputs = dict(port.unpack() for port in self._ports(True))
        self.clock_hz: float = library.bridge_clock_hz(self._pointer)
        self.is_stream: bool = library.bridge_is_stream(self._pointer)
        self.feeds: dict[str, str] = {}
        ports = _native.as_integers([0, 0])
        while library.bridge_feed(self._pointer, len(self.feeds), ports):
            self.feeds[list(self.outputs)[ports[0]]] = list(self.inputs)[ports[1]]

    def _ports(self, outputs: bool) -> list[_native.NamedShape]:
        ports = [_native.NamedShape()]
        while library.bridge_port(self._pointer, outputs, len(ports) - 1, byref(ports[-1])):
            ports.append(_native.NamedShape())
        if len({port.name for port in ports}) < len(ports):
            raise Error("two of the program's ports have the same name")
        return ports[:-1]

    def _new_outputs(self, count: int) -> dict[str, Array]:
        ports = self._ports(True) if library.bridge_is_calibrated(self._pointer) else []
        outputs = {}
        for port in ports:
            name, shape = port.unpack()
            outputs[name] = np.empty((count, *shape), np.int32 if port.is_whole else np.float32)
        return outputs

    def _trim(self, outputs: dict[str, Array], sizes: NDArray[np.int64]) -> dict[str, Array]:
        """Cuts outputs to their true lengths. Each run has filled `sizes` elements of its row."""
        for index, (name, rows) in enumerate(outputs.items()):
            if (axis := library.bridge_length_axis(self._pointer, index)) < 0:
                continue
            shape = list(self.outputs[name])
            shape[axis] = -1
            outputs[name] = np.empty(len(rows), object)
            for run, row in enumerate(rows):
                outputs[name][run] = row.flat[: sizes[run, index]].reshape(shape)
        return outputs

    def _run(
        self,
        runs: Sequence[Sequence[Array | None]],
        names: Sequence[str],
        db: PathLike | None,
        detail: bool,
        threads: int = 0,
        simulator: Pointer | None = None,
    ) -> tuple[dict[str, Array], NDArray[np.int64], NDArray[np.bool_]]:
        """Returns the outputs, the cycles and whether each run saturated."""
        outputs = self._new_outputs(len(runs))
        cycles, saturated = np.empty(len(runs), np.int64), np.empty(len(runs), bool)
        sizes = np.zeros((len(runs), len(self.outputs)), np.int64)
        _native.call_watched(
            library.bridge_run,
            self._pointer,
            simulator,
            _native.as_strings(names),
            _native.as_tensors([array for run in runs for array in run]),
            threads,
            bool(detail),
            None if db is None else os.fsencode(db),
            _native.as_pointers(list(outputs.values())),
            c_void_p(cycles.ctypes.data),
            c_void_p(saturated.ctypes.data),
            c_void_p(sizes.ctypes.data),
        )
        return self._trim(outputs, sizes), cycles, saturated

    def _check_runs(
        self, runs: Sequence[Sequence[Array]], names: Sequence[str] | None
    ) -> Sequence[str]:
        """Returns their names."""
        names = [f"input {index}" for index in range(len(runs))] if names is None else names
        if len(names) != len(runs):
            raise Error(f"there are {len(names)} names for {len(runs)} runs")
        for name, run in zip(names, runs, strict=True):
            if len(run) != len(self.inputs):
                raise Error(f"{name}: {len(run)} arrays for the inputs {list(self.inputs)}")
        return names

    def __repr__(self) -> str:
        return f"<gpnpu.Program {self.inputs} -> {self.outputs}>"

    def save(self, path: PathLike) -> None:
        """Writes the program file, which the command runs too."""
        _native.call(library.gpnpu_program_save, self._pointer, os.fsencode(path))

    def run(self, *inputs: ArrayLike, db: PathLike | None = None, detail: bool = False) -> Result:
        """Runs once, on an array for each input."""
        many = self.run_many([inputs], db=db, detail=detail)
        outputs = {name: values[0] for name, values in many.outputs.items()}
        return Result(outputs, many.cycles[0], many.profile, many.saturated[0])

    def stream(
        self,
        states: Mapping[str, ArrayLike] | None = None,
        *,
        db: PathLike | None = None,
        detail: bool = False,
    ) -> Stream:
        """Starts a stream from `states`, by input, or else from zeros. `db` records its steps."""
        return Stream(self, states or {}, db, detail)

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
        adds every instruction and DMA transfer. The runs of a stream are its steps, in order.
        """
        runs = as_runs(samples)
        names = self._check_runs(runs, names)
        profile = Profile(db)
        outputs, cycles, saturated = self._run(runs, names, profile.path, detail, threads)
        warm = [self.is_stream and index > 0 for index in range(len(runs))]
        return Result(outputs, cycles, profile, saturated, warm=warm)

    def run_files(
        self, paths: media.Paths, *, windows: str = "all", db: PathLike | None = None
    ) -> Result:
        """Runs on files, or folders of them, as the command does.

        A long clip gives a run for each of its windows, or with "first" for that one alone.
        """
        profile = Profile(db)
        with tempfile.TemporaryDirectory(prefix="gpnpu-program-") as folder:
            self.save(program := f"{folder}/program.elf")
            words = "run", "--json", f"--windows={windows}", f"--db={profile.path}", "--", program
            ran = _native.run_tool(
                _native.FOLDER / "gpnpu", *words, *media.as_paths(paths), check=False
            )
        runs = [
            (line["input"], window)
            for line in map(json.loads, ran.stdout.splitlines())
            for window in line.get("windows", [line])
        ]
        said = ran.stderr.splitlines()
        faults = [
            x for x in said if not x.startswith("gpnpu: warning: ") and "' saturated in " not in x
        ]
        if ran.returncode != 0 and (faults or ran.returncode != 1):
            raise Error("\n".join(faults) or f"the command ended with status {ran.returncode}")
        media.pass_on(said)
        outputs = self._new_outputs(len(runs))
        sizes = np.zeros((len(runs), len(self.outputs)), np.int64)
        for row, (_, run) in enumerate(runs):
            for name, values in run["outputs"].items():
                outputs[name][row, ...].flat[: len(values)] = values
                sizes[row, list(outputs).index(name)] = len(values)
        shown = runs[0][1]["outputs"] if runs else outputs  # a decoder's caches are not
        return Result(
            {name: rows for name, rows in self._trim(outputs, sizes).items() if name in shown},
            np.array([run["cycles"] for _, run in runs], np.int64),
            profile,
            np.array([run.get("saturated", False) for _, run in runs], bool),
            files=[file for file, _ in runs],
            start_seconds=[run.get("start_seconds", 0.0) for _, run in runs],
            warm=[run.get("warm", False) for _, run in runs],
        )

    def evaluate(self, folder: PathLike, **options: PathLike | float | None) -> dict[str, Any]:
        """Returns what `gpnpu eval --json` prints for `folder`, such as "top1" or "eer".

        The keywords are that command's options: `labels`, `column`, `protocol`, `model`, `db`,
        `asv_scores` and so on. An input that fails raises an Error.
        """
        words = [
            f"--{name.replace('_', '-')}={value}"
            for name, value in options.items()
            if value is not None
        ]
        with tempfile.TemporaryDirectory(prefix="gpnpu-program-") as scratch:
            self.save(program := f"{scratch}/program.elf")
            ran = _native.run_tool(
                _native.FOLDER / "gpnpu", "eval", "--json", *words, "--", program, folder
            )
        media.pass_on(ran.stderr.splitlines())
        figures: dict[str, Any] = json.loads(ran.stdout)
        if figures["saturated"]:
            first = figures["saturations"][0]
            warnings.warn(
                f"inputs that saturated are counted: {figures['saturated']}, "
                f"such as {first['name']} in '{first['tensor']}'",
                stacklevel=2,
            )
        return figures

    def _validate(
        self, model: Pointer, runs: Sequence[Sequence[Array]], min_snr: float | None
    ) -> Table:
        names = _native.as_strings(self._check_runs(runs, None))
        tensors = _native.as_tensors([array for run in runs for array in run])
        validation = _native.call_watched(
            library.bridge_validate, self._pointer, model, names, tensors
        )
        _native.own(validation, library.gpnpu_validation_free)
        if min_snr is not None:
            _native.call(
                library.gpnpu_validation_check, validation, self._pointer, c_double(min_snr)
            )
        figures, rows = (c_double * 6)(), list[tuple[Any, ...]]()
        while library.bridge_validation_row(validation, self._pointer, len(rows), figures):
            output, axis, start, end, worst_error, snr_db = figures
            part = "" if np.isnan(axis) else f"[{':, ' * int(axis)}{start:.0f}:{end:.0f}]"
            rows.append((list(self.outputs)[int(output)], part, worst_error, snr_db))
        return Table(["output", "part", "worst_error", "snr_db"], rows)


def load(path: PathLike) -> Program:
    """Reads a program file."""
    return Program(_native.call(library.gpnpu_program_load, os.fsencode(path)))

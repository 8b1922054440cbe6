"""The C library, through ctypes, which releases the GIL for every call."""

import ctypes
import os
import shutil
import subprocess
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]  # of float32 or, for integers and booleans, of int32
PathLike = str | os.PathLike[str]

FOLDER = Path(__file__).parent / "native"
MAX_RANK = 10


class Error(Exception):
    """A failure in the library, with its message."""


class GError(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", c_int), ("message", c_char_p))


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_int), ("extents", c_int64 * MAX_RANK))


class NamedShape(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("shape", Shape), ("is_whole", c_int))

    def unpack(self) -> tuple[str, tuple[int, ...]]:
        return decode(self.name), tuple(self.shape.extents[: self.shape.rank])


class HostTensor(ctypes.Structure):
    _fields_ = (("shape", Shape), ("data", c_void_p), ("integers", c_void_p))


class Media(ctypes.Structure):
    _fields_ = (
        ("sample_rate_hz", c_int),
        ("fit", c_int),
        ("colour", c_int),
        ("hop_samples", c_int),
        ("mean", c_double * 3),
        ("std", c_double * 3),
    )


class Stage(ctypes.Structure):
    _fields_ = (
        ("path", c_char_p),
        ("bytes", c_char_p),
        ("length", c_size_t),
        ("start", POINTER(c_char_p)),
        ("end", POINTER(c_char_p)),
        ("kernel_files", POINTER(c_char_p)),
    )


class Pointer(c_void_p):
    """ctypes would turn a plain c_void_p into an int, and pass that on as 32 bits."""


# Kernels find the library's functions among the global symbols.
ctypes.CDLL(str(FOLDER / "libgpnpu.so.1"), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(FOLDER / "bridge.so"))

# The results that are not ints.
RESULTS: dict[Any, str] = {
    Pointer: "gpnpu_composer_new gpnpu_composer_model gpnpu_program_load gpnpu_profile_open "
    "gpnpu_profile_report bridge_watch_new bridge_compile bridge_validate "
    "gpnpu_simulator_new",
    c_double: "bridge_clock_hz",
    c_int64: "gpnpu_simulator_steps",
    c_bool: "bridge_feed bridge_is_stream bridge_port bridge_is_calibrated bridge_validation_row",
    c_char_p: "bridge_watch_warning",
    POINTER(NamedShape): "gpnpu_composer_value",
}
for result_type, function_names in RESULTS.items():
    for function_name in function_names.split():
        getattr(library, function_name).restype = result_type


def decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def own(pointer: Pointer, free: Any) -> Pointer:
    """Frees what `pointer` points to once Python lets go of it."""
    weakref.finalize(pointer, free, c_void_p(pointer.value))
    return pointer


def scratch_folder(owner: object) -> Path:
    """A new folder that lasts as long as `owner`."""
    folder = tempfile.mkdtemp(prefix="gpnpu-")
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def call(function: Any, *arguments: object) -> Any:
    """Calls a function whose last parameter is a GError, and raises that."""
    error = POINTER(GError)()
    result = function(*arguments, ctypes.byref(error))
    if error:
        message = decode(error.contents.message)
        library.g_error_free(error)
        raise Error(message)
    return result


def call_watched(function: Any, *arguments: object) -> Any:
    """The same for long work, which takes an observer too.

    It runs on another thread, so that this one can take a KeyboardInterrupt and cancel it.
    """
    watch = own(library.bridge_watch_new(), library.bridge_watch_free)
    with ThreadPoolExecutor(1) as worker:
        try:
            result = worker.submit(call, function, *arguments, watch).result()
        finally:
            library.bridge_watch_cancel(watch)
    index = 0
    while message := library.bridge_watch_warning(watch, index):
        warnings.warn(decode(message), stacklevel=3)
        index += 1
    return result


def run_tool(*words: PathLike, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Runs a command, which finds this copy of the library, and raises what it says on failing."""
    paths = filter(None, [str(FOLDER), os.environ.get("LD_LIBRARY_PATH")])
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(paths)}
    result = subprocess.run(words, env=environment, capture_output=True, errors="replace")
    if check and result.returncode != 0:
        raise Error(result.stderr.strip())
    return result


def as_array(values: ArrayLike) -> Array:
    return np.asarray(values, np.float32, order="C")


def as_exact(values: ArrayLike) -> Array:
    """Like as_array, but integers that float32 would round stay integers."""
    given, rounded = np.asarray(values), as_array(values)
    if given.dtype.kind in "iuO" and not np.all((given >= -(1 << 31)) & (given < 1 << 31)):
        raise Error(f"{max(given.min(), given.max(), key=lambda x: abs(int(x)))} is beyond int32")
    with np.errstate(invalid="ignore"):
        whole = np.asarray(given, np.int32, order="C")
    return whole if np.array_equal(whole, given) and not np.array_equal(rounded, given) else rounded


def as_shape(extents: Sequence[int]) -> Shape:
    if len(extents) > MAX_RANK:
        raise Error(f"a tensor has {len(extents)} axes, and the limit is {MAX_RANK}")
    return Shape(len(extents), tuple(extents))


def as_tensors(arrays: Sequence[Array | None]) -> ctypes.Array[HostTensor]:
    """The result keeps the arrays alive."""
    pairs = {index: (as_array(x), x) for index, x in enumerate(arrays) if x is not None}
    tensors = (HostTensor * len(arrays))()
    for index, (floats, array) in pairs.items():
        tensor = tensors[index]
        tensor.shape, tensor.data = as_shape(array.shape), floats.ctypes.data
        tensor.integers = array.ctypes.data if array.dtype == np.int32 else None
    vars(tensors)["arrays"] = pairs
    return tensors


def as_pointers(arrays: Sequence[Array]) -> ctypes.Array[c_void_p]:
    return (c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def as_strings(texts: Iterable[PathLike]) -> ctypes.Array[c_char_p]:
    """A list that ends with NULL."""
    encoded = [os.fsencode(text) for text in texts]
    return (c_char_p * (len(encoded) + 1))(*encoded)


def as_integers(numbers: Sequence[int]) -> ctypes.Array[c_int]:
    return (c_int * len(numbers))(*numbers)

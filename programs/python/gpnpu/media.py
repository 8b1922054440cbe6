"""Clips and pictures, decoded by the command so that Python gets just what `gpnpu run` does."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._native import Array, Error, PathLike

Paths = PathLike | Iterable[PathLike]

# In the order of GpnpuFit and GpnpuColour.
FITS = "repeat", "pad", "crop", "stretch", "letterbox"
COLOURS = "rgb", "bgr", "grey"


def as_paths(paths: Paths) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def pass_on(said: Iterable[str]) -> None:
    """Turns the command's messages into warnings."""
    for line in said:
        warnings.warn(line.removeprefix("gpnpu: ").removeprefix("warning: "), stacklevel=3)


def describe(
    sample_rate: int, fit: str, colour: str, mean: ArrayLike | None, std: ArrayLike | None
) -> _native.Media:
    """What a program keeps of how files become its input."""
    for name, given, choices in ("fit", fit, FITS), ("colour", colour, COLOURS):
        if given not in choices:
            raise Error(f"{name} is one of {', '.join(choices)}, not {given!r}")
    media = _native.Media(sample_rate, FITS.index(fit), COLOURS.index(colour))
    if mean is not None or std is not None:
        means, spreads = np.ravel(0 if mean is None else mean), np.ravel(1 if std is None else std)
        if not {means.size, spreads.size} <= {1, 3} or not np.all(spreads > 0):
            raise Error("mean and std are one number or three, and std is above 0")
        media.mean, media.std = tuple(np.resize(means, 3)), tuple(np.resize(spreads, 3))
    return media


def decode(paths: Paths, *options: str) -> Array:
    with tempfile.TemporaryDirectory(prefix="gpnpu-decoded-") as folder:
        output = f"{folder}/rows.npy"
        words = "decode", *options, "-o", output, "--", *as_paths(paths)
        pass_on(_native.run_tool(_native.FOLDER / "gpnpu", *words).stderr.splitlines())
        rows: Array = np.load(output)
    return rows


def read_audio(paths: Paths, samples: int, sample_rate: int = 16000, fit: str = "repeat") -> Array:
    """Files, or folders of them, as an array of shape [clips, 1, samples].

    Each clip is mono at `sample_rate`, and is cut or, as `fit` says, repeated or padded.
    """
    options = f"--samples={samples}", f"--sample-rate={sample_rate}", f"--fit={fit}"
    return decode(paths, *options)[:, np.newaxis]


def read_pictures(
    paths: Paths,
    shape: Sequence[int],
    *,
    mean: ArrayLike = 0,
    std: ArrayLike = 1,
    colour: str = "rgb",
    fit: str = "crop",
) -> Array:
    """Files, or folders of them, as an array of shape [pictures, *shape].

    `shape` is that of the model's input. A value is (0..255 - mean) / std.
    """
    lists = {"shape": shape, "mean": mean, "std": std}
    options = [f"--{name}={','.join(map(str, np.ravel(x)))}" for name, x in lists.items()]
    return decode(paths, *options, f"--colour={colour}", f"--fit={fit}").reshape(-1, *shape)

"""Audio files, decoded by the command so that Python hears just what `gpnpu run` does."""

import os
import tempfile
import warnings
from collections.abc import Iterable

import numpy as np

from . import _native
from ._native import Array, PathLike


def read_audio(
    paths: PathLike | Iterable[PathLike],
    samples: int,
    sample_rate: int = 16000,
    fit: str = "repeat",
) -> Array:
    """Files, or folders of them, as an array of shape [clips, 1, samples].

    Each clip is mono at `sample_rate`, and is cut or, as `fit` says, repeated or padded.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    options = f"--samples={samples}", f"--sample-rate={sample_rate}", f"--fit={fit}"
    with tempfile.TemporaryDirectory(prefix="gpnpu-audio-") as folder:
        output = f"{folder}/clips.npy"
        command = _native.FOLDER / "gpnpu"
        said = _native.run_tool(command, "decode", *options, "-o", output, "--", *listed).stderr
        clips: Array = np.load(output)[:, np.newaxis]
    for line in said.splitlines():
        warnings.warn(line.removeprefix("gpnpu: warning: "), stacklevel=2)
    return clips

"""The detector, composed by hand: an LFCC kernel, the LCNN and the BiLSTMs sliced from the ONNX
file, and a kernel for the head. pipeline.ipynb walks through it.

    python3 pipeline.py lcnn_stft.onnx calibration/ detector.elf
"""

import argparse
from pathlib import Path

import gpnpu
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]

HERE = Path(__file__).parent
SAMPLES = 63840
HOP, DFT_LENGTH, PRE_EMPHASIS = 160, 1024, 0.97
LOG_FLOOR = float(np.finfo(np.float32).eps)

# The tensors of lcnn_stft.onnx at which it is cut.
CEPSTRA, FEATURES, RECURRENT = "/Concat_6_output_0", "/Reshape_4_output_0", "/Transpose_5_output_0"


def delta(frames: Array) -> Array:
    """Each frame's successor less its predecessor; the end frames stand in for those they lack."""
    padded = np.pad(frames, ((1, 1), (0, 0)), mode="edge")
    return padded[2:] - padded[:-2]


@gpnpu.kernel(HERE / "lfcc.c", "asvspoof.Lfcc")
def lfcc(waveform: Array, filterbank: Array, dct: Array) -> Array:
    """[1, samples] -> [1, frames, 60]: the cepstra of each frame, and their two differences."""
    signal = np.append(
        waveform[0, 0], waveform[0, 1:] - np.float32(PRE_EMPHASIS) * waveform[0, :-1]
    )
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(signal, HOP), 2 * HOP)[::HOP]
    spectra = np.fft.rfft(frames * np.hamming(2 * HOP + 1)[:-1], DFT_LENGTH)
    power = abs(spectra[:, : len(filterbank)]) ** 2
    cepstra = np.log10(power @ filterbank + LOG_FLOOR) @ dct
    cepstra[:, 0] = np.log10(power.sum(1) / DFT_LENGTH + LOG_FLOOR)
    return np.hstack([cepstra, delta(cepstra), delta(delta(cepstra))])[np.newaxis]


@gpnpu.kernel(HERE / "head.c", "asvspoof.Head")
def head(recurrent: Array, features: Array, weights: Array, bias: Array) -> Array:
    """The skip connection, the mean over time and the last layer."""
    logit: Array = (recurrent + features).mean(1) @ weights.T + bias
    return logit


def make_detector(path: Path) -> gpnpu.Pipeline:
    model = gpnpu.Model(path)
    lcnn, bilstms = model.slice(CEPSTRA, FEATURES), model.slice(FEATURES, RECURRENT)
    filterbank, dct = model.constant("filterbank"), model.constant("dct")
    weights, bias = model.constant("head.weight"), model.constant("head.bias")

    @gpnpu.pipeline
    def detector(waveform: Array) -> dict[str, Array]:
        features = lcnn(lfcc(waveform, filterbank, dct))
        logit = head(bilstms(features), features, weights, bias)
        return {"score": gpnpu.op("Sigmoid", logit), "logit": logit}

    return detector


def main() -> None:
    parser = argparse.ArgumentParser(description="Compiles the detector from its parts.")
    parser.add_argument("model", type=Path, help="lcnn_stft.onnx")
    parser.add_argument("calibration", type=Path, help="a folder of clips")
    parser.add_argument("program", type=Path, help="the program file to write")
    parser.add_argument("--machine", default="qc-n", help="a preset or a machine file")
    options = parser.parse_args()
    try:
        calibration = gpnpu.read_audio(options.calibration, SAMPLES)
        make_detector(options.model).compile(options.machine, calibration).save(options.program)
    except gpnpu.Error as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

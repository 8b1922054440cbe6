#!/usr/bin/env python3
"""Writes the detector's graph with seeded, untrained weights, and signals to run it on.

The layers have the trained detector's shapes, so the cycles are real. The scores mean nothing.
FOLDER receives untrained.onnx, and WAV files in calibration/ and clips/.
"""

import argparse
import math
import random
import struct
import wave
from collections.abc import Sequence
from pathlib import Path

from onnx_writer import INT64, Model

SAMPLE_RATE, CLIP_SAMPLES = 16000, 63840
FRAME, HOP, DFT_LENGTH, BINS, FILTERS = 320, 160, 1024, 256, 20
LOG_FLOOR = 2.0**-23
FEATURES, LSTM_UNITS = 96, 48
CALIBRATION_CLIPS = 4
END = 2**63 - 1
# Each convolution's size and channels before they are halved, and whether a pool and a norm follow.
CONVOLUTIONS = (
    (5, 64, True, False),
    (1, 64, False, True),
    (3, 96, True, True),
    (1, 96, False, True),
    (3, 128, True, False),
    (1, 128, False, True),
    (3, 64, False, True),
    (1, 64, False, True),
    (3, 64, True, False),
)


class Detector(Model):
    def __init__(self, seed: int) -> None:
        super().__init__()
        self.random = random.Random(seed)
        states = steps = self.lcnn(self.lfcc(self.input("waveform", [1, CLIP_SAMPLES])))
        for layer in range(2):
            states = self.lstm(f"lstm.{layer}", states)
        mean = self.node("ReduceMean", self.node("Add", states, steps), axes=[0], keepdims=0)
        self.node("MatMul", mean, self.weights([FEATURES, 1], FEATURES), name="logit")
        self.node("Sigmoid", "logit", name="score")
        self.output("score", [1, 1])
        self.output("logit", [1, 1])

    def uniform(self, shape: Sequence[int], low: float, high: float) -> str:
        return self.constant(
            shape, [self.random.uniform(low, high) for _ in range(math.prod(shape))]
        )

    def weights(self, shape: Sequence[int], fan_in: int) -> str:
        """Scaled so that a layer's results are about as large as its inputs."""
        bound = math.sqrt(3 / fan_in)
        return self.uniform(shape, -bound, bound)

    def part(self, tensor: str, axis: int, start: int, end: int) -> str:
        return self.node("Slice", tensor, *map(self.integers, (start, end, axis)))

    def with_number(self, operator: str, tensor: str, number: float) -> str:
        return self.node(operator, tensor, self.constant([], [number]))

    def log10(self, tensor: str) -> str:
        logarithm = self.node("Log", self.with_number("Add", tensor, LOG_FLOOR))
        return self.with_number("Div", logarithm, math.log(10))

    def power(self, waveform: str) -> str:
        earlier = self.with_number("Mul", self.part(waveform, 1, 0, -1), 0.97)
        emphasised = self.node("Sub", self.part(waveform, 1, 1, END), earlier)
        signal = self.node("Concat", self.part(waveform, 1, 0, 1), emphasised, axis=1)
        padded = self.node("Pad", signal, self.integers(0, DFT_LENGTH // 2, 0, DFT_LENGTH // 2))
        margin = [0.0] * ((DFT_LENGTH - FRAME) // 2)
        hamming = [0.54 - 0.46 * math.cos(math.tau * index / FRAME) for index in range(FRAME)]
        parts = self.node(
            "STFT",
            self.node("Unsqueeze", padded, self.integers(2)),
            self.constant([], [HOP], INT64),
            self.constant([DFT_LENGTH], margin + hamming + margin),
            name="spectrum",
        )
        squares = self.with_number("Pow", parts, 2)
        return self.part(self.node("ReduceSum", squares, self.integers(3), keepdims=0), 2, 0, BINS)

    def delta(self, features: str) -> str:
        first, last = self.part(features, 1, 0, 1), self.part(features, 1, -1, END)
        padded = self.node("Concat", first, features, last, axis=1)
        return self.node("Sub", self.part(padded, 1, 2, END), self.part(padded, 1, 0, -2))

    def lfcc(self, waveform: str) -> str:
        power = self.power(waveform)
        triangles = [
            max(0.0, 1 - abs(index * (FILTERS + 1) / (BINS - 1) - band - 1))
            for index in range(BINS)
            for band in range(FILTERS)
        ]
        cosines = [
            math.sqrt((2 if order else 1) / FILTERS)
            * math.cos(math.pi * (band + 0.5) * order / FILTERS)
            for band in range(FILTERS)
            for order in range(FILTERS)
        ]
        bands = self.node("MatMul", power, self.constant([BINS, FILTERS], triangles), name="bands")
        cepstrum = self.node(
            "MatMul", self.log10(bands), self.constant([FILTERS] * 2, cosines), name="dct"
        )
        energy = self.node(
            "ReduceSum", self.with_number("Div", power, DFT_LENGTH), self.integers(2)
        )
        features = self.node("Concat", self.log10(energy), self.part(cepstrum, 2, 1, END), axis=2)
        slopes = self.delta(features)
        return self.node("Concat", features, slopes, self.delta(slopes), axis=2, name="lfcc")

    def batch_norm(self, image: str, channels: int) -> str:
        ranges = ((1, 1), (0, 0), (0.2, 0.6), (0.7, 1.3))  # gain, offset, mean and variance
        return self.node(
            "BatchNormalization", image, *(self.uniform([channels], *pair) for pair in ranges)
        )

    def lcnn(self, features: str) -> str:
        """[1, frames, 60] to [steps, 1, 96]."""
        image = self.node("Unsqueeze", features, self.integers(1))
        channels = 1
        for index, (size, outputs, pooled, normed) in enumerate(CONVOLUTIONS):
            kernel = self.weights([outputs, channels, size, size], channels * size * size)
            bias = self.uniform([outputs], -0.1, 0.1)
            both = self.node(
                "Conv", image, kernel, bias, name=f"lcnn.{index}", pads=[size // 2] * 4
            )
            channels = outputs // 2
            image = self.node(
                "Max", self.part(both, 1, 0, channels), self.part(both, 1, channels, END)
            )
            if pooled:
                image = self.node("MaxPool", image, kernel_shape=[2, 2], strides=[2, 2])
            if normed:
                image = self.batch_norm(image, channels)
        return self.steps_of(self.node("Transpose", image, perm=[2, 0, 1, 3]))

    def steps_of(self, tensor: str) -> str:
        return self.node("Reshape", tensor, self.integers(-1, 1, FEATURES))

    def lstm(self, name: str, steps: str) -> str:
        gates = 4 * LSTM_UNITS
        states = self.node(
            "LSTM",
            steps,
            self.weights([2, gates, FEATURES], FEATURES),
            self.weights([2, gates, LSTM_UNITS], LSTM_UNITS),
            self.uniform([2, 2 * gates], -0.1, 0.1),
            name=name,
            direction="bidirectional",
            hidden_size=LSTM_UNITS,
        )
        return self.steps_of(self.node("Transpose", states, perm=[0, 2, 1, 3]))


def write_signal(path: Path, generator: random.Random) -> None:
    """A buzz in syllables over faint noise, which like speech has loud and near-silent frames."""
    pitch_hertz, syllables_hertz = generator.uniform(90, 240), generator.uniform(1, 3)
    level = generator.uniform(3000, 12000)
    samples = []
    for index in range(CLIP_SAMPLES):
        seconds = index / SAMPLE_RATE
        loudness = max(0.0, math.sin(math.tau * syllables_hertz * seconds)) ** 2
        buzz = 2 * (pitch_hertz * seconds % 1) - 1
        samples.append(round(level * loudness * buzz + generator.uniform(-8, 8)))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as clip:
        clip.setparams((1, 2, SAMPLE_RATE, CLIP_SAMPLES, "NONE", ""))
        clip.writeframes(struct.pack(f"={CLIP_SAMPLES}h", *samples))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--clips", type=int, default=16, help="how many signals to put in clips/")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    generator = random.Random(options.seed)
    for name, count in (("calibration", CALIBRATION_CLIPS), ("clips", options.clips)):
        for index in range(count):
            write_signal(options.folder / name / f"signal_{index:02}.wav", generator)
    (options.folder / "untrained.onnx").write_bytes(Detector(options.seed).to_bytes())


if __name__ == "__main__":
    main()

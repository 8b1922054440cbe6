"""Small models, programs and clips that the tests make for themselves."""

import struct
import sys
import wave
import zlib

import numpy as np
from support import ASVSPOOF_SCRIPTS

sys.path.insert(0, str(ASVSPOOF_SCRIPTS))
import onnx_writer  # noqa: E402


def tensor_proto(values, name=""):
    values = np.asarray(values, "f4")
    return onnx_writer.tensor(name, values.shape, values.ravel())


def onnx_model(inputs, nodes, outputs, weights):
    """Inputs and outputs map names to shapes; a node is (operator, input names, output name)."""
    model = onnx_writer.Model(opset=13)
    for name, shape in inputs.items():
        model.input(name, shape)
    for name, values in weights.items():
        model.constant(np.shape(values), np.ravel(values), name=name)
    for operator, operands, name in nodes:
        model.node(operator, *operands, name=name)
    for name, shape in outputs.items():
        model.output(name, shape)
    return model.to_bytes()


FIRST = np.random.default_rng(1).normal(0, 0.2, (64, 32)).astype("f4")
SECOND = np.random.default_rng(2).normal(0, 0.3, (32, 1)).astype("f4")
DETECTOR = onnx_model(
    {"waveform": [1, 64]},
    [
        ("MatMul", ["waveform", "first"], "product"),
        ("Relu", ["product"], "hidden"),
        ("MatMul", ["hidden", "second"], "logit"),
        ("Sigmoid", ["logit"], "score"),
    ],
    {"score": [1, 1], "logit": [1, 1]},
    {"first": FIRST, "second": SECOND},
)


def detector_logit(samples):
    return (np.maximum(samples @ FIRST, 0) @ SECOND).item()


# A leaky integrator, whose state the caller carries.
STREAMING = onnx_model(
    {"x": [1, 8], "state": [1, 8]},
    [("Mul", ["state", "half"], "kept"), ("Add", ["kept", "x"], "next")],
    {"next": [1, 8]},
    {"half": [0.5]},
)

FREE_LENGTH = onnx_model({"x": [1, "n"]}, [("Relu", ["x"], "y")], {"y": [1, "n"]}, {})


def write_split_model(folder, weights):
    """Writes split.onnx, whose logit is its 64 samples times the weights in split.data."""
    encode = onnx_writer.encode
    model = onnx_writer.Model(opset=13)
    location = encode(13, encode(1, "location") + encode(2, "split.data"))
    tensor = onnx_writer.repeat(1, [64, 1]) + encode(2, 1) + encode(8, "w") + location
    model.graph.append(encode(5, tensor + encode(14, 1)))  # an initialiser, marked as external
    model.node("MatMul", model.input("waveform", [1, 64]), "w", name="logit")
    model.output("logit", [1, 1])
    (folder / "split.onnx").write_bytes(model.to_bytes())
    np.asarray(weights, "<f4").tofile(folder / "split.data")


def copy_source(samples, output="copy", kept=None):
    """Assembly for a program whose output is the start of its 16-bit input."""
    kept = kept or samples
    return f"""
        .input {{"name": "waveform", "shape": [1, {samples}], "type": "i16", "scale": {2**-15}, "address": "given"}}
        .output {{"name": "{output}", "shape": [{kept}], "type": "i16", "scale": {2**-15}, "address": "taken"}}
        region fetch
        li x5, given
        li x6, OCM
        li x7, {2 * kept}
        dma.set read, bytes, x7
        dma.start read, x5, x6
        dma.wait read, 0
        region deliver
        li x5, taken
        dma.set write, bytes, x7
        dma.start write, x6, x5
        dma.wait write, 0
        li a0, 0
        li a7, 93
        ecall
        .data
    given: .zero {2 * samples}
    taken: .zero {2 * kept}
    """


def noise(count, seed=0):
    """Samples that 16 bits hold exactly."""
    return np.random.default_rng(seed).integers(-16000, 16000, count) / 32768


def write_wav(path, samples, rate_hz=16000):
    """`samples` has a column for each channel, or is mono."""
    samples = np.asarray(samples)
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setnchannels(samples.shape[1] if samples.ndim == 2 else 1)
        file.setsampwidth(2)
        file.setframerate(rate_hz)
        file.writeframes(np.rint(samples * 32768).astype("<i2").tobytes())
    return path


def png(values, kind="u1", size=None):
    """A PNG file of values by row, column and channel, even of 16 bits, which Pillow lacks."""
    height, width, channels = values.shape
    bits, colour_type = 8 * np.dtype(kind).itemsize, [0, 4, 2, 6][channels - 1]
    header = struct.pack(">IIBBxxx", *size or (width, height), bits, colour_type)
    rows = b"".join(b"\0" + row.astype(kind).tobytes() for row in values)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(f">I{len(x)}sI", len(x) - 4, x, zlib.crc32(x)) for x in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def write_detector(folder, clips=6):
    """Writes model.onnx and clips/, and returns each clip's float logit."""
    (folder / "model.onnx").write_bytes(DETECTOR)
    for index in range(clips):
        write_wav(folder / "clips" / f"{index}.wav", noise(64, index))
    return [detector_logit(noise(64, index)) for index in range(clips)]

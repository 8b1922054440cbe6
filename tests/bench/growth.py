"""Shows what ten times the graph, the clip or the runs costs, as ratios: part of `make bench`."""

import argparse
import math
import random
import sys
import tempfile
from pathlib import Path

import usage

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "programs" / "asvspoof"))
import onnx_writer

SAMPLES = 63840
BLOCKS = 100
CHANNELS, SIDE = 16, 16


def residual_block(model, image, noise):
    filtered = model.node("Conv", image, noise([CHANNELS, CHANNELS, 3, 3], 0.01), pads=[1] * 4)
    return model.node("Add", image, model.node("Relu", filtered))


def attention_block(model, image, noise):
    keys = model.node("MatMul", image, noise([SIDE, SIDE], 0.1))
    likeness = model.node("MatMul", image, model.node("Transpose", keys, perm=[0, 1, 3, 2]))
    mixed = model.node("MatMul", model.node("Softmax", likeness), image)
    return model.node("LayerNormalization", model.node("Add", image, mixed), noise([SIDE], 1))


def write_network(folder, block, count):
    """Writes a chain of blocks and one input, and returns their paths."""
    generator = random.Random(0)
    model = onnx_writer.Model()
    shape = [1, CHANNELS, SIDE, SIDE]

    def values(extents, deviation):
        return [generator.gauss(0, deviation) for _ in range(math.prod(extents))]

    def noise(extents, deviation):
        return model.constant(extents, values(extents, deviation))

    image = model.input("image", shape)
    for _ in range(count):
        image = block(model, image, noise)
    model.output(image, shape)
    paths = folder / "network.onnx", folder / "image.pb"
    paths[0].write_bytes(model.to_bytes())
    paths[1].write_bytes(onnx_writer.tensor("image", shape, values(shape, 1)))
    return paths


def costs(gpnpu, data, folder, times):
    """Names each piece of work, and says what it costs at `times` its usual size."""
    program, database = folder / "program.elf", folder / f"{times}.db"

    def cost(*words):
        return usage.measure(gpnpu, *words)

    def compile_model(model, calibration, *options):
        return cost("compile", model, "--calibrate", calibration, "-o", program, *options)

    def compile_detector(samples):
        model, calibration = data / "lcnn_conv.onnx", data / "calibration"
        return compile_model(model, calibration, "--shape", f"1x{samples}")

    for name, block in (("residual", residual_block), ("attention", attention_block)):
        network, image = write_network(folder, block, BLOCKS * times)
        yield f"compiling {BLOCKS} {name} blocks", compile_model(network, image)
        yield "running them", cost("run", program, image)

    yield f"compiling the detector for {SAMPLES} samples", compile_detector(SAMPLES * times)
    yield "running it", cost("run", program, data / "calibration", "-j", 1)

    compile_detector(SAMPLES)
    clips = [data / "clips"] * times
    yield "running the clips with --db", cost("run", program, *clips, "--db", database)
    yield "reporting on those runs", cost("report", database, "--html", folder / "report.html")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", help="the command to measure")
    parser.add_argument("data", type=Path, help="the folder with the detector and its clips")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        usual, tenfold = (
            list(costs(arguments.gpnpu, arguments.data, Path(folder), times)) for times in (1, 10)
        )
    print(f"{'':<44}{'as it is':>18}{'at ten times the size':>36}")
    for (what, small), (_, large) in zip(usual, tenfold, strict=True):
        time, memory = (after / before for before, after in zip(small, large, strict=True))
        print(
            f"{what:<44}{small.processor_seconds:8.2f} s{small.megabytes:5.0f} MB"
            f"{time:8.1f} of the time,{memory:4.1f} of the memory"
        )


if __name__ == "__main__":
    main()

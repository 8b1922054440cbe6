"""A lone int8 convolution on a 64 x 64 image, as Quadric's datasheet measures MAC utilisation."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "programs" / "asvspoof"))
import onnx_writer

SIDE, CHANNELS = 64, 64
DEPTHS = {1: 64, 3: 64, 5: 16, 7: 16}  # input channels, by the kernel's side
UTILISATION = "SELECT utilisation_percent FROM region_utilisation WHERE region = 'conv'"


def as_on_datasheet(taps, percent):
    """A profile's utilisation leaves out the products with padding, which the datasheet counts."""
    reach = taps // 2
    return percent / (1 - reach * (reach + 1) / (taps * SIDE)) ** 2


def write(folder, taps, side=SIDE, depth=None):
    """Writes the model and one input, and returns their paths."""
    generator = random.Random(taps)
    depth = depth or DEPTHS[taps]

    def noise(count):
        return [generator.gauss(0, 1) for _ in range(count)]

    model = onnx_writer.Model()
    shape = [1, depth, side, side]
    image = model.input("image", shape)
    weights = model.constant([CHANNELS, depth, taps, taps], noise(CHANNELS * depth * taps * taps))
    bias = model.constant([CHANNELS], noise(CHANNELS))
    result = model.node("Conv", image, weights, bias, name="conv", pads=[taps // 2] * 4)
    model.output(result, [1, CHANNELS, side, side])
    paths = folder / f"conv{taps}.onnx", folder / f"conv{taps}.pb"
    paths[0].write_bytes(model.to_bytes())
    paths[1].write_bytes(onnx_writer.tensor(image, shape, noise(depth * side * side)))
    return paths

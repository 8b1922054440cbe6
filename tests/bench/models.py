"""Measures the shared ONNX models beside the first release, and rewrites docs/models.md's table.

Each is scored on inputs that calibration did not see. tests/cli/test_accuracy.py holds the same
measurements to their targets.
"""

import argparse
import json
import re
import sqlite3
import statistics
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import usage

PAGE = Path(__file__).resolve().parents[2] / "docs" / "models.md"
# The element types of a TensorProto that the test sets use.
TYPES = {1: "<f4", 2: "u1", 3: "i1", 7: "<i8"}
# On qc-n, with default options.
FIRST_RELEASE_CYCLES = {
    "aasist": 67_045_918,
    "ad_autoencoder_int8": 41_565,
    "fastestdet": 1_087_404,
    "gtcrn": 113_786,
    "kws_dscnn": 19_776,
    "kws_dscnn_int8": 19_288,
    "mnist": 4_704,
    "plate_cct_transformer": 382_347,
    "resnet8_cifar10": 27_131,
    "silero_vad": 121_725,
    "super_resolution": 3_608_177,
    "vww_mobilenetv1": 52_710,
    "yolox_nano": 9_011_976,
}
# How each object detector takes its photos.
PICTURE_OPTIONS = {
    "fastestdet": ["--colour=bgr", "--std=255", "--fit=stretch"],
    "yolox_nano": ["--colour=bgr", "--std=1", "--fit=letterbox"],
}
PHOTOS_SCORED = 4


def read_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def read_tensor(path):
    """A TensorProto with raw data, read here so that no code under test has a hand in it."""
    data, at, fields = path.read_bytes(), 0, {}
    while at < len(data):
        key, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        fields.setdefault(key >> 3, []).append(value)
    return np.frombuffer(fields[9][0], TYPES[fields[2][0]]).reshape(fields.get(1, [])).astype(float)


@dataclass
class Measurement:
    pairs: list  # for each output, the reference's values and the simulator's, stacked by test set
    least_decibels: float
    saturated_runs: int
    compile_seconds: float
    cycles: int
    lower_bound: int
    macs: int
    utilisation_percent: float


def least_decibels(pairs):
    errors = [np.sum((ours - theirs) ** 2) / np.sum(theirs**2) for theirs, ours in pairs]
    return -10 * np.log10(max(errors)) if max(errors) else np.inf


def json_lines(*command):
    """Status 1 may only mean saturation, which the lines tell of."""
    result = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    if result.returncode and not any(line.get("saturated") for line in lines):
        raise RuntimeError(result.stderr)
    return lines


def run(gpnpu, program, inputs):
    """Returns a line for each input, and the last four figures of a Measurement."""
    database = program.with_suffix(".db")
    lines = json_lines(gpnpu, "run", program, *inputs, "--db", database)
    with closing(sqlite3.connect(database)) as connection:
        return lines, connection.execute(
            "SELECT r.total_cycles, lower_bound, useful_macs, utilisation_percent"
            " FROM runs r JOIN run_bounds ON run_id = r.id"
        ).fetchone()


def pairs_of(lines, sets):
    pairs = []
    for index, ours in enumerate(zip(*(line["outputs"].values() for line in lines), strict=True)):
        theirs = np.stack([read_tensor(each / f"output_{index}.pb") for each in sets])
        pairs.append((theirs, np.reshape(ours, theirs.shape)))
    return pairs


def count_saturated(lines):
    return sum(bool(line.get("saturated")) for line in lines)


def measure_on_sets(gpnpu, folder, program):
    """Every other set calibrates, and the rest are scored. A quantised model needs no calibration."""
    sets, calibration = sorted(folder.glob("test_data_set_*")), []
    if not folder.name.endswith("_int8"):
        sets, calibration = sets[1::2], ["--calibrate", *sets[::2]]
    compiling = usage.measure(gpnpu, "compile", folder / "model.onnx", *calibration, "-o", program)
    lines, figures = run(gpnpu, program, sets)
    pairs = pairs_of(lines, sets)
    accuracy = least_decibels(pairs), count_saturated(lines)
    return Measurement(pairs, *accuracy, compiling.processor_seconds, *figures)


def measure_on_photos(gpnpu, model, program):
    """No outputs are stored for these, so they are scored against the float reference."""
    options = "--calibrate", model.parent / "coco-calibration", *PICTURE_OPTIONS[model.stem]
    compiling = usage.measure(gpnpu, "compile", model, *options, "-o", program)
    photos = sorted((model.parent / "coco").iterdir())[:PHOTOS_SCORED]
    _, figures = run(gpnpu, program, photos[:1])
    *lines, summary = json_lines(gpnpu, "validate", model, program, *photos)
    least = min(row["snr_db"] for row in summary["errors"] + summary["parts"])
    return Measurement([], least, count_saturated(lines), compiling.processor_seconds, *figures)


def measure(gpnpu, shared, name):
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "model.elf")
        if name in PICTURE_OPTIONS:
            return measure_on_photos(gpnpu, shared / "pictures" / f"{name}.onnx", program)
        return measure_on_sets(gpnpu, shared / "models" / name, program)


def table_row(name, result):
    error = "exact" if np.isinf(result.least_decibels) else f"{result.least_decibels:.0f} dB"
    error += f", {result.saturated_runs} saturated" if result.saturated_runs else ""
    return (
        f"| `{name}` | {result.macs:,} | {result.cycles:,} "
        f"| {result.cycles / FIRST_RELEASE_CYCLES[name]:.2f} | {round(result.lower_bound):,} "
        f"| {result.utilisation_percent:.1f}% | {error} | {result.compile_seconds:.1f} s |\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", type=Path)
    parser.add_argument("shared", type=Path, help="the folder that holds models/ and pictures/")
    parser.add_argument("names", nargs="*", help="parts of names: measures only those, to print")
    arguments = parser.parse_args()
    wanted = arguments.names or [""]
    names = [name for name in FIRST_RELEASE_CYCLES if any(part in name for part in wanted)]
    if not names or not (arguments.shared / "models").is_dir():
        parser.error(f"{arguments.shared} holds no such models")
    rows, ratios = [], []
    for name in names:
        result = measure(arguments.gpnpu.resolve(), arguments.shared, name)
        ratios.append(result.cycles / FIRST_RELEASE_CYCLES[name])
        rows.append(table_row(name, result))
        print(rows[-1], end="", flush=True)
    rows.append(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.2f} | | | | |\n")
    print(rows[-1], end="")
    if not arguments.names:
        table = "".join(rows)
        page = re.sub(r"(?<=---:\|\n)(\|.*\n)*", lambda _: table, PAGE.read_text(), count=1)
        PAGE.write_text(page)


if __name__ == "__main__":
    main()

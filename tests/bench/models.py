"""Measures the models of ../shared/models, and rewrites the table of docs/models.md.

tests/cli/test_accuracy.py holds the same measurements to their targets.
"""

import argparse
import json
import re
import sqlite3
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
    cycles: int
    lower_bound: int
    macs: int
    utilisation_percent: float
    compile_seconds: float

    @property
    def least_decibels(self):
        errors = [np.sum((ours - theirs) ** 2) / np.sum(theirs**2) for theirs, ours in self.pairs]
        return -10 * np.log10(max(errors)) if max(errors) else np.inf


def compile_model(gpnpu, folder, program):
    """Returns what the compiler used. A model that is already quantised gets no calibration."""
    calibration = [] if folder.name.endswith("_int8") else ["--calibrate", folder]
    return usage.measure(gpnpu, "compile", folder / "model.onnx", *calibration, "-o", program)


def measure(gpnpu, folder):
    sets = sorted(folder.glob("test_data_set_*"))
    with tempfile.TemporaryDirectory() as scratch:
        program, database = Path(scratch, "model.elf"), Path(scratch, "runs.db")
        compiling = compile_model(gpnpu, folder, program)
        lines = subprocess.check_output([gpnpu, "run", program, *sets, "--json", "--db", database])
        with closing(sqlite3.connect(database)) as connection:
            figures = connection.execute(
                "SELECT r.total_cycles, lower_bound, useful_macs, utilisation_percent"
                " FROM runs r JOIN run_bounds ON run_id = r.id"
            ).fetchone()
    runs = [list(json.loads(line)["outputs"].values()) for line in lines.splitlines()]
    pairs = []
    for index, ours in enumerate(zip(*runs, strict=True)):
        theirs = np.stack([read_tensor(each / f"output_{index}.pb") for each in sets])
        pairs.append((theirs, np.reshape(ours, theirs.shape)))
    return Measurement(pairs, *figures, compiling.processor_seconds)


def table_row(name, result):
    error = "exact" if np.isinf(result.least_decibels) else f"{result.least_decibels:.0f} dB"
    return (
        f"| `{name}` | {result.macs:,} | {result.cycles:,} | {round(result.lower_bound):,} "
        f"| {result.utilisation_percent:.1f}% | {error} "
        f"| {result.compile_seconds:.1f} s |\n"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", type=Path)
    parser.add_argument("models", type=Path)
    arguments = parser.parse_args()
    folders = sorted(model.parent for model in arguments.models.glob("*/model.onnx"))
    if not folders:
        parser.error(f"{arguments.models} holds no models")
    gpnpu = arguments.gpnpu.resolve()
    rows = "".join(table_row(folder.name, measure(gpnpu, folder)) for folder in folders)
    print(rows, end="")
    PAGE.write_text(re.sub(r"(?<=---:\|\n)(\|.*\n)*", lambda _: rows, PAGE.read_text(), count=1))


if __name__ == "__main__":
    main()

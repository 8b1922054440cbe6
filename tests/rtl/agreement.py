"""Runs the detector and the shared models on all three engines, and rewrites docs/rtl.md's table.

It fails where the RTL differs from the simulator in any value, or an engine is further from the
RTL's cycles than the manual allows.
"""

import argparse
import json
import re
import resource
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "rtl.md"
MOST_CYCLES = 2_000_000
STEPPING_PERCENT, FAST_PERCENT, REGION_PERCENT = 1, 2, 5


@dataclass
class Run:
    cycles: int
    regions: dict
    outputs: dict
    processor_seconds: float


@dataclass
class Agreement:
    rtl: Run
    stepping: Run
    fast: Run

    def percent(self, run):
        return 100 * (run.cycles / self.rtl.cycles - 1)

    @property
    def region_percent(self):
        """The fast engine's worst, among the regions that are a twentieth of the run."""
        large = {name: n for name, n in self.rtl.regions.items() if 20 * n >= self.rtl.cycles}
        percents = [100 * (self.fast.regions[name] / n - 1) for name, n in large.items()]
        return max(percents, key=abs, default=0)

    @property
    def holds(self):
        return (
            self.rtl.outputs == self.stepping.outputs == self.fast.outputs
            and abs(self.percent(self.stepping)) <= STEPPING_PERCENT
            and abs(self.percent(self.fast)) <= FAST_PERCENT
            and abs(self.region_percent) <= REGION_PERCENT
        )

    def row(self, name):
        return (
            f"| `{name}` | {self.rtl.cycles:,} | {self.percent(self.stepping):+z.2f}% "
            f"| {self.percent(self.fast):+z.2f}% | {self.region_percent:+z.1f}% "
            f"| {max(self.rtl.processor_seconds, 1):.0f} s |\n"
        )


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(gpnpu, program, example, *engine):
    database = program.with_name(f"{engine[0]}.db")
    before = children_seconds()
    line = subprocess.check_output(
        [gpnpu, "run", program, example, "--json", "--db", database, "--engine", *engine]
    )
    seconds = children_seconds() - before
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT region, sum(total) FROM region_cycles WHERE run_id = 1 GROUP BY region"
        regions = dict(connection.execute(query))
    result = json.loads(line)
    return Run(result["cycles"], regions, result["outputs"], seconds)


def measure(gpnpu, model, calibration, example):
    """None for a model that is too long to run on the RTL."""
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch, "model.elf")
        options = ["--calibrate", calibration] if calibration else []
        subprocess.check_output([gpnpu, "compile", model, *options, "-o", program])
        fast = run(gpnpu, program, example, "fast")
        if fast.cycles >= MOST_CYCLES:
            return None
        rtl = run(gpnpu, program, example, "rtl", "--lockstep")
        return Agreement(rtl, run(gpnpu, program, example, "stepping"), fast)


def shared_models(shared):
    """By name: the model, what calibrates it unless it is quantised, and one input."""
    data = shared / "asvspoof"
    clip = min((data / "clips").iterdir())
    models = {"detector": (data / "lcnn_stft.onnx", data / "calibration", clip)}
    for model in sorted([*shared.glob("models/*/model.onnx"), *shared.glob("tflite/*/*.tflite")]):
        example = min(model.parent.rglob("test_data_set_*"))
        calibration = None if model.parent.name.endswith("_int8") else example.parent
        models[model.parent.name] = (model, calibration, example)
    return models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("names", nargs="*", help="only these, and leave the page alone")
    given = parser.parse_args()
    models = shared_models(given.shared)
    rows, failed = "", []
    for name in given.names or models:
        if agreement := measure(given.gpnpu.resolve(), *models[name]):
            print(agreement.row(name), end="", flush=True)
            rows += agreement.row(name)
            failed += [name] * (not agreement.holds)
    if not given.names:
        table = r"(?<=---:\|\n)(\|.*\n)*"
        PAGE.write_text(re.sub(table, lambda _: rows, PAGE.read_text(), count=1))
    if failed:
        sys.exit(f"the engines are too far from the RTL on {', '.join(failed)}")


if __name__ == "__main__":
    main()

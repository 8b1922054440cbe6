"""Measures the detector's cycles and errors, and rewrites the tables of docs/performance.md.

Cycles are the same on every host, so `make figures` changes that page only if the compiler has.
"""

import argparse
import csv
import functools
import json
import re
import sqlite3
import statistics
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import lone_convolution

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"
CATEGORIES = ["compute", "mac", "data_array", "data_ocm", "data_external", "total_cycles"]
QUADRIC_CYCLES = [1335857, 890246, 323981, 607672, 52823, 3220692]
QUADRIC_UTILISATION = {1: 73.8, 3: 75.4, 5: 83.6, 7: 85.2}
SHAPE = ("--shape", "waveform=1x63840")
FAST_LINK = ("--set", "ext_rd_bw=32GBps", "--set", "ext_wr_bw=32GBps")
SMALL = ("--set", "pe_rows=4", "--set", "pe_cols=4", "--set", "lrm_size=1kB", "--set",
         "ocm_size=512kB")  # fmt: skip
ASSUMED = {
    "bus_width": 16,
    "lrm_port_width": 16,
    "array_dma_piece_size": 4,
    "int16_operand_cost": 2,
    "ext_min_run_size": 32,
    "dma_queue_depth": 8,
    "bus_restart_cycles": 4,
    "array_dma_start_cycles": 16,
    "ext_start_cycles": 100,
    "icache_miss_cycles": 100,
    "alu_latency": 1,
    "multiply_latency": 3,
    "mac_latency": 3,
    "lrm_latency": 2,
    "scalar_access_latency": 4,
    "divide_cycles": 16,
    "branch_cycles": 4,
}


class Bench:
    def __init__(self, command, data, folder):
        self.command, self.data, self.folder = command, data, folder
        self.clip = min((data / "clips").iterdir())
        self.built = {}

    def gpnpu(self, *words):
        command = [self.command, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def build(self, model, calibration, example, *options):
        """Compiles and runs once. Returns the program, whose profile lies beside it."""
        if (model, options) not in self.built:
            program = self.folder / f"{len(self.built)}.elf"
            words = ["-o", program, *options, *self.ranges(model, calibration, options)]
            self.gpnpu("compile", model, *words)
            self.gpnpu("run", program, example, "--db", program.with_suffix(".db"))
            self.built[model, options] = program
        return self.built[model, options]

    def ranges(self, model, calibration, options):
        """Formats do not depend on the machine, so each model and setting is calibrated once."""
        setting = re.sub(r" ?--(machine|set) \S+", "", " ".join(options))
        saved = self.folder / f"{model.stem} {setting}.json"
        if saved.exists():
            return "--ranges", saved
        return "--calibrate", calibration, "--save-ranges", saved

    def detector(self, *options, export="lcnn_stft"):
        model = self.data / f"{export}.onnx"
        return self.build(model, self.data / "calibration", self.clip, *SHAPE, *options)

    def logit_errors(self, program):
        with (self.data / "reference.csv").open() as file:
            logits = {row["clip"]: float(row["logit"]) for row in csv.DictReader(file)}
        lines = self.gpnpu("run", program, self.data / "clips", "--json").splitlines()
        runs = [json.loads(line) for line in lines]
        return [abs(run["outputs"]["logit"][0] - logits[Path(run["input"]).stem]) for run in runs]


def query(program, statement):
    with closing(sqlite3.connect(program.with_suffix(".db"))) as database:
        return database.execute(statement).fetchall()


def cycles(program):
    return query(program, "SELECT total_cycles FROM runs")[0][0]


def precisions(bench):
    yield "Export", "Precision", "Cycles", "On `qc-n-slow`", "Mean logit error", "Worst"
    for export in ("lcnn_stft", "lcnn_conv"):
        for precision in ("int8", "auto", "high"):
            options = () if precision == "auto" else ("--precision", precision)
            program = bench.detector(*options, export=export)
            slow = bench.detector(*options, "--machine", "qc-n-slow", export=export)
            errors = bench.logit_errors(program)
            figures = f"{statistics.mean(errors):.3f}", f"{max(errors):.2f}"
            yield f"`{export}`", f"`{precision}`", cycles(program), cycles(slow), *figures


def categories(bench):
    yield "Program", *(f"`{name}`" for name in CATEGORIES[:-1]), "Total"
    yield "Quadric's, on its own model", *QUADRIC_CYCLES
    for level, label in ((("-O0",), "`-O0`"), ((), "optimised")):
        for machine, name in (((), "qc-n"), (("--machine", "qc-n-slow"), "qc-n-slow")):
            program = bench.detector(*level, *machine)
            row = query(program, f"SELECT {', '.join(CATEGORIES)} FROM runs")[0]
            yield f"Ours, {label}, on `{name}`", *row


def regions(bench):
    yield "Region", "Cycles", "Lower bound", "Limited by"
    rows = query(
        bench.detector(),
        "SELECT region, cycles, lower_bound, limited_by FROM region_bounds ORDER BY region_index",
    )
    small = [row for row in rows if row[1] < 6000]
    yield from ((f"`{row[0]}`", *row[1:]) for row in rows if row not in small)
    for label, group in ((f"{len(small)} regions under 6,000 cycles", small), ("All", rows)):
        yield label, sum(row[1] for row in group), sum(row[2] for row in group), ""


def passes(bench):
    yield "Pass", "Cycles without it", "It saves"
    listing = bench.gpnpu("compile", "--list-passes")
    for name in re.findall(r"^(\S+) +yes ", listing, re.MULTILINE):
        without = cycles(bench.detector("--disable-pass", name))
        if abs(saved := without - cycles(bench.detector())) >= 1000:
            yield f"`{name}`", without, saved


def convolutions(bench):
    yield "Kernel", "Channels", "`qc-n`", "`qc-n-slow`", "Quadric's datasheet"
    for taps, depth in lone_convolution.DEPTHS.items():
        model, image = lone_convolution.write(bench.folder, taps)
        build = functools.partial(bench.build, model, image, image, "--precision", "int8")
        programs = build(), build("--machine", "qc-n-slow")
        figures = [query(program, lone_convolution.UTILISATION)[0][0] for program in programs]
        figures = [lone_convolution.as_on_datasheet(taps, figure) for figure in figures]
        figures.append(QUADRIC_UTILISATION[taps])
        yield f"{taps} by {taps}", f"{depth} to 64", *(f"{figure:.1f}%" for figure in figures)


def machines(bench):
    yield "Machine", "Cycles", "Of `qc-n`'s"
    choices = {
        "`qc-n`": (),
        "`qc-p`": ("--machine", "qc-p"),
        "`qc-u`": ("--machine", "qc-u"),
        "`qc-n`, two cores": ("--set", "num_cores=2"),
        "`qc-n`, four cores": ("--set", "num_cores=4"),
        "`qc-n`, eight cores": ("--set", "num_cores=8"),
        "16 PEs, 1 kB of LRM, 512 kB of OCM": SMALL,
    }
    base = cycles(bench.detector(*FAST_LINK))
    for label, options in choices.items():
        own = cycles(bench.detector(*options, *FAST_LINK))
        yield label, own, f"{own / base:.3f}"


def assumptions(bench):
    yield "Key", "On `qc-n`", "Halved", "Doubled"

    def change(key, value, machine):
        changed = cycles(bench.detector(*machine, "--set", f"{key}={value}"))
        return changed / cycles(bench.detector(*machine)) - 1

    for key, value in {**ASSUMED, "barrier_cycles": 100}.items():
        machine = ("--set", "num_cores=4") if key == "barrier_cycles" else ()
        changes = [change(key, other, machine) for other in (max(value // 2, 1), value * 2)]
        if max(map(abs, changes)) >= 0.01:
            yield f"`{key}`", value, *(f"{each:+.1%}" for each in changes)


def markdown(rows):
    head, *body = ([f"{c:,}" if isinstance(c, int) else c or "" for c in row] for row in rows)
    rule = ["---:" if re.fullmatch(r"[-+\d,.%]*", cell) else "---" for cell in body[0]]
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, rule, *body))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", help="the command to measure")
    parser.add_argument("data", type=Path, help="the folder with the detector and its clips")
    arguments = parser.parse_args()
    page = PAGE.read_text()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.gpnpu, arguments.data, Path(folder))
        for table in (precisions, categories, regions, passes, convolutions, machines, assumptions):
            mark = f"<!-- generated: {table.__name__} -->\n"
            before, after = page.split(mark)
            page = before + mark + markdown(table(bench)) + re.sub(r"\A(\|.*\n)*", "", after)
    PAGE.write_text(page)


if __name__ == "__main__":
    main()

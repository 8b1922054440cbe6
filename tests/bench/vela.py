"""Sets Arm's Vela beside gpnpu on the int8 models of ../shared/tflite, and prints a table.

Vela compiles for an Ethos-U85 with as many MACs a cycle as qc-n, and with weights in external
memory behind as fast a link. Its cycles are its own estimates, and ours are simulated. Run this
with a Python that has ethos-u-vela.
"""

import argparse
import csv
import importlib.util
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import usage

MACHINES = ["qc-n", "qc-n-slow"]
VELA_OPTIONS = [
    "--accelerator-config",
    "ethos-u85-1024",
    "--system-config",
    "U85",
    "--memory-mode",
    "Ours",
    "--optimise",
    "Performance",
]


def measure_vela(folder, scratch):
    """Its cycles, and the processor seconds that it took."""
    files = [
        folder / "model.tflite",
        "--config",
        folder.parent / "vela.ini",
        "--output-dir",
        scratch,
    ]
    used = usage.measure(sys.executable, "-m", "ethosu.vela", *files, *VELA_OPTIONS)
    with next(scratch.glob("*summary*.csv")).open() as summary:
        return round(float(next(csv.DictReader(summary))["cycles_total"])), used.processor_seconds


def measure_ours(gpnpu, folder, machine, scratch):
    program = scratch / "model.elf"
    used = usage.measure(
        gpnpu, "compile", folder / "model.tflite", "--machine", machine, "-o", program
    )
    run = subprocess.check_output(
        [gpnpu, "run", program, folder / "test/test_data_set_0", "--json"]
    )
    return json.loads(run)["cycles"], used.processor_seconds


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", type=Path)
    parser.add_argument("models", type=Path)
    arguments = parser.parse_args()
    folders = sorted(arguments.models.resolve().glob("*_int8"))
    if not folders or not importlib.util.find_spec("ethosu"):
        print(f"skipped: needs ethos-u-vela and the models in {arguments.models}")
        return
    titles = [title for name in MACHINES for title in (f"`{name}`", "÷ Vela")]
    print_row("Model", "Vela's cycles", *titles, "Vela compiles in", "We do in")
    print_row("---", *["---:"] * (len(titles) + 3))
    ratios = []
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            theirs, their_seconds = measure_vela(folder, Path(scratch))
            ours = [
                measure_ours(arguments.gpnpu.resolve(), folder, name, Path(scratch))
                for name in MACHINES
            ]
        ratios.append([cycles / theirs for cycles, _ in ours])
        cells = [cell for cycles, _ in ours for cell in (f"{cycles:,}", f"{cycles / theirs:.2f}")]
        print_row(
            f"`{folder.name}`",
            f"{theirs:,}",
            *cells,
            f"{their_seconds:.1f} s",
            f"{ours[0][1]:.1f} s",
        )
    means = [statistics.geometric_mean(column) for column in zip(*ratios, strict=True)]
    print_row(
        "Geometric mean", "", *(cell for mean in means for cell in ("", f"{mean:.2f}")), "", ""
    )


if __name__ == "__main__":
    main()

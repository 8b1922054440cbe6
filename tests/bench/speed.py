"""Sets gpnpu's speed and memory beside ONNX Runtime's, in one run: `make bench`.

Every figure is the best of several rounds, and the rounds of the things compared alternate, so
that a busy host slows both alike.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import usage

SAMPLES = 63840
SWEEP = ["pe_rows+pe_cols=4,8,16", "macs_per_pe=8,16", "lrm_size=2kB,4kB", "ocm_size=1MB,4MB",
         "ext_rd_bw=8GBps,32GBps"]  # fmt: skip


class Commands:
    """Runs gpnpu, and remembers the most memory that any command took."""

    def __init__(self, gpnpu):
        self.gpnpu = gpnpu
        self.peak_megabytes = 0.0

    def seconds(self, *commands):
        """How long the commands take, all at once."""
        start = time.perf_counter()
        with ThreadPoolExecutor(len(commands)) as pool:
            used = list(pool.map(lambda words: usage.measure(self.gpnpu, *words), commands))
        self.peak_megabytes = max(self.peak_megabytes, *(each.megabytes for each in used))
        return time.perf_counter() - start

    def without_watches(self, program):
        """A copy of the program in which the simulator counts no saturation."""
        listing = subprocess.check_output([self.gpnpu, "disasm", program], text=True)
        kept = [line for line in listing.splitlines() if not line.startswith(".watch ")]
        source, copy = program.with_suffix(".blind.s"), program.with_suffix(".blind.elf")
        source.write_text("\n".join(kept) + "\n")
        subprocess.run([self.gpnpu, "asm", source, "-o", copy], capture_output=True, check=True)
        return copy

    def has_backend(self, name, program, clip):
        command = [self.gpnpu, "run", program, clip, "--backend", name]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0


def peer_timer(model, count):
    """Times `count` float inferences on one thread. Their time does not depend on the samples."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    noise = np.random.default_rng(1).uniform(-0.1, 0.1, (1, SAMPLES)).astype(np.float32)
    inputs = {session.get_inputs()[0].name: noise}

    def seconds():
        start = time.perf_counter()
        for _ in range(count):
            session.run(None, inputs)
        return time.perf_counter() - start

    return seconds


def best_of(rounds, timers):
    times = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in timers}


def show(what, figure):
    print(f"{what:<52}{figure}", flush=True)


def measure_compiling(commands, data, folder, rounds):
    def timer(model):
        command = ["compile", data / f"{model}.onnx", "--calibrate", data / "calibration"]
        command += ["--shape", f"waveform=1x{SAMPLES}"]
        return lambda: commands.seconds([*command, "-o", folder / f"{model}.elf"])

    timers = {model: timer(model) for model in ("lcnn_stft", "lcnn_conv")}
    for model, seconds in best_of(rounds, timers).items():
        show(f"compile {model}.onnx, with calibration", f"{seconds:.2f} s")


def measure_running(commands, data, folder, rounds):
    clips = sorted((data / "clips").iterdir())
    program = folder / "lcnn_conv.elf"
    run = ["run", program, data / "clips", "--json", "--windows=first"]  # one inference a clip
    backends = [b for b in ("avx512-vnni", "avx2") if commands.has_backend(b, program, clips[0])]
    blind = commands.without_watches(program)
    timers = {
        "peer": peer_timer(data / "lcnn_conv.onnx", len(clips)),
        "one": lambda: commands.seconds([*run, "-j", 1]),
        "blind": lambda: commands.seconds(["run", blind, *run[2:], "-j", 1]),
        "profiled": lambda: commands.seconds([*run, "-j", 1, "--db", folder / "runs.db"]),
        "threads": lambda: commands.seconds([*run, data / "clips", "-j", 2]),
        "processes": lambda: commands.seconds([*run, "-j", 1], [*run, "-j", 1]),
    }
    for backend in backends[1:]:
        timers[backend] = lambda b=backend: commands.seconds([*run, "-j", 1, "--backend", b])
    best = best_of(rounds, timers)
    best[backends[0] if backends else "plain"] = best["one"]

    version = onnxruntime.__version__
    show(f"ONNX Runtime {version}, one thread", f"{best['peer'] / len(clips) * 1000:.1f} ms a clip")
    for backend in backends or ["plain"]:
        each, ratio = best[backend] / len(clips) * 1000, best[backend] / best["peer"]
        show(
            f"gpnpu run -j 1, {backend}, with decoding", f"{each:.1f} ms a clip, {ratio:.2f} times"
        )
    show("of which counting saturation adds", f"{best['one'] / best['blind'] - 1:+.1%}")
    show("the same with --db", f"{best['profiled'] / best['one'] - 1:+.1%}")
    show(
        "throughput of two threads over two processes", f"{best['processes'] / best['threads']:.2f}"
    )


def measure_sweep(commands, data, folder):
    command = ["sweep", data / "lcnn_stft.onnx", "--calibrate", data / "calibration"]
    for values in SWEEP:
        command += ["--vary", values]
    seconds = commands.seconds([*command, "-j", 2, "--db", folder / "sweep.db"])
    show("a sweep of 48 points, two threads", f"{seconds:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpnpu", help="the command to measure")
    parser.add_argument("data", type=Path, help="the folder with the detector and its clips")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if not (arguments.data / "lcnn_conv.onnx").exists():
        sys.exit(f"{arguments.data}: no lcnn_conv.onnx here; the benchmark needs the detector")
    commands = Commands(arguments.gpnpu)
    with tempfile.TemporaryDirectory() as folder:
        measure_compiling(commands, arguments.data, Path(folder), arguments.rounds)
        measure_running(commands, arguments.data, Path(folder), arguments.rounds)
        measure_sweep(commands, arguments.data, Path(folder))
    show("the most memory that a command took", f"{commands.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    main()

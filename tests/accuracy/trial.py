"""Compiles a model on some inputs and runs it on others, beside ONNX Runtime."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import numpy_helper


@dataclass
class Outcome:
    """Of one input that calibration did not see."""

    theirs: list
    ours: list
    saturated: bool
    cycles: int


def decibels(theirs, ours):
    theirs, ours = np.asarray(theirs, float), np.asarray(ours, float)
    error = np.sum((ours - theirs) ** 2)
    return 10 * np.log10(max(np.sum(theirs**2), 1e-300) / error) if error else np.inf


def write_runs(folder, runs):
    for number, inputs in enumerate(runs):
        run = folder / f"test_data_set_{number}"
        run.mkdir(parents=True)
        for index, (name, values) in enumerate(inputs.items()):
            tensor = numpy_helper.from_array(values, name)
            (run / f"input_{index}.pb").write_bytes(tensor.SerializeToString())


def try_model(gpnpu, model, calibration, fresh, *options, keep=None):
    """Returns an Outcome for each of `fresh`, and what the compiler wrote to standard error."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(keep or scratch)
        write_runs(folder / "calibration", calibration)
        write_runs(folder / "test", fresh)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        how = {"cwd": folder, "capture_output": True, "text": True, "check": False}
        words = ["compile", "model.onnx", "--calibrate", "calibration", "-o", "model.elf", *options]
        compiled = subprocess.run([gpnpu, *words], **how)
        if compiled.returncode:
            raise RuntimeError(compiled.stderr)
        ran = subprocess.run([gpnpu, "run", "model.elf", "test", "--json", "-j1"], **how)
    lines = [json.loads(line) for line in ran.stdout.splitlines()]
    if len(lines) != len(fresh) or bool(ran.returncode) != any(
        line.get("saturated") for line in lines
    ):
        raise RuntimeError(ran.stderr)
    outcomes = []
    for inputs, line in zip(fresh, lines, strict=True):
        theirs = session.run(None, inputs)
        pairs = zip(line["outputs"].values(), theirs, strict=True)
        ours = [np.reshape(values, expected.shape) for values, expected in pairs]
        outcomes.append(Outcome(theirs, ours, bool(line.get("saturated")), line["cycles"]))
    return outcomes, compiled.stderr

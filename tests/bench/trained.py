"""Measures today's kinds of model with trained weights, beside ONNX Runtime on the same files.

It makes the files in FOLDER first, downloading the weights, so run it with a Python that has
what trained_files.py needs. No figure is of an input that calibration saw.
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
import onnx
import onnxruntime
import trained_files
import usage

PEAK_MACS, LINK_BYTES = 1024, 8  # of qc-n, in a cycle
MOST_WORD_TOKENS = 64
SAME_OVERLAP = 0.5


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def read_set(folder):
    tensors = map(onnx.load_tensor, sorted(folder.glob("input_*.pb")))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}


@dataclass
class Bench:
    gpnpu: Path
    folder: Path
    pictures: Path
    scratch: Path
    options: list
    most_inputs: int | None
    saturated: int = 0

    def call(self, *words):
        """A run that saturates fails the command, but counts here as it came out."""
        words = [self.gpnpu, *map(str, words)]
        ran = subprocess.run(words, cwd=self.scratch, capture_output=True, text=True, check=False)
        said = [line for line in ran.stderr.splitlines() if ": warning: " not in line]
        marked = sum("' saturated in " in line for line in said)
        if ran.returncode and not (said and marked == len(said)):
            raise RuntimeError(ran.stderr)
        self.saturated += marked
        return ran.stdout

    def compile(self, *options, model=None):
        model = model or self.folder / "model.onnx"
        words = self.gpnpu, "compile", model, *options, *self.options, "-o", "p.elf"
        used = usage.measure(*words, cwd=self.scratch)
        allowed = 6 * model.stat().st_size / 2**20 + 500
        return f"{used.processor_seconds:.0f} s, {used.megabytes:,.0f} MB of {allowed:,.0f}"

    def inputs(self, folder):
        return sorted(folder.iterdir())[: self.most_inputs]

    def run(self, inputs):
        """Each input's first output."""
        for number, path in enumerate(inputs):
            self.call("run", "p.elf", path, f"--outputs=out{number}", "--db=runs.db")
            yield np.load(*(self.scratch / f"out{number}").glob("*/*.npy"))

    def sql(self, columns, order=""):
        """Of the runs since the last question."""
        database = self.scratch / "runs.db"
        with closing(sqlite3.connect(database)) as connection:
            query = f"SELECT {columns} FROM runs r JOIN run_bounds ON run_id = r.id {order}"
            row = connection.execute(query).fetchone()
        database.unlink()
        return row

    def against_bound(self):
        return ratio(*self.sql("max(r.total_cycles), lower_bound"), "its lower bound")


def ratio(cycles, standard, what):
    return f"{cycles:,.0f}, {cycles / standard:.2f} × {what}"


def measure_minilm(bench):
    compiling = bench.compile("--calibrate", bench.folder / "calibration")
    session, sets = session_of(bench.folder / "model.onnx"), bench.inputs(bench.folder / "test")
    cosines = []
    for feeds, ours in zip(map(read_set, sets), bench.run(sets), strict=True):
        one, other = (
            feeds["attention_mask"][0] @ x[0] for x in (ours, session.run(None, feeds)[0])
        )
        cosines.append(one @ other / np.linalg.norm(one) / np.linalg.norm(other))
    accuracy = f"least cosine {min(cosines):.4f} of {len(cosines)} sentences"
    return accuracy, bench.against_bound(), compiling


def transcribe(decoder, tokeniser, states):
    tokens = tokeniser.prefix_tokens
    while tokens[-1] != tokeniser.eos_token_id and len(tokens) < MOST_WORD_TOKENS:
        feeds = {"input_ids": np.array([tokens]), "encoder_hidden_states": states}
        logits = decoder.run(["logits"], feeds)[0][0, -1]
        tokens.append(int(logits[: tokeniser.eos_token_id + 1].argmax()))
    return tokeniser.basic_normalize(tokeniser.decode(tokens, skip_special_tokens=True)).split()


def measure_whisper(bench):
    from transformers import WhisperTokenizer

    compiling = bench.compile("--calibrate", bench.folder / "calibration")
    encoder, sets = session_of(bench.folder / "model.onnx"), bench.inputs(bench.folder / "test")
    decoder = session_of(bench.folder / "decoder_model.onnx")
    tokeniser = WhisperTokenizer.from_pretrained(bench.folder, language="en", task="transcribe")
    same = [
        transcribe(decoder, tokeniser, ours)
        == transcribe(decoder, tokeniser, encoder.run(None, feeds)[0])
        for feeds, ours in zip(map(read_set, sets), bench.run(sets), strict=True)
    ]
    return f"the same words on {sum(same)} of {len(same)} clips", bench.against_bound(), compiling


def decoded(bench, pictures, shape, options):
    bench.call("decode", *pictures, "--shape", shape, *options, "-o", "pictures.npy")
    return np.load(bench.scratch / "pictures.npy").reshape(-1, *map(int, shape.split("x")))


def measure_resnet(bench):
    options = "--mean=123.675,116.28,103.53", "--std=58.395,57.12,57.375"
    compiling = bench.compile("--calibrate", bench.pictures / "imagenet-calibration", *options)
    rows = np.loadtxt(bench.pictures / "imagenet.csv", str, delimiter=",", skiprows=1)
    rows = rows[: bench.most_inputs]
    pictures = [bench.pictures / "imagenet" / name for name in rows[:, 0]]
    session = session_of(bench.folder / "model.onnx")
    images = decoded(bench, pictures, "1x3x224x224", options)
    lines = bench.call("run", "p.elf", *pictures, "--json", "--db=runs.db").splitlines()
    ours = [np.argmax(json.loads(line)["outputs"]["logits"]) for line in lines]
    theirs = [session.run(None, {"image": image})[0].argmax() for image in images]
    shares = [100 * np.mean(rows[:, 1].astype(int) == found) for found in (ours, theirs)]
    cycles, macs = bench.sql("max(r.total_cycles), useful_macs")
    weights = sum(np.prod(x.dims) for x in onnx.load(bench.folder / "model.onnx").graph.initializer)
    return (
        "top-1 {:.1f}%, and {:.1f}% in floats".format(*shares),
        ratio(cycles, max(macs / PEAK_MACS, weights / LINK_BYTES), "its MACs or weights"),
        compiling,
    )


def perplexity(logits, tokens):
    surprises = np.logaddexp.reduce(logits, 1) - logits[np.arange(len(tokens)), tokens]
    return np.exp(surprises.mean())


def packed_bytes(path):
    """Of the 4-bit weights and their scales, as the file has them."""
    graph = onnx.load(path).graph
    names = {x for node in graph.node if node.op_type == "MatMulNBits" for x in node.input[1:]}
    return sum(len(tensor.raw_data) for tensor in graph.initializer if tensor.name in names)


def measure_smollm(bench):
    """The device takes a token a step, and ONNX Runtime all at once. The cache counts a byte for
    each number, at its longest."""
    model, context = bench.folder / "model.onnx", trained_files.CONTEXT_TOKENS
    calibration = "--calibrate", bench.folder / "calibration.npy"
    compiling = bench.compile("--stream", f"--context={context}", *calibration)
    count = min(bench.most_inputs or context, context)
    tokens = np.load(bench.folder / "test.npy")[: count + 1]
    np.save(bench.scratch / "tokens.npy", tokens[:-1])
    bench.call("run", "p.elf", "tokens.npy", "--outputs=out", "--db=runs.db")
    steps = bench.scratch.glob("out/*/logits.npy")
    steps = sorted(steps, key=lambda path: int(re.findall(r"\d+", path.parent.name)[-1]))
    ours = np.vstack([np.load(path)[0] for path in steps])
    session = session_of(model)
    pasts = {
        x.name: (1, x.shape[1], 0, x.shape[3]) for x in session.get_inputs() if "past" in x.name
    }
    feeds = {name: np.zeros(shape, np.float32) for name, shape in pasts.items()}
    feeds["input_ids"], feeds["position_ids"] = tokens[None, :-1], np.arange(count)[None]
    feeds["attention_mask"] = np.ones((1, count), np.int64)
    theirs = session.run(["logits"], feeds)[0][0]
    cache = count * sum(heads * size for _, heads, _, size in pasts.values())
    figures = (perplexity(x.astype(float), tokens[1:]) for x in (ours, theirs))
    (cycles,) = bench.sql("r.total_cycles", "ORDER BY r.id DESC")
    return (
        "perplexity {:.2f}, and {:.2f} in ONNX Runtime".format(*figures) + f", on {count} tokens",
        ratio(cycles, (packed_bytes(model) + cache) / LINK_BYTES, "its packed weights and cache"),
        compiling,
    )


def is_among(row, others):
    shared = (np.minimum(row[2:4], others[:, 2:4]) - np.maximum(row[:2], others[:, :2])).clip(0)
    both = shared.prod(1)
    either = (row[2:4] - row[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(1) - both
    return np.any((both >= SAME_OVERLAP * either) & (others[:, 5].round() == row[5]))


def measure_yolox(bench):
    options = "--colour=bgr", "--std=1", "--fit=letterbox"
    calibration = "--calibrate", bench.pictures / "coco-calibration", *options
    photos = bench.inputs(bench.pictures / "coco")
    bench.compile(*calibration, model=bench.pictures / "yolox_nano.onnx")
    bench.call("run", "p.elf", photos[0], "--db=runs.db")
    (plain,) = bench.sql("r.total_cycles")
    compiling = bench.compile(*calibration)
    session = session_of(bench.folder / "model.onnx")
    found, count = [], 0
    for image, ours in zip(
        decoded(bench, photos, "1x3x416x416", options), bench.run(photos), strict=True
    ):
        theirs = session.run(None, {session.get_inputs()[0].name: image})[0]
        found += [is_among(row, ours) for row in theirs]
        count += len(ours)
    mean, most = bench.sql("avg(r.total_cycles), max(r.total_cycles)")
    return (
        f"{sum(found)} of ONNX Runtime's {len(found)} boxes, among {count}",
        ratio(mean, plain, f"the model without them; {most / plain:.2f} × on the busiest photo"),
        compiling,
    )


MODELS = {
    "minilm": ("all-MiniLM-L6-v2, 128 tokens", measure_minilm),
    "whisper": ("Whisper-tiny's encoder", measure_whisper),
    "resnet": ("ResNet-18", measure_resnet),
    "smollm": ("SmolLM2-135M in 4 bits, the last token", measure_smollm),
    "yolox": ("YOLOX-nano with decoding and suppression", measure_yolox),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "gpnpu", "shared", "folder":
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=MODELS, nargs="+", default=MODELS)
    parser.add_argument("--inputs", type=int, help="run no more than so many of each model's")
    parser.add_argument("--options", type=str.split, default=[], help="more for gpnpu compile")
    given = parser.parse_args()
    print("| Model | Accuracy | Cycles on `qc-n` | Compiling |\n|---|---|---|---|")
    for name in given.only:
        title, measure = MODELS[name]
        folder = trained_files.make(name, given.folder, given.shared)
        with tempfile.TemporaryDirectory() as scratch:
            places = given.gpnpu, folder, given.shared / "pictures", Path(scratch)
            bench = Bench(*places, given.options, given.inputs)
            accuracy, cycles, compiling = measure(bench)
        accuracy += f"; {bench.saturated} runs saturated" if bench.saturated else ""
        print(f"| {title} | {accuracy} | {cycles} | {compiling} |", flush=True)


if __name__ == "__main__":
    main()

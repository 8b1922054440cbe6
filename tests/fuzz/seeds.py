"""seeds.py GPNPU FOLDER: makes the fuzzers' seeds, a folder for each harness.

Models are built here, one small node each, and by the import's tests. Programs, IR text and ranges
are what the command makes of the former and of the tree's own assembly files.
Nothing comes from outside the project.
"""

import shutil
import struct
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
IMAGE = [1, 4, 6, 6]
SEQUENCE = [3, 1, 2]


def floats(*shape: int) -> np.ndarray:
    return np.linspace(0.25, 1, int(np.prod(shape)), dtype=np.float32).reshape(shape)


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def branch(operator: str) -> Any:
    result = helper.make_tensor_value_info(operator, TensorProto.FLOAT, None)
    return helper.make_graph([helper.make_node(operator, ["x"], [operator])], "b", [], [result])


# Operator, the shape of its first input, its constant inputs and its attributes.
NODES: list[tuple[str, list[int], list[np.ndarray], dict[str, Any]]] = [
    *[
        (name, IMAGE, [], {})
        for name in ["Relu", "Erf", "Log", "Shape", "GlobalMaxPool", "Dropout"]
    ],
    *[(name, IMAGE, [floats(6)], {}) for name in ["Add", "Pow", "PRelu", "Max", "Less", "MatMul"]],
    *[(name, IMAGE, [], {"axis": 1}) for name in ["Softmax", "ArgMax", "Flatten", "Split"]],
    ("Conv", IMAGE, [floats(2, 2, 3, 3), floats(2)], {"group": 2, "pads": [1] * 4}),
    ("Conv", IMAGE, [floats(1, 4, 2, 2)], {"auto_pad": "SAME_UPPER", "strides": [2, 1]}),
    ("ConvTranspose", IMAGE, [floats(4, 1, 2, 2)], {"strides": [2, 2], "output_padding": [1, 0]}),
    ("MaxPool", IMAGE, [], {"kernel_shape": [2, 2], "dilations": [1, 2], "ceil_mode": 1}),
    ("AveragePool", IMAGE, [], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
    ("Gemm", [2, 3], [floats(4, 3), floats(4)], {"transB": 1, "alpha": 0.5}),
    ("BatchNormalization", IMAGE, [floats(4)] * 4, {"epsilon": 0.01}),
    ("InstanceNormalization", IMAGE, [floats(4)] * 2, {}),
    ("LayerNormalization", IMAGE, [floats(6)] * 2, {"axis": -1}),
    ("LSTM", SEQUENCE, [floats(2, 8, 2)] * 2, {"hidden_size": 2, "direction": "bidirectional"}),
    ("GRU", SEQUENCE, [floats(1, 6, 2)] * 2, {"hidden_size": 2, "linear_before_reset": 1}),
    ("ReduceMean", IMAGE, [], {"axes": [1, -1], "keepdims": 0}),
    ("ReduceSum", IMAGE, [integers(2)], {}),
    ("Reshape", IMAGE, [integers(0, -1, 3)], {}),
    ("Transpose", IMAGE, [], {"perm": [0, 2, 3, 1]}),
    ("Slice", IMAGE, [integers(5), integers(0), integers(2), integers(-2)], {}),
    ("Pad", [3, 4], [integers(1, 2, 0, 1)], {"mode": "reflect"}),
    ("Concat", [2, 3], [floats(2, 1)], {"axis": 1}),
    ("Gather", IMAGE, [integers(3, -1)], {"axis": 2}),
    ("GatherElements", [5], [integers(3, 0)], {}),
    ("ScatterND", [4, 2], [integers(1, 3).reshape(2, 1), floats(2, 2)], {}),
    ("Expand", [3, 1], [integers(2, 1, 4)], {}),
    ("Tile", [2, 3], [integers(2, 2)], {}),
    ("Unsqueeze", [2, 3], [integers(1)], {}),
    ("DepthToSpace", IMAGE, [], {"blocksize": 2, "mode": "CRD"}),
    ("Resize", IMAGE, [floats(0), np.array([1, 1, 2, 0.5], np.float32)], {"mode": "linear"}),
    ("TopK", [2, 5], [integers(2)], {}),
    ("Clip", IMAGE, [floats(), floats() * 2], {}),
    ("Cast", IMAGE, [], {"to": TensorProto.INT32}),
    ("QuantizeLinear", IMAGE, [floats(), np.array(3, np.int8)], {}),
    ("Einsum", [2, 3], [floats(4, 3)], {"equation": "...i,ji->...j"}),
    ("CumSum", [2, 5], [np.array(1, np.int64)], {"reverse": 1, "exclusive": 1}),
    ("OneHot", [3], [np.array(4, np.int64), floats(2)], {"axis": 0}),
    ("GroupNormalization", IMAGE, [floats(2)] * 2, {"num_groups": 2}),
    ("LpNormalization", [2, 5], [], {"p": 1}),
    ("DFT", [1, 8, 1], [], {"onesided": 1}),
    ("STFT", [1, 16, 1], [np.array(4, np.int64), floats(8)], {}),
    # These take only constants, so that they fold.
    ("Range", [], [floats(), floats() * 9, floats()], {}),
    ("ConstantOfShape", [], [integers(2, 3)], {"value": numpy_helper.from_array(floats(1))}),
    ("HannWindow", [], [np.array(8, np.int64)], {}),
    ("MelWeightMatrix", [], [*map(np.array, [4, 16, 8000]), floats(), floats() * 9000], {}),
    ("If", [], [np.array(True)], {"then_branch": branch("Abs"), "else_branch": branch("Neg")}),
]

TEXTS = {
    "protocol": [
        "S1 clip_1 - A04 spoof\nS2 clip_2 - - bonafide\n",
        "\ufeff# keys\r\nS1\tclip_1 alaw ita_tx A07 spoof notrim eval\r\n",
        "clip_1\nclip_2.flac\n",
    ],
    "ranges": ['{"x": [-1, 1e3], "y": [[0, 1], [-2.5, 2]]}'],
    "gdb": [
        "qSupported:swbreak+\nQStartNoAckMode\nqXfer:features:read:target.xml:0,fff\n?\ng\np20\nD",
        "qfThreadInfo\nHg2\nT1\nZ0,40000008,4\nc\nm10000000,8\ns\nz0,40000008,4\nvCont;s:1;c\nk",
        "P5=00000010\nM10000000,2:abcd\n!+\x03-$?#00\nvCont?\nc",
        "\n".join("qRcmd," + text.hex() for text in [b"help", b"pe 3", b"lrm 3 0 16", b"cycles"]),
    ],
}


def make_model(
    operator: str, shape: list[int], constants: list[np.ndarray], attributes: dict[str, Any]
) -> bytes:
    weights = [numpy_helper.from_array(value, f"c{i}") for i, value in enumerate(constants)]
    inputs = ["x"] * bool(shape) + [weight.name for weight in weights]
    outputs = ["y", "z"] if operator in ("Split", "TopK") else ["y"]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, outputs, **attributes)],
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def code_of(program: bytes) -> bytes:
    """The executable segment of an ELF32 file."""
    (table,) = struct.unpack_from("<I", program, 28)
    entry_size, count = struct.unpack_from("<HH", program, 42)
    segments = [struct.unpack_from("<8I", program, table + i * entry_size) for i in range(count)]
    return next(program[at : at + size] for _, at, _, _, size, _, flags, _ in segments if flags & 1)


def main(gpnpu: str, folder: Path) -> None:
    def place(harness: str, name: str) -> Path:
        (folder / harness).mkdir(parents=True, exist_ok=True)
        return folder / harness / name

    def command(*words: str | Path) -> str:
        """A seed that the command refuses is still a seed."""
        return subprocess.run([gpnpu, *words], capture_output=True, text=True, check=False).stdout

    for number, node in enumerate(NODES):
        name = f"{number}-{node[0]}"
        place("onnx", name).write_bytes(make_model(*node))
        options = ["-q", "--dump-after", "all", "-o", str(place("program", name))]
        dumps = command("compile", place("onnx", name), *options).split("# after ")[1:]
        for index, dump in enumerate(dumps[:1] + dumps[-1:]):
            place("ir", f"{name}-{index}").write_text("# " + dump.replace("...", "random"))
    for cores in 1, 2:
        options = ["-q", "--dump-after=all", f"--set=num_cores={cores}", "-o", "/dev/null"]
        dumps = command("compile", ROOT / "tests/fuzz/tiles.ir", *options).split("\n# after ")
        named = [dump.split("\n", 1) for dump in dumps]
        for (before, text), (name, _) in pairwise(named):
            if "core {" in text:
                following = name.replace("generate", "pipeline")
                place("tiles", f"{before}-{cores}").write_text(f"# {following} {cores}\n{text}")
    shutil.copytree(folder / "onnx", folder / "compiler")
    for harness in "onnx", "tflite":
        with tempfile.TemporaryDirectory() as cases:
            writer = ROOT / "tests" / "import" / f"{harness}_cases.py"
            subprocess.run([sys.executable, "-B", writer, cases, "1"], check=True)
            for model in Path(cases).glob("*/model.*"):
                shutil.copy(model, place(harness, model.parent.name))
    for source in [*ROOT.glob("tests/**/*.s"), *ROOT.glob("programs/examples/*.s")]:
        shutil.copy(source, place("assembly", source.name))
        command("asm", source, "-o", place("program", source.stem))
    for program in sorted((folder / "program").iterdir()):
        place("assembly", program.name).write_text(command("disasm", program))
        place("simulator", program.name).write_bytes(b"\0" + code_of(program.read_bytes()))
    for preset in ROOT.glob("isa/presets/*.ini"):
        shutil.copy(preset, place("machine", preset.name))
    for kind in ["<f4", ">f8", "<f2", "<i8", "u1", "?"]:
        array = (floats(2, 3) * 4).astype(kind)
        np.save(place("npy", array.dtype.name), array.T if kind == ">f8" else array)
        tensor = numpy_helper.from_array(array.astype(array.dtype.name), "x")
        place("tensor", array.dtype.name).write_bytes(tensor.SerializeToString())
    for harness, texts in TEXTS.items():
        for number, text in enumerate(texts):
            place(harness, str(number)).write_text(text)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

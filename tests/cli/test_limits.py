"""Input past a stated limit is refused before memory is taken for it: here under a cap of 1 GB."""

import os
import struct

from samples import DETECTOR, onnx_model, onnx_writer, write_detector
from support import GIGABYTE, CommandTest, capped

COMPILE = ("compile", "-q", "-o", "new.elf")


def npy_header(shape):
    text = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text


def nested_graphs(depth):
    """A model with an If whose branch holds an If, and so on."""
    encode, graph = onnx_writer.encode, b""
    for _ in range(depth):
        branch = encode(1, "then_branch") + encode(6, graph) + encode(20, 5)
        graph = encode(1, encode(4, "If") + encode(5, branch))
    return encode(1, onnx_writer.IR_VERSION) + encode(7, graph) + encode(8, encode(2, 17))


class LimitsTest(CommandTest):
    def setUp(self):
        super().setUp()
        write_detector(self.folder, clips=1)
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "model.elf")

    def past_limit(self, *words, naming):
        self.refused(*words, naming=naming, preexec_fn=capped())
        self.assertFalse((self.folder / "new.elf").exists())

    def huge(self, name, start=b""):
        """A file of 5 GB, which takes no room on the disk."""
        os.truncate(self.write(name, start), 5 * GIGABYTE)
        return name

    def test_size_of_each_kind_of_file(self):
        program = (self.folder / "model.elf").read_bytes()
        for words in [
            (*COMPILE, self.huge("huge.onnx", DETECTOR)),
            (*COMPILE, "model.onnx", "--ranges", self.huge("huge.json", "{")),
            (*COMPILE, "model.onnx", "--machine", self.huge("huge.ini", "pe_rows = 8\n")),
            ("run", self.huge("huge.elf", program)),
            ("run", "model.elf", self.huge("huge.npy", npy_header((GIGABYTE,)))),
            ("run", "model.elf", self.huge("huge.pb")),
            ("eval", "model.elf", "clips", "--protocol", self.huge("huge.txt", "0\n")),
            ("asm", "-o", "new.elf", self.huge("huge.s", "nop\n")),
        ]:
            with self.subTest(words[-1]):
                self.past_limit(*words, naming=[words[-1], "limit"])

    def test_nesting(self):
        self.write("deep.onnx", nested_graphs(5000))
        self.past_limit(*COMPILE, "deep.onnx", naming=["deep.onnx", "limit of 32"])
        self.write("deep.json", "[" * 100_000)
        self.past_limit(
            *COMPILE, "model.onnx", "--ranges", "deep.json", naming=["deep.json", "depth"]
        )
        self.write("deep.s", "li x1, " + "(" * 100_000)
        self.past_limit("asm", "deep.s", "-o", "new.elf", naming=["deep.s", "nested"])

    def test_count_of_nodes(self):
        one = onnx_model({"x": [1]}, [("Relu", ["x"], "y")], {"y": [1]}, {})
        # A message that is given twice is merged, so these nodes join the graph's.
        more = onnx_writer.encode(1, onnx_writer.encode(4, "Relu")) * 100_001
        self.write("many.onnx", one + onnx_writer.encode(7, more))
        self.past_limit(*COMPILE, "many.onnx", naming=["many.onnx", "100000 nodes"])

    def test_count_of_primitives(self):
        model = onnx_writer.Model()
        values = model.input("x", [1, 4])
        for _ in range(99_000):
            values = model.node("Softmax", values)
        model.output(values, [1, 4])
        self.write("many.onnx", model.to_bytes())
        self.past_limit(*COMPILE, "many.onnx", naming=["many.onnx", "131072 primitives"])

        sums = "".join(f"x{index + 1} = add x{index} x{index}\n" for index in range(131_072))
        self.write("many.ir", "x0: 1x4 = input\n" + sums)
        self.past_limit(*COMPILE, "many.ir", naming=["many.ir:131073:", "131072 nodes"])

    def test_size_of_a_tensor(self):
        vast = [1 << 20, 1 << 20]
        self.write("input.onnx", onnx_model({"x": vast}, [("Relu", ["x"], "y")], {"y": vast}, {}))
        self.past_limit(*COMPILE, "input.onnx", naming=["input.onnx", "limit"])

        model = onnx_writer.Model()
        zeros = model.node("ConstantOfShape", model.integers(*vast))
        model.output(model.node("Add", model.input("x", [1]), zeros), vast)
        self.write("constant.onnx", model.to_bytes())
        self.past_limit(*COMPILE, "constant.onnx", naming=["constant.onnx", "limit"])

        self.write("vast.npy", npy_header(tuple(vast)))
        self.past_limit("run", "model.elf", "vast.npy", naming=["vast.npy", "limit"])
        self.write("vast.pb", onnx_writer.tensor("", vast, []))
        self.past_limit("run", "model.elf", "vast.pb", naming=["vast.pb", "limit"])
        self.write("vast.s", ".data\n.zero 2000000000\n")
        self.past_limit("asm", "vast.s", "-o", "new.elf", naming=["vast.s", "268435456"])

    def test_size_of_code_is_refused_at_the_line_that_passes_it(self):
        self.write("long.s", "nop\n.zero 90000000\nnop\n")
        self.past_limit("asm", "long.s", "-o", "new.elf", naming=["long.s:2:", "64 MB"])

    def test_count_of_lines_is_refused_before_any_is_assembled(self):
        most = 8_388_608
        for ending in "\n", "\r\n", "\r":
            with self.subTest(ending):
                text = ("mistake" + ending * most).encode()
                self.write("full.s", text)
                self.refused("asm", "full.s", "-o", "new.elf", naming=["full.s:1:", "mistake"])
                self.write("long.s", text + b"nop")
                self.past_limit(
                    "asm", "long.s", "-o", "new.elf", naming=["long.s", f"{most} lines"]
                )

    def test_size_of_a_machine(self):
        for key, value in {"pe_rows": 4096, "ocm_size": "64GB", "num_cores": 1000}.items():
            with self.subTest(key):
                self.write("vast.ini", f"{key} = {value}\n")
                words = *COMPILE, "model.onnx", "--machine", "vast.ini"
                self.past_limit(*words, naming=["vast.ini", key])

"""The import as a user meets it, and the demo's stand-in for the trained detector."""

import subprocess
import sys

import numpy as np
from support import ASVSPOOF_SCRIPTS, CommandTest

sys.path.insert(0, str(ASVSPOOF_SCRIPTS))
from onnx_writer import INT64, Model, encode, repeat, tensor  # noqa: E402


class ImportTest(CommandTest):
    def test_another_value_for_a_frozen_input_is_refused(self):
        model = Model()
        model.node("TopK", model.input("x", [4]), model.input("k", [1], INT64), name="y")
        model.output("y", ["k"])
        self.write("m.onnx", model.to_bytes())
        for count in (2, 3):
            self.write(f"test_data_set_{count}/input_0.pb", tensor("x", [4], [1, 4, 2, 3]))
            self.write(f"test_data_set_{count}/input_1.pb", tensor("k", [1], [count], INT64))
        compiled = self.gpnpu("compile", "m.onnx", "--calibrate", "test_data_set_3", "-o", "m.elf")
        self.assertIn(
            "input 'k' must be known when compiling, so it is fixed at 3", compiled.stderr
        )
        self.assertEqual(self.gpnpu("run", "m.elf", "test_data_set_3").stderr, "")
        self.assertIn(
            "input 'k' is 2, but the program was compiled for 3",
            self.gpnpu("run", "m.elf", "test_data_set_2", status=1).stderr,
        )

    def test_frozen_values_in_another_order_are_refused(self):
        for length in (2, 20):  # the longer is known by its digest
            model = Model()
            data = model.input("x", [2])
            settings = model.input("settings", [length], INT64)
            sizes = [0] * (length - 2)
            parts = encode(4, "Split") + repeat(1, [data, settings])
            model.graph.append(encode(1, parts + repeat(2, (f"y{i}" for i in range(length)))))
            model.output(f"y{length - 1}", [2])
            self.write("m.onnx", model.to_bytes())
            for name, last in (("test_data_set_0", [0, 2]), ("test_data_set_1", [2, 0])):
                self.write(f"{name}/input_0.pb", tensor("x", [2], [1, 4]))
                self.write(f"{name}/input_1.pb", tensor(settings, [length], sizes + last, INT64))
            self.gpnpu("compile", "m.onnx", "--calibrate", "test_data_set_0", "-o", "m.elf")
            self.gpnpu("run", "m.elf", "test_data_set_0")
            refused = self.gpnpu("run", "m.elf", "test_data_set_1", status=1)
            self.assertRegex(refused.stderr, "input 'settings' is .* compiled for 0 ")

    def test_every_custom_operator_is_listed_even_with_an_input_left_out(self):
        model = Model()
        first = model.node("lab:First", model.input("x", [4]), "", "x")
        model.node("lab:Second", first, "", name="y")
        model.output("y", [4])
        said = self.gpnpu(
            "compile", self.write("m.onnx", model.to_bytes()), "-o", "m.elf", status=1
        )
        self.assertRegex(said.stderr, r"no kernel is loaded for lab.First.*\n.*for lab.Second")

    def write_suppression(self, reader="Identity"):
        """Boxes 0 and 1 overlap, and box 2 lies apart."""
        model = Model()
        boxes = model.constant([1, 3, 4], [0, 0, 4, 4, 0, 1, 4, 5, 9, 9, 7, 7])
        limits = model.integers(3), model.constant([1], [0.5]), model.constant([1], [0.25])
        kept = model.node("NonMaxSuppression", boxes, model.input("scores", [1, 1, 3]), *limits)
        model.node(reader, kept, name="y")
        model.output("y", ["found", 3], INT64)
        self.write("m.onnx", model.to_bytes())
        for name, scores in ("two", [0.5, 0.7, 0.9]), ("one", [0.9, 0.7, 0]), ("none", [0.1, 0, 0]):
            np.save(self.folder / f"{name}.npy", np.float32([[scores]]))

    def test_a_run_reports_only_the_boxes_that_it_kept(self):
        self.write_suppression()
        self.gpnpu("compile", "m.onnx", "--calibrate", "one.npy", "two.npy", "-o", "m.elf")
        files = "two.npy", "one.npy", "none.npy"
        runs = self.run_json("m.elf", *files, "--outputs=out", "--db=runs.db")
        self.assertEqual([run["outputs"]["y"] for run in runs], [[0, 0, 2, 0, 0, 1], [0, 0, 0], []])
        saved = sorted(np.load(path).shape for path in self.folder.glob("out/*/*.npy"))
        self.assertEqual(saved, [(0, 3), (1, 3), (2, 3)])
        shapes = self.sql("runs.db", "SELECT shape FROM outputs ORDER BY run_id")
        self.assertEqual(shapes, [("2x3",), ("1x3",), ("0x3",)])
        self.assertIn("y is empty", self.gpnpu("run", "m.elf", "none.npy").stdout)
        self.gpnpu("validate", "m.onnx", "m.elf", *files, "--min-snr=99")

    def test_a_length_survives_in_a_listing_and_on_each_core(self):
        self.write_suppression()
        options = "--calibrate", "two.npy", "--set=num_cores=2", "--cores=throughput"
        self.gpnpu("compile", "m.onnx", *options, "-o", "m.elf")
        self.assemble(self.gpnpu("disasm", "m.elf").stdout, "again.elf")
        runs = self.run_json("again.elf", "one.npy", "two.npy")
        self.assertEqual([len(run["outputs"]["y"]) for run in runs], [3, 6])

    def test_an_operator_that_would_mix_in_the_padding_is_refused(self):
        self.write_suppression("ReduceMin")
        said = self.gpnpu("compile", "m.onnx", "-o", "m.elf", status=1).stderr
        self.assertIn("(ReduceMin): it cannot take an axis whose length depends on the data", said)

    def test_the_untrained_detector_has_the_trained_ones_layers(self):
        script = ASVSPOOF_SCRIPTS / "untrained.py"
        subprocess.run([sys.executable, "-B", script, self.folder, "--clips", "1"], check=True)
        compiled = self.gpnpu(
            "compile", "untrained.onnx", "--calibrate", "calibration", "-o", "u.elf"
        )
        self.assertIn("165,888,000", compiled.stdout)
        (run,) = self.run_json("u.elf", "clips")
        self.assertEqual(set(run["outputs"]), {"score", "logit"})
        # Random weights and one clip call for wider formats than the trained detector needs.
        self.assertLess(run["cycles"], 1_000_000)

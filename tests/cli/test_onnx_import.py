"""The import as a user meets it, and the demo's stand-in for the trained detector."""

import subprocess
import sys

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
        self.assertLess(run["cycles"], 900_000)

"""The shared models that the first release got wrong, on inputs that calibration did not see.

tests/accuracy/kinds.py has other members of each kind, which need no shared data.
"""

import sys

import numpy as np
from support import GPNPU, ROOT, SHARED, CommandTest, require_shared

sys.path.append(str(ROOT / "tests" / "bench"))
import models

WRONG = SHARED / "faults" / "wrong"
LEAST_DECIBELS = 25


class FaultTest(CommandTest):
    def outcome(self, case, may_saturate=False):
        """The runs, and for each output the right values and ours, with a row for each input."""
        require_shared()
        folder, program = WRONG / case, self.folder / "p.elf"
        calibration = "--calibrate", folder / "calibration"
        said = self.gpnpu("compile", folder / "model.onnx", *calibration, "-o", program).stderr
        self.assertEqual(said, "")
        sets = sorted((folder / "test").iterdir())
        if not may_saturate:
            self.assertEqual(self.gpnpu("run", program, *sets).stderr, "")
        runs = models.json_lines(GPNPU, "run", program, *sets)
        return runs, models.pairs_of(runs, sets)

    def assert_right(self, theirs, ours):
        each_input = list(zip(theirs, ours, strict=True))
        self.assertGreaterEqual(models.least_decibels(each_input), LEAST_DECIBELS)

    def test_real_values(self):
        for case in [
            "additive_mask_input",
            "heavy_tailed_activations",
            "integer_mask_unpadded_calibration",
            "log_of_summed_exponentials",
            "log_power_floor",
            "raw_sensor_features",
            "sine_of_a_phase",
            "token_ids_beyond_calibration",
            "tokens_unseen_in_calibration",
        ]:
            with self.subTest(case):
                for pair in self.outcome(case)[1]:
                    self.assert_right(*pair)

    def test_each_part_of_an_output(self):
        for case in ["sigmoid_beside_values", "yolo_concat_head"]:
            with self.subTest(case):
                [(theirs, ours)] = self.outcome(case)[1]
                for part in [slice(4), slice(4, None)]:
                    self.assert_right(theirs[..., part], ours[..., part])

    def test_exact_values(self):
        for case in ["integer_division", "large_integers", "masked_argmax", "ties_to_even"]:
            with self.subTest(case):
                [pair] = self.outcome(case)[1]
                np.testing.assert_array_equal(*pair)

    def test_quantised_concat(self):
        [(theirs, ours)] = self.outcome("quantised_concat")[1]
        step = np.diff(np.unique(theirs)).min()
        self.assertLessEqual(abs(ours - theirs).max(), 1.001 * step)

    def test_inputs_unlike_calibration_are_right_or_flagged(self):
        runs, [pair] = self.outcome("calibrated_on_empty_scenes", may_saturate=True)
        for run, theirs, ours in zip(runs, *pair, strict=True):
            if not run.get("saturations"):
                self.assertGreaterEqual(models.least_decibels([(theirs, ours)]), LEAST_DECIBELS)

    def test_a_noisy_keyword(self):
        require_shared()
        folder = SHARED / "models" / "kws_dscnn"
        self.gpnpu("compile", folder / "model.onnx", "--calibrate", folder, "-o", "p.elf")
        (run,) = self.run_json("p.elf", SHARED / "faults" / "kws_dscnn_noisy.npy")
        self.assertEqual(np.argmax(*run["outputs"].values()), 11)

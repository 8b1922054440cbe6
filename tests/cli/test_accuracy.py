"""The detector and the other shared models, held to their errors and cycles on the simulator.

GPNPU_SLOW_TESTS=1 adds the two largest models and every precision of both exports, which take
some minutes.
"""

import csv
import os
import re
import sys
import unittest
from pathlib import Path

import numpy as np
from support import ASVSPOOF, GPNPU, ROOT, SHARED, CommandTest, require_shared

sys.path.append(str(ROOT / "tests" / "bench"))
import models

slow = unittest.skipUnless(os.environ.get("GPNPU_SLOW_TESTS"), "needs GPNPU_SLOW_TESTS=1")

# The most that each may take: the logit's mean and worst error, and cycles.
DETECTOR_LIMITS = {
    "auto": (0.2, 2.0, 800_000),
    "int8": (0.4, np.inf, 680_000),
    "high": (0.02, np.inf, 2_200_000),
}


class DetectorTest(CommandTest):
    def compile(self, export, *options):
        require_shared()
        model = ASVSPOOF / f"lcnn_{export}.onnx"
        self.gpnpu("compile", model, "--shape", "waveform=1x63840", *options)

    def check(self, export, precision, *options, limits=None):
        calibration = ["--calibrate", ASVSPOOF / "calibration"]
        self.compile(export, *calibration, "--precision", precision, *options, "-o", "p.elf")
        with open(ASVSPOOF / "reference.csv") as file:
            logits = {row["clip"]: float(row["logit"]) for row in csv.DictReader(file)}
        runs = self.run_json("p.elf", ASVSPOOF / "clips")
        errors = [abs(run["outputs"]["logit"][0] - logits[Path(run["input"]).stem]) for run in runs]
        mean, worst, cycles = limits or DETECTOR_LIMITS[precision]
        self.assertEqual(len(errors), 158)
        self.assertLessEqual(np.mean(errors), mean)
        self.assertLessEqual(max(errors), worst)
        self.assertLessEqual(runs[0]["cycles"], cycles)

    def test_default_precision_and_its_saved_ranges(self):
        self.check("stft", "auto", "--save-ranges", "ranges.json")
        self.compile("stft", "--ranges", "ranges.json", "-o", "again.elf")
        programs = [(self.folder / name).read_bytes() for name in ["p.elf", "again.elf"]]
        self.assertTrue(programs[0] == programs[1], "the ranges gave another program")

    def test_a_score_calibrated_on_one_spoof_still_reaches_one(self):
        spoof = ASVSPOOF / "calibration" / "LA_T_1251151.flac"
        self.compile("conv", "--calibrate", spoof, "-o", "p.elf")
        (run,) = self.run_json("p.elf", ASVSPOOF / "clips" / "LA_E_1340697.flac")
        self.assertGreater(run["outputs"]["score"][0], 0.99)

    def test_the_float_reference_gives_the_organisers_logits(self):
        require_shared()
        model = ASVSPOOF / "lcnn_conv.onnx"
        with open(ASVSPOOF / "reference.csv") as file:
            rows = [row for row in csv.DictReader(file) if row["organisers_logit"]]
        self.assertEqual(len(rows), 16)
        for row in rows:
            clip = ASVSPOOF / "clips" / f"{row['clip']}.flac"
            self.gpnpu("compile", model, "--shape", f"waveform=1x{row['samples']}", "-o", "p.elf")
            table = self.gpnpu("validate", model, "p.elf", clip).stdout
            logit = float(re.search(r" logit +(\S+)", table)[1])
            self.assertAlmostEqual(logit, float(row["organisers_logit"]), delta=0.001)

    def test_int8(self):
        self.check("conv", "int8")

    def test_high(self):
        self.check("conv", "high")

    @slow
    def test_the_other_export_of_each(self):
        for export, precision in [("conv", "auto"), ("stft", "int8"), ("stft", "high")]:
            with self.subTest(export=export, precision=precision):
                self.check(export, precision)

    @slow
    def test_unoptimised(self):
        for export in ["stft", "conv"]:
            with self.subTest(export=export):
                self.check(export, "auto", "-O0", limits=(0.35, 2.5, np.inf))


def tiny_budget(macs, external_bytes):
    """Twice the larger of the MACs at peak and the bytes over the link, and 15,000 cycles."""
    return 2 * max(macs / 1024, external_bytes / 8) + 15_000


class ModelTest(unittest.TestCase):
    def measure(self, name, cycles=np.inf):
        require_shared()
        result = models.measure(GPNPU, SHARED, name)
        self.assertEqual(result.saturated_runs, 0)
        self.assertGreaterEqual(result.least_decibels, 25)
        self.assertLessEqual(result.cycles, cycles)
        return result.pairs[0]

    def assert_same_classes(self, theirs, ours):
        np.testing.assert_array_equal(ours.argmax(-1), theirs.argmax(-1))

    def test_mnist(self):
        self.assert_same_classes(*self.measure("mnist"))

    # The bytes of a budget are the weights, the input and the output.
    def test_kws_dscnn(self):
        budget = tiny_budget(2_656_768, 22_016 + 490 + 12)
        self.assert_same_classes(*self.measure("kws_dscnn", budget))
        theirs, ours = self.measure("kws_dscnn_int8", budget)
        self.assert_same_classes(theirs, ours)
        self.assertLessEqual(abs(ours - theirs).max(), 2)

    def test_ad_autoencoder(self):
        theirs, ours = self.measure("ad_autoencoder_int8", tiny_budget(264_192, 264_192 + 2 * 640))
        self.assertLessEqual(abs(ours - theirs).max(), 2)

    def test_resnet8(self):
        budget = tiny_budget(12_501_632, 77_360 + 3072 + 10)
        self.assert_same_classes(*self.measure("resnet8_cifar10", budget))

    def test_mobilenet(self):
        budget = tiny_budget(7_489_664, 208_112 + 27_648 + 2)
        self.assert_same_classes(*self.measure("vww_mobilenetv1", budget))

    def test_streaming_models_step_by_step(self):
        self.measure("silero_vad")
        self.measure("gtcrn")

    def test_plate_transformer(self):
        self.assert_same_classes(*self.measure("plate_cct_transformer"))

    @slow
    def test_super_resolution(self):
        self.measure("super_resolution")

    @slow
    def test_aasist(self):
        theirs, ours = self.measure("aasist")
        clear = abs(theirs[..., 0] - theirs[..., 1]) > 1
        self.assert_same_classes(theirs[clear], ours[clear])

"""The detector and the other shared models, held to their errors and cycles on the simulator.

GPNPU_SLOW_TESTS=1 adds the two largest models and every precision of both exports, which take
some minutes.
"""

import csv
import json
import os
import sys
import unittest
import wave
from pathlib import Path

import numpy as np
from support import ASVSPOOF, GPNPU, ROOT, SHARED, CommandTest, require_shared

sys.path.append(str(ROOT / "tests" / "bench"))
import models

SLOW = os.environ.get("GPNPU_SLOW_TESTS")
slow = unittest.skipUnless(SLOW, "needs GPNPU_SLOW_TESTS=1")

# The most that each may take: the logit's mean and worst error, and cycles.
DETECTOR_LIMITS = {
    "auto": (0.12, 1.0, 620_000),
    "int8": (0.4, 6.0, 680_000),
    "high": (0.02, 0.3, 2_200_000),
}
QUIET_LIMITS = 0.2, 2.0
UNOPTIMISED_LIMITS = 0.35, 2.5, 4_700_000


def write_24_bit(path, samples):
    words = np.rint(samples * 2**23).astype("<i4")
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 3, 16000, 0, "NONE", ""))
        file.writeframes(words.view("u1").reshape(-1, 4)[:, :3].tobytes())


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
        runs = self.run_json("p.elf", ASVSPOOF / "clips", "--windows=first")
        errors = [abs(run["outputs"]["logit"][0] - logits[Path(run["input"]).stem]) for run in runs]
        mean, worst, cycles = limits or DETECTOR_LIMITS[precision]
        self.assertEqual(len(errors), 158)
        self.assertLessEqual(np.mean(errors), mean)
        self.assertLessEqual(max(errors), worst)
        self.assertLessEqual(runs[0]["cycles"], cycles)

    def compared(self, export, *words):
        """The float reference's logit and the device's, for each input."""
        model = ASVSPOOF / f"lcnn_{export}.onnx"
        lines = self.gpnpu("validate", model, "p.elf", *words, "--json").stdout.splitlines()
        runs = map(json.loads, lines[:-1])
        return np.array([run["reference"]["logit"] + run["outputs"]["logit"] for run in runs])

    def test_quiet_clips_of_24_bits(self):
        self.compile("stft", "--calibrate", ASVSPOOF / "calibration", "-o", "p.elf")
        (run,) = self.run_json("p.elf", SHARED / "faults" / "audio" / "quiet_24_bit.wav")
        self.assertAlmostEqual(run["outputs"]["logit"][0], -6.98, delta=0.5)
        self.gpnpu("decode", ASVSPOOF / "clips", "--shape", "1x63840", "-o", "clips.npy")
        clips = np.load(self.folder / "clips.npy").reshape(158, -1).astype(float)
        for decibels in [6, 12, 20]:
            for index, clip in enumerate(clips):
                write_24_bit(self.write(f"quiet/{index}.wav", b""), clip / 10 ** (decibels / 20))
            errors = abs(np.diff(self.compared("stft", "quiet")))
            self.assertEqual(len(errors), 158)
            self.assertLessEqual(errors.mean(), QUIET_LIMITS[0], decibels)
            self.assertLessEqual(errors.max(), QUIET_LIMITS[1], decibels)

    def test_default_precision_and_its_saved_ranges(self):
        self.check("stft", "auto", "--save-ranges", "ranges.json")
        self.compile("stft", "--ranges", "ranges.json", "-o", "again.elf")
        programs = [(self.folder / name).read_bytes() for name in ["p.elf", "again.elf"]]
        self.assertTrue(programs[0] == programs[1], "the ranges gave another program")

    def test_saved_ranges_give_the_same_unoptimised_program(self):
        clips = sorted((ASVSPOOF / "calibration").glob("*"))[:3]
        self.compile("stft", "-O0", "--calibrate", *clips, "--save-ranges", "r.json", "-o", "p.elf")
        self.compile("stft", "-O0", "--ranges", "r.json", "-o", "again.elf")
        programs = [(self.folder / name).read_bytes() for name in ["p.elf", "again.elf"]]
        self.assertTrue(programs[0] == programs[1], "the ranges gave another program")

    def test_a_score_calibrated_on_one_spoof_still_reaches_one(self):
        spoof = ASVSPOOF / "calibration" / "LA_T_1251151.flac"
        self.compile("conv", "--calibrate", spoof, "-o", "p.elf")
        (run,) = self.run_json("p.elf", ASVSPOOF / "clips" / "LA_E_1340697.flac")
        self.assertGreater(run["outputs"]["score"][0], 0.99)

    def test_the_float_reference_gives_the_organisers_logits(self):
        require_shared()
        with open(ASVSPOOF / "reference.csv") as file:
            rows = [row for row in csv.DictReader(file) if row["organisers_logit"]]
        self.assertEqual(len(rows), 16)
        calibration = "--calibrate", *sorted((ASVSPOOF / "calibration").iterdir())[::10]
        for row in rows[:: 1 if SLOW else 4]:
            shape = "--shape", f"waveform=1x{row['samples']}"
            self.gpnpu("compile", ASVSPOOF / "lcnn_conv.onnx", *shape, *calibration, "-o", "p.elf")
            [(logit, _)] = self.compared("conv", ASVSPOOF / "clips" / f"{row['clip']}.flac")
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
                self.check(export, "auto", "-O0", limits=UNOPTIMISED_LIMITS)


def tiny_budget(macs, external_bytes):
    """Twice the larger of the MACs at peak and the bytes over the link, and 15,000 cycles."""
    return 2 * max(macs / 1024, external_bytes / 8) + 15_000


class ModelTest(CommandTest):
    def measure(self, name, cycles=None):
        """Unless the cycles have a limit of their own, it is a tenth above the first release's."""
        require_shared()
        result = models.measure(GPNPU, SHARED, name)
        self.assertEqual(result.saturated_runs, 0)
        self.assertGreaterEqual(result.least_decibels, 25)
        self.assertLessEqual(result.cycles, cycles or 1.1 * models.FIRST_RELEASE_CYCLES[name])
        return result.pairs[0]

    def assert_same_classes(self, theirs, ours):
        np.testing.assert_array_equal(ours.argmax(-1), theirs.argmax(-1))

    def test_saved_ranges_serve_other_options(self):
        require_shared()
        folder = SHARED / "models" / "kws_dscnn"
        model, sets = folder / "model.onnx", sorted(folder.glob("test_data_set_*"))
        self.gpnpu(
            "compile", model, "--calibrate", *sets[::2], "--save-ranges=r.json", "-o", "p.elf"
        )
        self.gpnpu("compile", model, "--ranges=r.json", "-O0", "-o", "p.elf")
        self.gpnpu("validate", model, "p.elf", *sets[1::2], "--min-snr=25")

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

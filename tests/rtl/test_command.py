"""The command on the RTL: a profile like any other, two small models, and the lowering cases."""

import os
import sys
from pathlib import Path

import agreement

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
import samples  # noqa: E402
import support  # noqa: E402


class WithoutTheRtl(support.CommandTest):
    def test_the_message_says_how_to_build_it(self):
        program = self.assemble("li a7, 93\n ecall\n")
        nowhere = os.environ | {"GPNPU_RTL": str(self.folder)}
        self.refused("run", program, "--engine", "rtl", env=nowhere, naming="./bootstrap rtl")


class OnTheRtl(support.CommandTest):
    def setUp(self):
        super().setUp()
        folder = Path(os.environ.get("GPNPU_RTL", support.ROOT / "build" / "rtl"))
        support.require(any(folder.glob("8x8-4096-4194304.so")), "./bootstrap rtl")

    def test_a_run_has_a_profile_that_diff_compares(self):
        samples.write_detector(self.folder, clips=2)
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "model.elf")
        fast, rtl = (
            self.run_json("model.elf", "clips", "--engine", engine, "--db", f"{engine}.db")
            for engine in ("fast", "rtl")
        )
        self.assertEqual([run["outputs"] for run in rtl], [run["outputs"] for run in fast])
        self.assertNotEqual(rtl[0]["outputs"], rtl[1]["outputs"])
        query = "SELECT sum(total) FROM region_cycles WHERE run_id = 1"
        self.assertEqual(self.sql("rtl.db", query), [(rtl[0]["cycles"],)])
        self.gpnpu("diff", "fast.db", "rtl.db", "--threshold", "2%")

    def test_the_engines_agree_on_two_small_models(self):
        support.require_shared()
        models = agreement.shared_models(support.SHARED)
        for name in ("mnist", "kws_dscnn_int8"):
            result = agreement.measure(support.GPNPU, *models[name])
            self.assertTrue(result.holds, result.row(name))

    def test_the_engines_agree_on_a_real_model_s_warm_steps(self):
        support.require_shared()
        folder = support.SHARED / "models" / "silero_vad"
        words = "--calibrate", folder, "--stream", "--feed=stateN=state", "--output=vad.elf"
        self.gpnpu("compile", folder / "model.onnx", *words)
        stepping, rtl = (
            self.run_json("vad.elf", folder, "--steps=3", "--engine", engine)
            for engine in ("stepping", "rtl")
        )
        for ours, theirs in zip(stepping, rtl, strict=True):
            self.assertEqual(ours["outputs"], theirs["outputs"])
            self.assertAlmostEqual(ours["cycles"] / theirs["cycles"], 1, delta=0.01)

    def test_the_lowering_cases_give_the_same_bits(self):
        lines = self.gpnpu("test", "--rtl", support.ROOT / "tests/lowering", timeout=1500).stdout
        self.assertGreater(lines.count("the same bits on the RTL"), 100)

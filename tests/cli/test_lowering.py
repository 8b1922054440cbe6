"""gpnpu test, as someone outside the project would use it."""

import re
from itertools import pairwise
from xml.etree import ElementTree

from samples import DETECTOR, FIRST, noise, write_detector, write_wav
from support import ASVSPOOF, SHARED, CommandTest, require_shared

CASE = """\
x: 1x9x11x5 = input
w: 8x3x3x5 = constant random
a = conv x w
y = max a 0
output y
# AFTER: fuse-activation
# IR:
# CYCLES:
"""


class LoweringTest(CommandTest):
    def test_refresh_then_catch_a_regression(self):
        path = self.write("my cases/deep/relu.case", CASE)
        self.assertIn("0 of 1 passed", self.gpnpu("test", "my cases", status=1).stdout)
        self.assertIn("refreshed", self.gpnpu("test", "--refresh", "my cases").stdout)
        passed = self.gpnpu("test", "-q", "--random-machines", 2, "--seed", 5, path)
        self.assertEqual(passed.stdout, "1 of 1 passed\n")

        path.write_text(
            path.read_text()
            + "# OPTIONS: --disable-pass fuse-activation --disable-pass epilogues\n"
        )
        report = self.gpnpu("test", path, status=1).stdout
        self.assertIn("- y: 1x7x9x8 = conv x w low=0\n", report)
        self.assertIn("+ y: 1x7x9x8 = max a 0\n", report)
        self.assertRegex(report, r"\n +y +0 +[\d,]+ +\+\d+\n")

    def test_one_bad_case_does_not_stop_the_rest(self):
        self.write("a.case", "# CHECK: \x1b[2J\nx: 3 = input\noutput x\n")
        self.write("b.case", "x: 3 = input\r\noutput x\r\n")
        report = self.gpnpu("test", "missing.case", ".", status=1).stdout
        self.assertIn("1 of 3 passed", report)
        self.assertNotIn("\x1b", report)

    def test_line_ends_of_any_kind_read_alike(self):
        lines = ["x: 3 = input", "# A comment.", "y = neg x", "output y", "# CHECK: = abs", ""]
        for end in ["\n", "\r", "\r\n"]:
            self.write("a.case", "\ufeff" + end.join(lines))
            report = self.gpnpu("test", "a.case", status=1).stdout
            self.assertIn("a.case:5: not found, after quantise: = abs", report)

    def test_a_folder_without_cases(self):
        self.refused("test", ".", naming="holds no .case files")

    def test_a_no_break_space_is_named_and_hides_no_check(self):
        graph = "x: 3 = input\noutput x\n"
        for text in [
            graph.replace(" ", "\xa0", 1),
            *(graph + line for line in ["#\xa0CHECK: no", "\u2003# CHECK: no", "# SNR\u202f: 999"]),
        ]:
            report = self.gpnpu("test", self.write("a.case", text), status=1).stdout
            self.assertRegex(report, r"a.case:[13]: has a no-break space.*\\u[02]0")
        self.gpnpu("test", self.write("a.case", graph + "# It takes 3\xa0values.\n"))

    def test_function_tables_serve_the_smallest_lrm(self):
        for function in ["tanh", "erf"]:
            for precision in ["int8", "high"]:
                options = f"# OPTIONS: --set lrm_size=512 --precision {precision}"
                graph = f"x: 64x64 = input range=-4,4\ny = {function} x\noutput y\n"
                self.write(f"{function}-{precision}.case", graph + options)
        self.assertIn("4 of 4 passed", self.gpnpu("test", ".").stdout)

    def test_a_region_has_a_budget_of_its_own(self):
        path = self.write("a.case", CASE + "# BUDGET: 0 a*\n")
        self.gpnpu("test", "--refresh", path)
        self.gpnpu("test", path)
        text = path.read_text()
        cycles = sum(map(int, re.findall(r"(?m)^# REGION: (\d+) a", text)))
        budget = f"# BUDGET: {-(-cycles * 103 // 100)} a*"
        self.assertIn(budget, text)
        path.write_text(text.replace(budget, f"# BUDGET: {cycles - 1} a*"))
        self.assertIn(f"a* takes {cycles} cycles, over", self.gpnpu("test", path, status=1).stdout)
        path.write_text(text.replace(budget, "# BUDGET: 9999 renamed"))
        for words in [[], ["--refresh"]]:
            report = self.gpnpu("test", path, *words, status=1).stdout
            self.assertIn("no region is called renamed", report)

    def test_no_check_passes_without_being_made(self):
        tiles = "buffer x ocm tensor 256 at=0\nbuffer in lrm transient 4\n"
        tiles += "core {\n  load in[0] x[0] run=4 64:1pe:4\n}\n"
        graph = "x: 99x99 = input\ny = neg x\noutput y\n"
        for body, *lines, status, message in [
            (tiles, "PASS: allocate", "CHECK: buffer in lrm transient 4 at=0", 0, "ok"),
            (tiles, "PASS: allocate", "CHECK: absent", 1, "not found"),
            (tiles, "PASS: allocate", "CHECK-NOT: load", 1, "must not be there"),
            (tiles, "CHECK: load", "PASS: allocate", 1, "quantise does not run"),
            (tiles, "PASS: allocate", "AFTER: pipeline", "IR:", 1, "pipeline does not run"),
            (tiles, "PASS: allocate", "BUDGET: 9 *", 1, "is not run"),
            (graph, "AFTER: prefetch", "CHECK: wait", 0, "ok"),
            (graph, "AFTER: prefetch", "CHECK: absent", 1, "not found"),
            (graph, "AFTER: all", "CHECK: neg", 1, "all does not run"),
        ]:
            path = self.write("a.case", body + "".join(f"# {line}\n" for line in lines))
            self.assertIn(message, self.gpnpu("test", path, status=status).stdout, lines)

    def test_threads_keep_the_order_and_junit_keeps_names_as_text(self):
        names = ["0.case", '1 <&"\x1b>.case', *(f"{number}.case" for number in range(2, 9))]
        for name in names:
            self.write(f"all/{name}", "x: 99x99 = input\ny = neg x\noutput y\n")
        self.write(f"all/{names[1]}", "x: 3 = input\noutput x\n# CHECK: </failure>\n")
        alone = self.gpnpu("test", "all", "absent.case", "-j1", "--junit=r.xml", status=1)
        together = self.gpnpu("test", "all", "absent.case", "-j3", "--junit=r.xml", status=1)
        self.assertEqual(together.stdout, alone.stdout)
        suite = ElementTree.parse(self.folder / "r.xml").getroot()
        self.assertEqual((suite.get("tests"), suite.get("failures")), ("10", "2"))
        self.assertEqual(suite[1].get("name"), '1 <&"\\x1b>.case')
        self.assertIn("</failure>", suite[1].find("failure").text)
        cycles = int(suite[0].find("properties/property").get("value"))
        self.assertIn(f"0.case: {cycles:,} cycles", alone.stdout)
        self.refused("test", "all", "--junit=all/0.case", naming="would destroy", status=2)


class RealProgramTest(CommandTest):
    def setUp(self):
        super().setUp()
        home = self.folder / "my model"
        home.mkdir()
        write_detector(home)
        for seed in 7, 8:
            write_wav(home / f"unseen/{seed}.wav", noise(64, seed) / 2)
        words = "model.onnx --calibrate clips -o p.elf --save-ranges r.json --save-quantised saved"
        self.gpnpu("compile", *words.split(), cwd=home)

    def case(self, *lines, status=0):
        path = self.write("my model/a.case", "".join(f"# {line}\n" for line in lines))
        return self.gpnpu("test", path, "--random-machines=1", status=status).stdout

    def test_each_source_gives_the_program_that_compile_does(self):
        words = ["validate", "model.onnx", "p.elf", "unseen"]
        report = self.gpnpu(*words, cwd=self.folder / "my model").stdout
        decibels = min(map(float, re.findall(r"(?m)^(?:score|logit) .* (\S+)$", report)[-2:]))
        cycles = self.run_json("my model/p.elf", "my model/unseen")[0]["cycles"]
        for lines in [
            ["MODEL: model.onnx", "OPTIONS: --calibrate clips"],
            [
                "MODEL: model.onnx",
                f"OPTIONS: --calibrate {' '.join(f'clips/{n}.wav' for n in range(6))}",
            ],
            ["MODEL: model.onnx", "OPTIONS: --ranges r.json"],
            ["MODEL: saved", "FLOAT: model.onnx"],
        ]:
            report = self.case(*lines, "INPUTS: unseen", "SNR: 20")
            self.assertIn(f": {cycles:,} cycles, {decibels:.1f} dB\n", report, lines)
        self.assertIn(f": {cycles:,} cycles\n", self.case("MODEL: saved", "INPUTS: unseen"))

    def test_what_would_check_nothing_or_the_wrong_thing_fails(self):
        other = DETECTOR.replace(FIRST[5, 5].tobytes(), FIRST[6, 6].tobytes())
        self.write("my model/other.onnx", other)
        model, saved, inputs = "MODEL: model.onnx", "MODEL: saved", "INPUTS: unseen"
        for *lines, message in [
            (model, inputs, "need --calibrate"),
            (model, "OPTIONS: --calibrate clips", "needs '# INPUTS"),
            (model, "OPTIONS: --calibrate clips", "INPUTS: absent.wav", "absent.wav"),
            (model, "OPTIONS: --calibrate clips", inputs, "SNR: 200", "for "),
            (model, "OPTIONS: --mean 1,2", "a.case:2: --mean takes one number or three"),
            (model, "FLOAT: model.onnx", "FLOAT is for"),
            (saved, inputs, "SNR: 20", "needs '# FLOAT"),
            (saved, inputs, "CHECK-NOT: conv", "quantise does not run"),
            (saved, inputs, "FLOAT: other.onnx", "other weights"),
            (saved, inputs, "OPTIONS: --precision high", "takes no --precision"),
        ]:
            self.assertIn(message, self.case(*lines, status=1))

    def test_every_dump_of_a_real_model_goes_through_the_next_pass(self):
        require_shared()
        model = SHARED / "tflite/vww_int8/model.tflite"
        listing = self.gpnpu("compile", model, "-q", "--dump-after=all", "-o", "p.elf").stdout
        dumps = [dump.split("\n", 1) for dump in listing.split("\n# after ")]
        for (_, text), (name, after) in pairwise(dumps):
            if "core {" in text and "core {" in after:
                self.write(f"alone/{name}.case", f"{text}\n# MODEL: {model}\n# PASS: {name}\n")
        self.assertIn("8 of 8 passed", self.gpnpu("test", "alone").stdout)

    def test_the_detector_passes_its_default_accuracy(self):
        require_shared()
        clips = sorted(ASVSPOOF.glob("clips/*.flac"))[:3]
        path = self.write(
            "detector.case",
            f"# MODEL: {ASVSPOOF}/lcnn_stft.onnx\n# OPTIONS: --calibrate '{ASVSPOOF}/calibration'\n"
            + "".join(f"# INPUTS: '{clip}'\n" for clip in clips),
        )
        self.gpnpu("test", path)

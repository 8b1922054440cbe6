"""gpnpu test, as someone outside the project would use it."""

from support import CommandTest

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

        path.write_text(path.read_text() + "# OPTIONS: --disable-pass fuse-activation\n")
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

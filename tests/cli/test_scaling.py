"""How well the compiler uses a machine: cycles are deterministic, so these tests bound them."""

import itertools
import sys

from support import ASVSPOOF, ROOT, CommandTest, require_shared

sys.path.insert(0, str(ROOT / "tests" / "bench"))
import lone_convolution

FAST_LINK = ["--set", "ext_rd_bw=32GBps", "--set", "ext_wr_bw=32GBps"]
POINTS = """SELECT total_cycles, failure,
                   (SELECT group_concat(json) FROM outputs WHERE outputs.run_id = point.run_id)
            FROM sweep_points point ORDER BY position"""


class LoneConvolution(CommandTest):
    def test_utilisation(self):
        for taps, least_percent in {1: 60, 3: 88, 5: 88, 7: 92}.items():
            with self.subTest(taps=taps):
                model, image = lone_convolution.write(self.folder, taps)
                options = ["--calibrate", image, "--precision", "int8"]
                self.gpnpu("compile", model, *options, "-o", "conv.elf")
                self.gpnpu("run", "conv.elf", image, "--db", f"{taps}.db")
                [(percent,)] = self.sql(f"{taps}.db", lone_convolution.UTILISATION)
                percent = lone_convolution.as_on_datasheet(taps, percent)
                self.assertGreaterEqual(percent, least_percent)

    def test_no_side_costs_much_more_for_each_pixel(self):
        cycles = {}
        for side in 61, 64, 67, 73, 79, 80, 83, 97, 127, 129:
            model, image = lone_convolution.write(self.folder, 3, side, depth=16)
            self.gpnpu("compile", model, "--calibrate", image, "--precision=int8", "-o", "c.elf")
            self.gpnpu("run", "c.elf", image, "--db", f"{side}.db")
            query = "SELECT total FROM region_cycles WHERE region = 'conv'"
            cycles[side] = self.sql(f"{side}.db", query)[0][0] / side**2
        self.assertLessEqual(max(cycles.values()), 1.3 * min(cycles.values()), cycles)


class Detector(CommandTest):
    def sweep(self, *options):
        """The cycles of each point, all of which must give the same outputs, bit for bit."""
        require_shared()
        model = [ASVSPOOF / "lcnn_stft.onnx", "--calibrate", ASVSPOOF / "calibration"]
        self.gpnpu("sweep", *model, "--db", "sweep.db", *options)
        cycles, failures, outputs = zip(*self.sql("sweep.db", POINTS), strict=True)
        self.assertEqual(set(failures), {None})
        self.assertEqual(len(set(outputs)), 1)
        return cycles

    def test_larger_machines_pay(self):
        self.write("small.ini", "pe_rows = 4\npe_cols = 4\nlrm_size = 1kB\nocm_size = 512kB\n")
        self.write("four.ini", "num_cores = 4\n")
        machines = "machine=qc-n,qc-p,four.ini,qc-u,small.ini"
        base, wide, four, _, _ = self.sweep(*FAST_LINK, "--vary", machines)
        self.assertLessEqual(wide, 0.35 * base)
        self.assertLessEqual(four, 0.4 * base)

    def test_more_never_costs_much(self):
        grid = {
            "pe_rows+pe_cols": ["7", "8", "16"],
            "macs_per_pe": ["16", "32"],
            "lrm_size": ["1kB", "4kB"],
            "ocm_size": ["512kB", "4MB"],
            "ext_rd_bw": ["8GBps", "32GBps"],
        }
        varied = [f"--vary={key}={','.join(values)}" for key, values in grid.items()]
        places = itertools.product(*(range(len(values)) for values in grid.values()))
        cycles = dict(zip(places, self.sweep(*varied), strict=True))
        for less, more in itertools.permutations(cycles, 2):
            if all(one <= other for one, other in zip(less, more, strict=True)):
                self.assertLessEqual(cycles[more], 1.03 * cycles[less], f"{less} to {more}")

"""gpnpu sweep, on one host and in shards."""

from samples import noise, write_detector, write_split_model, write_wav
from support import CommandTest

SWEEP = ["sweep", "model.onnx", "--calibrate", "clips"]
GRID = ["--vary", "pe_rows+pe_cols=4,8", "ext_rd_bw=1GBps,8GBps", "--vary", "precision=int8,high"]
POINTS = """
    SELECT position, name, failure, total_cycles FROM study_items
    LEFT JOIN runs ON runs.id = run_id ORDER BY position
"""


class SweepTest(CommandTest):
    def setUp(self):
        super().setUp()
        write_detector(self.folder)

    def cycles_alone(self, options):
        self.gpnpu("compile", *SWEEP[1:], "-o", "p.elf", *options.split())
        return self.run_json("p.elf", "clips/0.wav")[0]["cycles"]

    def test_area_and_energy_follow_the_technology_which_resuming_heeds(self):
        words = [*SWEEP, "--vary", "ocm_size=1MB,4MB", "--db", "s.db"]
        report = self.gpnpu(*words).stdout
        self.assertRegex(report, r"against area\n *area_mm2.*\n.*ocm_size=1MB")
        self.write("ours.ini", "external_pj_per_bit = 80\n")
        for others in ["--technology", "ours.ini"], ["--engine", "stepping"]:
            self.assertNotIn("resuming", self.gpnpu(*words, *others).stderr)
        write_wav(self.folder / "clips/0.wav", noise(64, 77))
        self.assertNotIn("resuming", self.gpnpu(*words).stderr)
        small, large, ours, *_ = self.sql("s.db", "SELECT area_mm2, energy_uj FROM sweep_points")
        self.assertLess(small[0], large[0])
        self.assertEqual(ours[0], small[0])
        self.assertGreater(ours[1], small[1])
        engines = self.sql("s.db", "SELECT simulated_by FROM runs WHERE id IN (4, 5)")
        self.assertEqual(engines, [("fast",), ("stepping",)])

    def test_each_point_takes_the_cycles_that_compile_and_run_give(self):
        self.assertIn("8 of 8 points", self.gpnpu(*SWEEP, *GRID, "--db", "s.db").stdout)
        for _, name, _, cycles in self.sql("s.db", POINTS):
            side, rate, precision = (setting.split("=")[1] for setting in name.split())
            options = f"--set pe_rows={side} --set pe_cols={side} --set ext_rd_bw={rate}"
            self.assertEqual(cycles, self.cycles_alone(f"{options} --precision {precision}"))

    def test_machines_and_compiler_switches(self):
        rows = [row.split() for row in self.gpnpu("compile", "--list-passes").stdout.splitlines()]
        name = next(row[0] for row in rows if row[1] == "yes")
        grid = ["optimise=0,1", f"pass.{name}=on,off", "cores=throughput", "machine=qc-p"]
        self.gpnpu(*SWEEP, "--set", "num_cores=2", "--db", "s.db", "--vary", *grid)
        common = "--machine qc-p --set num_cores=2 --cores throughput"
        switches = [f"-O0 --enable-pass {name}", "-O0", "", f"--disable-pass {name}"]
        self.assertEqual(
            [cycles for *_, cycles in self.sql("s.db", POINTS)],
            [self.cycles_alone(f"{common} {switch}") for switch in switches],
        )

    def test_an_impossible_point_is_recorded_with_its_reason(self):
        result = self.gpnpu(*SWEEP, "--vary", "lrm_size=16,4kB", "--db", "s.db")
        self.assertIn("lrm_size=16: ", result.stderr)
        failed, fine = self.sql("s.db", POINTS)
        self.assertIn("lrm_size", failed[2])
        self.assertEqual((failed[3], fine[2]), (None, None))

    def test_slips_are_refused_before_any_work(self):
        for axes, naming in [
            ("pe_row=4,8", "pe_rows"),
            ("pe_rows", "KEY=A,B,C"),
            ("pe_rows=4,,8", "pe_rows=4,,8"),
            ("pe_rows=99,100", "99"),
            ("precision=int8,low", "low"),
            ("optimise=2", "on or off"),
            ("pass.nil=on,off", "no pass"),
            ("pe_rows=4 pe_cols+pe_rows=8", "varied already"),
        ]:
            self.refused(*SWEEP, "--db", "s.db", "--vary", *axes.split(), naming=naming)
        self.refused(*SWEEP, *GRID, "--db", "s.db", "--pin", "hiden=i8", naming="hiden")
        self.assertEqual(self.count_runs("s.db"), 0)

    def test_shards_and_resuming_give_the_same_rows(self):
        self.gpnpu(*SWEEP, *GRID, "--db", "whole.db")
        for shard in "123":
            self.gpnpu(*SWEEP, *GRID, "--db", f"{shard}.db", "--shard", f"{shard}/3", "-j1")
        self.gpnpu("merge", "all.db", "3.db", "1.db", "2.db")
        self.assertIn("3 of 8 points are done", self.gpnpu(*SWEEP, *GRID, "--db", "1.db").stderr)
        for database in ["all.db", "1.db"]:
            self.assertEqual(self.sql(database, POINTS), self.sql("whole.db", POINTS))
            self.assertEqual(self.count_runs(database), 8)

    def test_other_external_weights_are_another_sweep(self):
        for seed in [0, 0, 1]:
            write_split_model(self.folder, noise(64, seed))
            self.gpnpu("sweep", "split.onnx", "--vary", "pe_rows=4,8", "--db", "s.db")
        self.assertEqual(self.count_runs("s.db"), 4)

    def test_other_calibration_is_another_sweep(self):
        for calibration in [["--calibrate", "clips"], ["--calibrate", "clips/0.wav"], []]:
            self.gpnpu("sweep", "model.onnx", *calibration, "--vary", "pe_rows=4,8", "--db", "s.db")
        self.assertEqual(self.count_runs("s.db"), 6)

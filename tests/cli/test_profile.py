"""report, query, diff and merge, and the profile itself as the stock sqlite3 shell sees it."""

import csv
import io
import itertools
import json
import os
import re
import subprocess
from urllib.parse import unquote

import numpy as np
from samples import STREAMING
from support import ROOT, CommandTest, require_tool

SAMPLE = ROOT / "tests" / "traces" / "sample.s"
HOSTILE = "=</script><img src=x onerror=\"document.title='taken'\">\x1b[2J'--"


class ProfileTest(CommandTest):
    """Has the sample program, whose cycles grow with the first element of its input."""

    def setUp(self):
        super().setUp()
        self.gpnpu("asm", SAMPLE, "-o", "sample.elf")

    def make_input(self, repeats, name=None):
        path = self.folder / (name or f"{repeats}.npy")
        path.parent.mkdir(exist_ok=True)
        np.save(path, np.array([repeats] + [0] * 255, np.float32))
        return path

    def record(self, database, repeats, *options):
        self.gpnpu("run", "sample.elf", self.make_input(repeats), "--db", database, *options)


class Reports(ProfileTest):
    def test_trace_times_survive_perfettos_truncation_to_nanoseconds(self):
        # Some slices then start at 1,001 to 1,023 ns, where the odd ones divide badly by 1,000.
        for start_cycles in range(140, 144):
            self.record("p.db", 0, "--detail", "--set", f"ext_start_cycles={start_cycles}")
            self.gpnpu("report", "p.db", "--perfetto", "trace.json")
            events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
            for event in (event for event in events if event["ph"] == "X"):
                start, cycles = int(event["ts"] * 1000), event["args"]
                self.assertEqual(start, cycles["start_cycle"])
                self.assertEqual(start + int(event["dur"] * 1000), cycles["end_cycle"])

    def test_adjoining_slices_do_not_overlap_in_floating_point(self):
        steps = (f"region r{n}\n" + "nop\n" * (n % 7) for n in range(300))
        self.assemble("".join(steps) + "li a0, 0\nli a7, 93\necall\n")
        for clock in "1", "1.7":
            self.gpnpu("run", "program.elf", "--db", "p.db", "--set", f"clock_freq_ghz={clock}")
            self.gpnpu("report", "p.db", "--perfetto", "trace.json")
            events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
            slices = [event for event in events if event["ph"] == "X"]
            self.assertGreaterEqual(len(slices), 300)
            for first, second in itertools.pairwise(slices):
                self.assertTrue(0 <= second["ts"] - (first["ts"] + first["dur"]) < 1e-9)

    def test_the_terminal_report_and_the_summary_give_the_run(self):
        self.record("p.db", 0)
        self.record("p.db", 100)
        (first,), (second,) = self.sql("p.db", "SELECT total_cycles FROM runs")
        text = self.gpnpu("report", "p.db").stdout
        self.assertIn(f"{second:,} ", text)
        self.assertIn(f"{1e9 / second:.1f} runs a second", text)
        self.assertIn(f"2, of {first:,} to {second:,} cycles", text)
        self.assertRegex(text, r"\nmultiply .*█")
        summary = json.loads(self.gpnpu("report", "p.db", "--json", "--run", 1).stdout)
        self.assertEqual((summary["total"], summary["mac"]), (first, 40))
        self.assertEqual(summary["ExtBytes"], {"LOAD": 256, "STORE": 256})
        self.assertEqual([path.name for path in self.folder.glob("p.db*")], ["p.db"])

    def test_every_view_reads_in_the_stock_shell(self):
        shell = require_tool("sqlite3")
        self.record("p.db", 0, "--detail")
        views = self.sql("p.db", "SELECT name FROM sqlite_schema WHERE type = 'view'")
        self.assertGreater(len(views), 15)
        for (view,) in views:
            words = [shell, "-safe", self.folder / "p.db", f"SELECT * FROM {view}"]
            rows = subprocess.run(words, capture_output=True, check=True).stdout
            is_for_more = view.startswith(("sweep", "stream", "trials", "classified", "tensor_"))
            self.assertEqual(bool(rows), not is_for_more, view)

    def test_queries_print_the_same_rows_in_each_format(self):
        self.record("p.db", 0)
        as_json = json.loads(self.gpnpu("query", "p.db", "headroom", "--json").stdout)
        as_csv = csv.DictReader(
            io.StringIO(self.gpnpu("query", "p.db", "headroom", "--csv").stdout)
        )
        as_table = self.gpnpu("query", "p.db", "headroom").stdout.splitlines()[1:]
        expected = [[row["region"], str(row["cycles"])] for row in as_json]
        self.assertEqual(len(expected), 3)
        self.assertEqual([[row["region"], row["cycles"]] for row in as_csv], expected)
        self.assertEqual([line.split()[:2] for line in as_table], expected)
        self.assertIn("smallest-machine", self.gpnpu("query", "--list").stdout)

    def test_a_diff_fails_beyond_its_threshold(self):
        self.record("p.db", 0)
        self.write("old.json", self.gpnpu("report", "p.db", "--json").stdout)
        self.refused("diff", "p.db", naming="fewer than two runs")
        self.record("p.db", 10)
        (old,), (new,) = self.sql("p.db", "SELECT total_cycles FROM runs")
        growth = 100 * (new - old) / old
        self.assertRegex(self.gpnpu("diff", "p.db").stdout, rf"\nmultiply .* \+{new - old} ")
        self.gpnpu("diff", "p.db", "--threshold", growth + 0.01)
        self.gpnpu("diff", "p.db", "--before", 2, "--after", 1, "--threshold", 0)
        tighter = f"{growth - 0.01}%"
        self.refused("diff", "old.json", "p.db", "--threshold", tighter, naming="cycles grew")
        self.refused("diff", "p.db", "--threshold", "much", naming="percentage", status=2)

    def test_merging_is_harmless_twice_and_goes_on_past_an_absent_file(self):
        self.record("a.db", 0)
        self.record("b.db", 1)
        self.write("notes.txt", "notes")
        self.refused("merge", "all.db", "a.db", "notes.txt", naming="notes.txt")
        self.assertFalse((self.folder / "all.db").exists())
        self.refused("merge", "all.db", "a.db", "absent.db", naming="absent.db")
        self.assertIn("1 new", self.gpnpu("merge", "all.db", "a.db", "b.db").stdout)
        self.assertIn("0 new", self.gpnpu("merge", "-o", "all.db", "a.db", "b.db").stdout)
        self.assertEqual(self.sql("all.db", "SELECT mac FROM runs"), [(40,), (44,)])

    def test_what_is_no_profile_is_refused_in_one_line(self):
        self.write("notes.txt", "notes")
        for path in "notes.txt", "absent.db", "sample.elf", ".":
            self.refused("report", path, "--html", "page.html", naming=path)
            self.refused("query", path, "headroom", naming=path)
            self.refused("diff", path, path, naming=path)
        self.assertFalse((self.folder / "page.html").exists())


class Page(ProfileTest):
    def browse(self, database, script):
        """Opens the database's page, or else page.html, in Chromium, and evaluates `script` there.

        The script runs straight after the page's own, so nothing depends on when frames come.
        """
        browser = require_tool("chromium")
        if database:
            self.gpnpu("report", database, "--html", "page.html")
        page = (self.folder / "page.html").read_text()
        self.assertNotRegex(page, r"https?://(?!www.w3.org/2000/svg)")
        probe = f"""<script>
            const all = (selector) => [...document.querySelectorAll(selector)];
            const texts = (selector) => all(selector).map((node) => node.textContent);
            document.body.replaceChildren(encodeURIComponent(JSON.stringify({script})));
            </script></body>"""
        path = self.write("probed.html", page.replace("</body>", probe))
        options = ["--headless", "--disable-background-networking", "--dump-dom"]
        options += [f"--user-data-dir={self.folder}/browser"]
        if os.geteuid() == 0:  # Chromium refuses to run its sandbox as root
            options += ["--no-sandbox"]
        words = [browser, *options, path.as_uri()]
        dom = subprocess.run(words, capture_output=True, text=True, check=True, timeout=300).stdout
        return json.loads(unquote(re.search(r"<body>(.*?)\s*</body>", dom, re.DOTALL)[1]))

    def test_the_page_draws_sorts_and_opens_and_keeps_names_as_text(self):
        source = SAMPLE.read_text().replace('"Conv_1"', json.dumps(HOSTILE))
        self.gpnpu("asm", self.write("hostile.s", source), "-o", "sample.elf")
        clip = self.make_input(120, "<img src=x>.npy")
        self.gpnpu("run", "sample.elf", clip, "--db", "p.db", "--detail")
        seen = self.browse(
            "p.db",
            """{
            sections: all("section[id]").map((node) => node.id),
            cycles: texts(".figure b")[0],
            marks: [all(".bar").length, all("#roofline circle").length, all("#memory rect").length],
            bounded: all("#bounds circle").length,
            colours: (() => {
                const canvas = all("canvas")[0];
                const image = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
                return new Set(new Uint32Array(image.data.buffer)).size;
            })(),
            sorted: (all("#regions th")[1].click(), texts("tr.region td:first-child")),
            detail: (all("tr.region")[0].click(), texts("tr.detail")[0]),
            images: all("img").length,
            }""",
        )
        ((cycles,),) = self.sql("p.db", "SELECT total_cycles FROM runs")
        by_cycles = self.sql("p.db", "SELECT region FROM region_cycles ORDER BY total DESC")
        sections = ["cycles", "headroom", "timeline", "roofline", "bounds", "memory", "regions"]
        self.assertEqual(seen["sections"], sections)
        self.assertEqual(seen["cycles"], f"{cycles:,}")
        self.assertEqual(seen["marks"], [3, 1, 3])
        bounded = self.sql("p.db", "SELECT count(*) FROM region_bounds WHERE lower_bound > 0")
        self.assertEqual([(seen["bounded"],)], bounded)
        self.assertGreater(seen["colours"], 8)
        self.assertEqual(seen["sorted"], [name for (name,) in by_cycles])
        self.assertIn("vdot v0", seen["detail"])
        self.assertIn(HOSTILE, seen["detail"])
        self.assertEqual(seen["images"], 0)

    def test_a_region_opens_into_its_plan_and_its_tile_ir(self):
        model, clip = (SAMPLE.parent / "fixtures" / name for name in ("tiny.ir", "tiny.npy"))
        self.gpnpu("compile", model, "--calibrate", clip, "-o", "tiny.elf")
        self.gpnpu("run", "tiny.elf", clip, "--db", "p.db")
        script = """(all("tr.region").forEach((row) => row.click()),
            [texts("tr.detail").join(), texts(".tile-ir pre").join(""), texts("td")])"""
        details, tile_ir, cells = self.browse("p.db", script)
        self.assertRegex(details, r"Plan: [a-z-]+, \d+x")
        self.assertRegex(tile_ir, r"(?m)^ *call \S+ ")
        for (reason,) in self.sql("p.db", "SELECT width_reason FROM tensors"):
            self.assertIn(reason, cells)

    def test_the_page_shows_a_warm_step(self):
        np.save(self.folder / "x.npy", np.random.default_rng(0).normal(size=(4, 1, 8)).astype("f"))
        options = ["--stream", "--feed=next=state", "--calibrate=x.npy"]
        self.gpnpu("compile", self.write("m.onnx", STREAMING), *options, "-o", "p.elf")
        self.gpnpu("run", "p.elf", "x.npy", "--db", "p.db")
        self.assertEqual(self.browse("p.db", 'texts(".figure span")[0]'), "Warm cycles")

    def test_the_page_shows_a_sweep_and_an_evaluation(self):
        model, clip = (SAMPLE.parent / "fixtures" / name for name in ("tiny.ir", "tiny.npy"))
        self.gpnpu("sweep", model, "--calibrate", clip, "--vary", "num_cores=1,2", "--db", "s.db")
        marks = '[all("#study circle").length, all("#study path").length, all("canvas").length]'
        self.assertEqual(self.browse("s.db", marks), [10, 5, 1])

        self.write("first.ir", "x: 1x256 = input\nlogit: 1x1 = view x strides=0,0\noutput logit\n")
        for name, score in {"a": 5, "b": -5, "c": -3, "d": -4}.items():
            self.make_input(score, f"clips/{name}.npy")
        keys = "s a - - bonafide\ns b - A1 spoof\ns c - - bonafide\ns d - A1 spoof\n"
        self.gpnpu("compile", "first.ir", "--calibrate", "clips", "-o", "first.elf")
        self.gpnpu(
            "eval", "first.elf", "--protocol", self.write("keys", keys), "clips", "--db=e.db"
        )
        marks = '[texts("#study b"), all("#det path").length, all("#histogram rect").length]'
        self.assertEqual(self.browse("e.db", marks), [["75.00%", "0.00%", "0.0000"], 2, 4])

        self.gpnpu("report", "e.db", "--scores", "scores")
        self.gpnpu("score", "--protocol", "keys", "--scores", "scores", "--html", "page.html")
        self.assertEqual(self.browse(None, marks), [["0.00%", "0.0000"], 2, 4])

        self.write("labels.csv", "a,1\nb,0\nc,1\nd,0\n")
        self.gpnpu("eval", "first.elf", "--labels", "labels.csv", "clips", "--db=e.db")
        self.assertEqual(self.browse("e.db", 'texts("#study b")'), ["75.00%"])

"""What a run gives is exact, marked where it cannot be trusted, and never stale."""

import json
import shutil

import numpy as np
from samples import (
    DETECTOR,
    FIRST,
    copy_source,
    noise,
    onnx_model,
    onnx_writer,
    write_detector,
    write_wav,
)
from support import ASVSPOOF, SHARED, CommandTest, require_shared

LARGE = [2**31 - 1, -(2**31), 2**24 + 1, -123456789]


def copy_words(count, description):
    """Assembly for a program that copies `count` elements of 32 bits."""
    source = copy_source(2 * count).replace(f"{2 * count}]", f"{count}]")
    return source.replace(f'"type": "i16", "scale": {2**-15}', f'"type": "i32", {description}')


class IntegerTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.assemble(copy_words(4, '"whole": true'))

    def test_all_of_int32_passes_through_every_form(self):
        for kind in ["<i4", ">i8", "f8"]:
            np.save(self.write(f"in/{kind[-2:]}.npy", b""), np.array(LARGE, kind))
        np.save(self.folder / "in/rows.npy", np.array([LARGE, LARGE]))
        self.write("in/x.pb", onnx_writer.tensor("", [4], LARGE, onnx_writer.INT64))
        runs = self.run_json("program.elf", "in", "--outputs=out")
        self.assertEqual([json.dumps(run["outputs"]["copy"]) for run in runs], [str(LARGE)] * 6)
        saved = np.load(self.folder / "out/0000-f8/copy.npy")
        self.assertEqual((saved.dtype, saved.tolist()), (np.int32, LARGE))
        shown = self.gpnpu("run", "program.elf", "in/i4.npy").stdout
        self.assertIn(" ".join(map(str, LARGE)), shown)
        for value, expected in [("in/i8.npy", LARGE), (2**30 + 1, [2**30 + 1] * 4)]:
            (run,) = self.run_json("program.elf", f"--input=waveform={value}")
            self.assertEqual(run["outputs"]["copy"], expected)

    def test_an_output_is_fed_back_exactly(self):
        for step in range(3):
            self.write(
                f"test_data_set_{step}/input_0.pb",
                onnx_writer.tensor("", [4], [0] * 4 if step else LARGE, onnx_writer.INT32),
            )
        runs = self.run_json("program.elf", ".", "--feed=copy=waveform")
        self.assertEqual([run["outputs"]["copy"] for run in runs], [LARGE] * 3)

    def test_any_other_value_is_refused(self):
        for value, kind in [
            (2**31, "i8"),
            (-(2**31) - 1, "i8"),
            (2**32 - 1, "u4"),
            (3e9, "f4"),
            (0.5, "f8"),
        ]:
            np.save(self.folder / "x.npy", np.array([0, value, 0, 0], kind))
            self.refused("run", "program.elf", "x.npy", naming=["x.npy", "element 1", "int32"])
            self.refused("run", "program.elf", f"--input=waveform={value}", naming="int32")


class PartTest(CommandTest):
    """A program that copies in steps of 0.01, whose output has two parts."""

    def validate(self, boxes, scores, *options, status=0, step=0.01):
        parts = '"part_axis": 1, "parts": [[2, 1], [2, GAIN]]'.replace("GAIN", str(step / 0.01))
        source = copy_source(8).replace("[1, 8]", "[2, 4]").replace("[8]", "[2, 4]")
        self.assemble(source.replace(f"{2**-15}", f"0.01, {parts}"))
        self.write(
            "model.ir", "waveform: 2x4 = input\nless = neg waveform\ncopy = neg less\noutput copy\n"
        )
        np.save(
            self.folder / "x.npy",
            np.hstack([boxes * noise(4).reshape(2, 2), scores * noise(4, 1).reshape(2, 2)]),
        )
        return self.gpnpu("validate", "model.ir", "program.elf", "x.npy", *options, status=status)

    def test_large_values_do_not_hide_small_ones(self):
        summary = json.loads(self.validate(300, 0.03, "--json").stdout.splitlines()[-1])
        self.assertGreater(summary["errors"][0]["snr_db"], 80)
        small = np.load(self.folder / "x.npy")[:, 2:]
        expected = 10 * np.log10((small**2).sum() / ((small - small.round(2)) ** 2).sum())
        self.assertEqual(
            [(x["axis"], x["start"], x["end"]) for x in summary["parts"]], [(1, 0, 2), (1, 2, 4)]
        )
        self.assertAlmostEqual(summary["parts"][1]["snr_db"], expected, 2)
        result = self.validate(300, 0.03, "--min-snr=25", status=1)
        self.assertRegex(result.stdout, rf"copy\[:, 2:4\] .* {expected:.1f}")
        self.assertIn(f"part 2:4 along axis 1 of output 'copy' is {expected:.1f} dB", result.stderr)

    def test_a_part_that_is_all_but_zero_is_judged_by_its_own_reach(self):
        self.validate(300, 0, "--min-snr=25")
        self.validate(300, 1e-7, "--min-snr=25", step=3e-5)
        self.validate(300, 1e-7, "--min-snr=25", step=1e-10)
        self.validate(300, 2e-3, "--min-snr=25", status=1)


class SaturationTest(CommandTest):
    def setUp(self):
        super().setUp()
        write_detector(self.folder)
        np.save(self.folder / "fine.npy", noise(64, 9))
        np.save(self.folder / "loud.npy", noise(64, 9) * 1000)

    def compile(self, *options):
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf", *options)

    def test_a_clipped_input_is_named_marked_and_kept(self):
        self.compile()
        words = "p.elf", "fine.npy", "loud.npy"
        naming = ["loud.npy: input 'waveform' saturated", "--calibrate"]
        result = self.refused("run", *words, "--db=runs.db", "--outputs=out", naming=naming)
        self.assertRegex(
            result.stdout, r"^fine.npy: \S+ cycles; score .*\nloud.npy: .*; SATURATED; score"
        )
        self.assertEqual(self.count_runs("runs.db"), 2)
        self.assertEqual(
            list(self.folder.glob("out/*/*.txt")), [self.folder / "out/0001-loud/SATURATED.txt"]
        )
        self.assertTrue((self.folder / "out/0001-loud/logit.npy").exists())
        fine, loud = self.run_json(*words, status=1)
        self.assertNotIn("saturated", fine)
        self.assertEqual((loud["saturated"], loud["saturations"][0]["tensor"]), (True, "waveform"))
        self.assertEqual(list(loud["outputs"]), ["score", "logit"])
        result = self.refused("validate", "model.onnx", *words, naming=naming)
        self.assertRegex(result.stdout, r"(?s)loud.npy +logit [^\n]* SATURATED.*SNR")

    def test_a_tensor_inside_is_named(self):
        self.compile("--pin=hidden=i16:0.00005")
        np.save(self.folder / "aimed.npy", 0.45 * np.sign(FIRST[:, 0]))
        self.refused("run", "p.elf", "aimed.npy", naming="tensor 'hidden' saturated")

    def test_only_the_core_that_saturated_is_blamed(self):
        self.compile("--set=num_cores=4", "--cores=throughput")
        runs = self.run_json("p.elf", "fine.npy", "loud.npy", "fine.npy", status=1)
        self.assertEqual(["saturated" in run for run in runs], [False, True, False])

    def test_clipping_that_does_not_matter_is_quiet(self):
        self.assemble(copy_source(4000))
        np.save(self.folder / "x.npy", np.where(np.arange(4000) < 9, 1.01, noise(4000)))
        self.assertEqual(self.gpnpu("run", "program.elf", "x.npy").stderr, "")


class StaleTest(CommandTest):
    def setUp(self):
        super().setUp()
        write_detector(self.folder)

    def test_a_program_without_calibration_gives_cycles_alone(self):
        self.assertIn("warning", self.gpnpu("compile", "model.onnx", "-o", "p.elf").stderr)
        result = self.gpnpu("run", "p.elf", "clips/0.wav", "--db=runs.db")
        self.assertRegex(result.stdout, r"^clips/0.wav: [\d,]+ cycles\n$")
        self.assertIn("cycles alone", result.stderr)
        self.assertEqual(self.sql("runs.db", "SELECT * FROM outputs"), [])
        self.assertEqual(self.run_json("p.elf", "clips/0.wav")[0]["outputs"], {})
        for words in ["run p.elf clips --outputs out", "validate model.onnx p.elf clips"]:
            self.refused(*words.split(), naming="p.elf was compiled without calibration")

    def test_invented_ranges_are_not_saved_as_measured(self):
        self.write("some.json", '{"waveform": [-1, 1]}')
        for given in [[], ["--ranges=some.json"]]:
            words = ["compile", "model.onnx", *given, "--save-ranges=r.json", "-o", "p.elf"]
            self.assertIn("needs --calibrate", self.gpnpu(*words, status=2).stderr)
            self.assertFalse((self.folder / "r.json").exists())

    def test_results_stay_as_private_as_those_that_they_replace(self):
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf")
        words = ["run", "p.elf", "clips/0.wav", "--outputs=out"]
        run = self.folder / "out/0000-0"
        self.gpnpu(*words, umask=0o022)
        for path, mode in [(run / "logit.npy", 0o644), (run / "logit.npy", 0o640), (run, 0o700)]:
            path.chmod(mode)
            self.gpnpu(*words, umask=0o022)
            self.assertEqual(path.stat().st_mode & 0o777, mode)

    def test_a_model_with_other_weights_is_refused(self):
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf")
        self.write("renamed.onnx", DETECTOR)
        self.gpnpu("validate", "renamed.onnx", "p.elf", "clips")
        self.write("other.onnx", DETECTOR.replace(FIRST[5, 5].tobytes(), np.float32(1).tobytes()))
        self.write("protocol.txt", "0 bonafide\n1 spoof\n")
        for words in [
            "validate other.onnx p.elf clips",
            "eval p.elf clips --protocol protocol.txt --model other.onnx",
        ]:
            self.refused(*words.split(), naming=["other.onnx: not the model", "other weights"])

    def test_a_reused_folder_never_mixes_old_results_with_new(self):
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf", "-O0")
        write_wav(self.folder / "clips/0.wav", noise(200))
        self.gpnpu("run", "p.elf", "clips", "--outputs=out", "--dump=all")
        self.write("out/0001-1/notes.txt", "mine")
        before = sorted(self.folder.glob("out/*/*"))
        self.assemble(copy_source(64))
        for words in ["p.elf clips/0.wav", "p.elf clips/1.wav clips", "program.elf clips"]:
            self.refused("run", *words.split(), "--outputs=out", naming="mixed", status=2)
        self.assertEqual(sorted(self.folder.glob("out/*/*")), before)
        write_wav(self.folder / "clips/0.wav", noise(64))
        self.write("clips/1.wav", "broken")
        for folder in ["out", "fresh"]:
            self.gpnpu("run", "p.elf", "clips", "--outputs", folder, status=1)
        self.write("fresh/0001-1/notes.txt", "mine")
        reused, fresh = (
            {path.parts[-2:]: path.read_bytes() for path in self.folder.glob(f"{folder}/*/*")}
            for folder in ["out", "fresh"]
        )
        self.assertEqual(reused, fresh)

    def test_long_names_are_shortened_and_stay_apart(self):
        first, second = "/layer" * 60 + "a", "/layer" * 60 + "b"
        nodes = [("Sigmoid", ["x"], first), ("Neg", [first], second)]
        self.write("model.onnx", onnx_model({"x": [1, 64]}, nodes, {second: [1, 64]}, {}))
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf", "-O0")
        clip = write_wav(self.folder / ("é" * 125 + ".wav"), noise(64))
        for _ in range(2):
            self.gpnpu("run", "p.elf", clip, "--outputs=out", "--dump=all")
        signs = [np.sign(np.load(x).mean()) for x in self.folder.glob("out/0000-é*é/%2Flayer*.npy")]
        self.assertEqual(sorted(signs), [-1, 1])


class ReleasedTest(CommandTest):
    """What release 07ffd6b stored opens whole."""

    def setUp(self):
        super().setUp()
        require_shared()
        self.stored = SHARED / "released/07ffd6b"

    def test_every_file_has_a_test_here(self):
        names = "detector.elf input.pb kws_dscnn.elf kws_dscnn.ranges.json machine.ini outputs.json profile.db trials.txt"
        self.assertEqual(sorted(path.name for path in SHARED.glob("released/*/*")), names.split())

    def test_the_programs_give_their_stored_outputs(self):
        lines = (self.stored / "outputs.json").read_text().splitlines()
        for name, line in zip(
            ["kws_dscnn.elf", "detector.elf"], map(json.loads, lines), strict=True
        ):
            self.gpnpu("disasm", self.stored / name, "-o", "p.s")
            self.gpnpu("asm", "p.s", "-o", "again.elf")
            for program in [self.stored / name, "again.elf"]:
                (run,) = self.run_json(program, self.stored / line["input"])
                self.assertEqual(run["outputs"], line["outputs"])
                self.assertAlmostEqual(run["cycles"] / line["cycles"], 1, delta=0.05)

    def test_the_ranges_and_the_machine_compile(self):
        model = SHARED / "models/kws_dscnn/model.onnx"
        files = (
            "--ranges",
            self.stored / "kws_dscnn.ranges.json",
            "--machine",
            self.stored / "machine.ini",
        )
        self.gpnpu("compile", model, *files, "-o", "p.elf")
        self.assertIn(".machine ext_rd_bw = 32GBps", self.gpnpu("disasm", "p.elf").stdout)
        self.gpnpu("validate", model, "p.elf", self.stored / "input.pb", "--min-snr=25")

    def test_the_profile_keeps_every_row_when_it_is_read_added_to_and_merged(self):
        shutil.copyfile(self.stored / "profile.db", self.folder / "old.db")
        tables = self.sql(
            "old.db", "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')"
        )
        queries = [
            "SELECT {} FROM {}".format(
                ", ".join(
                    f'"{x}"'
                    for (x,) in self.sql("old.db", "SELECT name FROM pragma_table_info(?)", table)
                ),
                table,
            )
            for (table,) in tables
        ]
        before, runs = (
            [set(self.sql("old.db", query)) for query in queries],
            self.count_runs("old.db"),
        )
        self.assertIn(
            "data_external", self.gpnpu("report", self.stored / "profile.db", "--run=1").stdout
        )
        self.gpnpu("merge", "merged.db", self.stored / "profile.db")
        self.gpnpu("run", self.stored / "kws_dscnn.elf", self.stored / "input.pb", "--db=old.db")
        self.assertEqual([self.count_runs(x) for x in ["merged.db", "old.db"]], [runs, runs + 1])
        for query, rows in zip(queries, before, strict=True):
            self.assertLessEqual(rows, set(self.sql("old.db", query)), query)

    def test_the_trials_get_their_stored_scores(self):
        words = "eval", self.stored / "detector.elf", "--protocol", self.stored / "trials.txt"
        self.gpnpu(*words, ASVSPOOF / "clips", "--windows=first", "--db=new.db")
        shutil.copyfile(self.stored / "profile.db", self.folder / "old.db")
        scores = "SELECT trial, score FROM trials ORDER BY trial"
        self.assertEqual(self.sql("new.db", scores), self.sql("old.db", scores))

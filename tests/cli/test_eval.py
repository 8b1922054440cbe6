"""gpnpu eval, mostly with a program whose logit is its clip's first sample."""

import os
import signal
import sqlite3
import sys
from contextlib import closing

import numpy as np
from samples import DETECTOR, copy_source, noise, onnx_model, write_detector, write_wav
from support import ASVSPOOF, GPNPU, ROOT, CommandTest, require_shared, require_tool

sys.path.append(str(ROOT / "tests" / "bench"))
import usage

# One spoof outscores one bona fide trial, so the equal error rate is 1 in 4.
TRIALS = [
    ("LA_E_1", "-", "bonafide", 0.75),
    ("LA_E_2", "A07", "spoof", -0.5),
    ("LA_E_3", "-", "bonafide", 0.5),
    ("LA_E_4", "A07", "spoof", -0.25),
    ("LA_E_5", "-", "bonafide", 0.375),
    ("LA_E_6", "A08", "spoof", 0.25),
    ("LA_E_7", "-", "bonafide", 0.125),
    ("LA_E_8", "A08", "spoof", -0.125),
]
SCORES = [(name, score) for name, _, _, score in TRIALS]
EVAL = ["eval", "program.elf", "--protocol", "protocol.txt", "clips"]


def protocol(row="LA_0001 {name} - {attack} {key}\n"):
    return "".join(row.format(name=n, attack=a, key=k) for n, a, k, _ in TRIALS)


class EvalTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.assemble(copy_source(4, output="logit", kept=1))
        self.write("protocol.txt", protocol())
        for name, score in SCORES:
            write_wav(self.folder / f"clips/{name}.wav", [score, 0, 0.5, 0])

    def scores(self):
        lines = (self.folder / "scores.txt").read_text().splitlines()
        return [(name, float(score)) for name, score in map(str.split, lines)]

    def many_trials(self, count):
        for index in range(count):
            clip = self.folder / f"clips/T{index}.wav"
            if not clip.exists():
                clip.symlink_to(f"{TRIALS[index % 8][0]}.wav")
        rows = (f"S T{index} - {' '.join(TRIALS[index % 8][1:3])}\n" for index in range(count))
        self.write("protocol.txt", "".join(rows))

    def test_scores_and_rates(self):
        report = self.gpnpu(*EVAL, "--scores", "scores.txt").stdout
        self.assertEqual(self.scores(), SCORES)
        self.assertRegex(report, r"(?i)accuracy.*87\.5")
        self.assertRegex(report, r"(?i)equal error rate.*25\.0")
        self.assertRegex(report, r"A07 .* 0\.0")
        self.assertRegex(self.gpnpu(*EVAL, "--threshold", "0.6").stdout, r"(?i)accuracy.*62\.5")

    def test_every_form_of_protocol_gives_the_same_report(self):
        clean = self.gpnpu(*EVAL).stdout
        for text in [
            protocol("LA_0001 {name} alaw ita_tx {attack} {key} notrim eval\n"),
            protocol("LA_0001 {name} nocodec vcc2020 {attack} {key} notrim eval vocoder - - - -\n"),
            protocol("E_1 {name} F - 0 - AC1 {attack} {key} -\n"),
            "\ufeff# keys\r\n\r\n" + protocol("  -\t{name}\t-\t{attack}\t{key} # seen\r\n"),
            "speaker,trial,codec,attack,key\n" + protocol('"S 1",{name},,{attack},{key}\n'),
            protocol().upper().rstrip(),
            protocol().lower(),
        ]:
            self.write("protocol.txt", text)
            self.assertEqual(self.gpnpu(*EVAL, "--subset", "all").stdout, clean, text)

    def test_a_bare_list_gives_scores_only(self):
        self.write("protocol.txt", protocol("{name}\n"))
        self.assertNotIn("Accuracy", self.gpnpu(*EVAL, "--scores", "scores.txt").stdout)
        self.assertEqual(self.scores(), SCORES)

    def test_what_is_refused_before_any_work(self):
        self.refused(*EVAL, "--output", "score", naming=["'score'", "'logit'"])
        self.refused(*EVAL[:-1], "absent", naming="absent")
        self.refused(*EVAL[:-1], ".", "--scores", "scores.txt", naming="no clip for any trial")
        self.write("protocol.txt", protocol() + "LA_0001 LA_E_1 - - bonafid\n")
        self.refused(*EVAL, "--scores", "scores.txt", naming="protocol.txt: line 9")
        self.write("protocol.txt", "# nothing\n")
        self.refused(*EVAL, naming="no trials")
        self.assemble(copy_source(4))
        self.refused(*EVAL, naming="not a score")
        self.assertFalse((self.folder / "scores.txt").exists())

    def test_a_pair_of_logits_scores_by_their_difference(self):
        self.assemble(copy_source(4, kept=2))
        self.gpnpu(*EVAL, "--scores", "scores.txt")
        self.assertEqual(self.scores(), [(name, -score) for name, score in SCORES])

    def test_a_failed_trial_is_reported_and_retried_alone(self):
        clip = self.folder / "clips/LA_E_3.wav"
        clip.rename(self.folder / "aside")
        result = self.gpnpu(*EVAL, "--db", "e.db", "--scores", "scores.txt", status=1)
        self.assertIn("LA_E_3: no clip", result.stderr)
        self.assertEqual(self.scores(), SCORES[:2] + SCORES[3:])
        (self.folder / "aside").rename(clip)
        result = self.gpnpu(*EVAL, "--db", "e.db", "--scores", "scores.txt")
        self.assertIn("7 of 8 trials are done", result.stderr)
        self.assertEqual((self.scores(), self.count_runs("e.db")), (SCORES, 8))

    def test_a_bad_clip_gets_no_score_and_a_silent_one_a_warning(self):
        write_wav(self.folder / "clips/LA_E_1.wav", [])
        cut = write_wav(self.folder / "clips/LA_E_2.wav", [0.5, 0, 0.5, 0] * 9)
        cut.write_bytes(cut.read_bytes()[:50])
        write_wav(self.folder / "clips/LA_E_3.wav", [0.5] * 4)
        said = self.gpnpu(*EVAL, "--scores", "scores.txt", status=1).stderr
        self.assertRegex(said, r"1.wav: .*empty\n.*2.wav: .*cut short.*\n.*3.wav: .*silent")
        self.assertEqual(self.scores(), SCORES[2:])

    def test_other_clips_or_another_program_start_afresh(self):
        self.gpnpu(*EVAL, "--db", "e.db")
        (self.folder / "clips").rename(self.folder / "others")
        self.gpnpu(*EVAL[:-1], "others", "--db", "e.db")
        self.assemble(copy_source(4, kept=2))
        self.gpnpu(*EVAL[:-1], "others", "--db", "e.db")
        self.assertEqual(self.count_runs("e.db"), 24)

    def test_a_replaced_clip_is_scored_again_and_the_later_score_wins_a_merge(self):
        words = [*EVAL, "--db", "e.db", "--scores", "scores.txt"]
        self.gpnpu(*words)
        self.gpnpu("merge", "before.db", "e.db")
        clip = self.folder / "clips/LA_E_1.wav"
        was = clip.stat()
        write_wav(clip, [-0.75, 0, 0.5, 0])
        os.utime(clip, ns=(was.st_atime_ns, was.st_mtime_ns))
        (self.folder / "clips/LA_E_2.wav").touch()
        self.assertIn("7 of 8 trials are done", self.gpnpu(*words).stderr)
        expected = [("LA_E_1", -0.75), *SCORES[1:]]
        self.assertEqual((self.scores(), self.count_runs("e.db")), (expected, 8))

        for sources in ["e.db", "before.db"], ["before.db", "e.db"]:
            self.gpnpu("merge", f"from-{sources[0]}", *sources)
            self.assertEqual(
                self.sql(f"from-{sources[0]}", "SELECT trial, score FROM trials"), expected
            )
        clip.unlink()
        self.gpnpu(*words, status=1)
        self.assertEqual(self.scores(), SCORES[1:])

    def test_a_trial_that_is_listed_twice_counts_once(self):
        clean = self.gpnpu(*EVAL).stdout
        self.write(
            "protocol.txt", protocol() * 2 + "S la_e_2 - A07 spoof\nS LA_E_2.wav - A07 spoof"
        )
        result = self.gpnpu(*EVAL, "--scores", "scores.txt")
        self.assertIn("line 9: LA_E_1 is listed twice", result.stderr)
        self.assertEqual((result.stdout, self.scores()), (clean, SCORES))
        self.write("protocol.txt", protocol() + "S LA_E_2 - - bonafide\n")
        self.refused(*EVAL, naming=["line 9: LA_E_2 is listed twice", "line 2"])

    def test_nothing_scores_with_an_uncalibrated_program_or_one_that_failed(self):
        self.gpnpu(*EVAL, "--db", "e.db")
        with closing(sqlite3.connect(self.folder / "e.db")) as connection, connection:
            connection.execute("UPDATE programs SET calibrated = 0")  # as version 1 allowed
        self.assertNotIn("Accuracy", self.gpnpu("report", "e.db").stdout)
        self.refused("report", "e.db", "--scores", "scores.txt", naming="without calibration")

        self.assemble(copy_source(4, output="logit", kept=1).replace("li a0, 0", "li a0, 3"))
        result = self.gpnpu(*EVAL, status=1)
        self.assertIn("0 of 8 trials done", result.stdout)
        self.assertIn("exited with status 3", result.stdout)
        write_detector(self.folder)
        self.gpnpu("compile", "model.onnx", "-o", "program.elf")
        self.refused(*EVAL, naming="without calibration")

    def test_a_long_clip_is_scored_by_all_its_windows(self):
        write_wav(self.folder / "clips/LA_E_1.wav", [0.75, 0, 0, 0, -0.5, 0, 0.125, 0, 0, 0.25])
        for words, score in [([], 0.125), (["--windows=min"], -0.5), (["--windows=first"], 0.75)]:
            self.gpnpu(*EVAL, *words, "--scores", "scores.txt", "--db", "e.db")
            self.assertEqual(self.scores(), [("LA_E_1", score), *SCORES[1:]])
        self.gpnpu("merge", "all.db", "e.db")
        starts = (
            "SELECT round(start_seconds * 16000) FROM run_log WHERE study_id = 1 AND position = 0"
        )
        self.assertEqual(self.sql("all.db", starts), [(0,), (4,), (6,)])
        self.assertEqual(self.count_runs("all.db"), 28)

    def test_a_killed_evaluation_resumes(self):
        self.many_trials(3000)
        for stop in [signal.SIGKILL, signal.SIGINT]:
            goal = self.count_runs("e.db") + 20
            process = self.start(*EVAL, "--db", "e.db", "--scores", "scores.txt")
            self.wait_until(lambda goal=goal: self.count_runs("e.db") > goal, "some trials")
            process.send_signal(stop)
            self.assertEqual(process.wait(60), -stop)
            self.assertEqual(self.sql("e.db", "PRAGMA integrity_check"), [("ok",)])
            self.assertFalse((self.folder / "scores.txt").exists())
        self.assertIn(
            "resuming", self.gpnpu(*EVAL, "--db", "e.db", "--scores", "scores.txt").stderr
        )
        self.assertEqual(self.scores(), [(f"T{n}", SCORES[n % 8][1]) for n in range(3000)])
        self.assertEqual(self.count_runs("e.db"), 3000)

    def test_memory_does_not_grow_with_the_trials(self):
        def peak_megabytes(count):
            self.many_trials(count)
            # A sanitizer would otherwise hold freed memory back.
            quick_reuse = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"
            environment = {**os.environ, "ASAN_OPTIONS": quick_reuse}
            words = [GPNPU, *EVAL, "-j2", "--scores", "scores.txt"]
            peak = usage.measure(*words, cwd=self.folder, env=environment).megabytes
            self.assertEqual(len(self.scores()), count)
            return peak

        require_tool("time")
        few = peak_megabytes(2000)
        self.assertLess(peak_megabytes(20000), few + 8)

    def test_shards_merge_into_the_whole(self):
        whole = self.gpnpu(*EVAL, "--db", "whole.db").stdout
        for shard in "123":
            self.gpnpu(*EVAL, "--db", f"{shard}.db", "--shard", f"{shard}/3")
        self.assertEqual([self.count_runs(f"{shard}.db") for shard in "123"], [3, 3, 2])
        self.assertIn("2/3", self.gpnpu("merge", "all.db", "1.db", "3.db", status=1).stderr)
        self.gpnpu("merge", "all.db", "1.db", "2.db", "3.db")
        self.assertEqual(self.gpnpu(*EVAL, "--db", "all.db").stdout, whole)
        self.assertEqual(self.count_runs("all.db"), 8)

    def test_the_agreement_with_float_and_the_choice_of_output(self):
        logits = write_detector(self.folder)
        self.write("protocol.txt", "".join(f"{n} bonafide\n" for n in range(len(logits))))
        clips = [f"clips/{n}.wav" for n in range(len(logits))]
        self.gpnpu("compile", "model.onnx", "--calibrate", *clips, "-o", "program.elf")
        self.assertIn("float", self.gpnpu(*EVAL, "--model", "model.onnx", "--db", "e.db").stdout)
        rows = self.sql("e.db", "SELECT score, float_score FROM trials ORDER BY position")
        for (score, float_score), logit in zip(rows, logits, strict=True):
            self.assertAlmostEqual(float_score, logit, delta=1e-5)
            self.assertAlmostEqual(score, logit, delta=0.05)
        self.gpnpu(*EVAL, "--output", "score", "--db", "e.db")
        studies = self.sql("e.db", "SELECT score_output, threshold FROM studies ORDER BY id")
        self.assertEqual(studies, [("logit", 0), ("score", 0.5)])


class OwnLengths(CommandTest):
    """With a model whose logit is the mean, or the sum, of a clip's positive samples."""

    LENGTHS = 40, 64, 64, 100, 333, 2000
    WORDS = "eval", "model.onnx", "--protocol", "keys", "clips", "--calibrate", "calibration"

    def setUp(self):
        super().setUp()
        self.clips = [noise(length, seed) for seed, length in enumerate(self.LENGTHS)]
        for index, clip in enumerate(self.clips):
            write_wav(self.folder / f"clips/{index}.wav", clip)
        for seed in range(12):
            write_wav(self.folder / f"calibration/{seed}.wav", noise(50 + seed, 99 + seed) * 1.5)
        self.write("keys", "".join(f"{index} bonafide\n" for index in range(len(self.clips))))

    def check(self, operator, pool):
        nodes = [("Relu", ["x"], "positive"), (operator, ["positive"], "logit")]
        self.write("model.onnx", onnx_model({"x": [1, "n"]}, nodes, {"logit": [1, 1]}, {}))
        self.gpnpu(*self.WORDS, "--model", "model.onnx", "--db", "e.db")
        rows = self.sql("e.db", "SELECT score, float_score FROM trials ORDER BY position")
        for (score, float_score), clip in zip(rows, self.clips, strict=True):
            expected = pool(np.maximum(clip, 0))
            self.assertAlmostEqual(float_score / expected, 1, delta=1e-4)
            self.assertAlmostEqual(score / expected, 1, delta=0.02)

    def test_each_clip_runs_whole_and_equal_lengths_share_a_program(self):
        self.check("ReduceMean", np.mean)
        shapes = self.sql("e.db", "SELECT shape FROM program_tensors WHERE role = 'input'")
        self.assertEqual(sorted(shapes), sorted((f"1x{n}",) for n in set(self.LENGTHS)))

        self.write("clips/3.wav", "no audio")
        result = self.gpnpu(*self.WORDS, "--model", "model.onnx", "--db", "e.db", status=1)
        self.assertIn("5 of 6 trials are done", result.stderr)
        self.assertIn("5 of 6 trials done, 1 failed", result.stdout)
        self.assertIn("--shape", self.gpnpu(*self.WORDS, "--windows=min", status=1).stderr)
        self.refused(*self.WORDS, "--model", "keys", naming="--model", status=2)
        self.refused("eval", "p.elf", *self.WORDS[2:], naming="compiled already", status=2)

    def test_a_sum_that_grows_with_the_length_comes_out_right(self):
        self.check("ReduceSum", np.sum)

    def test_a_fixed_shape_means_windows(self):
        self.write("model.onnx", DETECTOR)
        self.gpnpu(*self.WORDS, "--db", "e.db")
        self.assertEqual(self.sql("e.db", "SELECT count(*) FROM programs"), [(1,)])
        self.assertEqual(self.count_runs("e.db"), sum(-(-n // 64) for n in self.LENGTHS))

    def test_one_calibration_of_the_detector_serves_another_length(self):
        require_shared()
        words = ["compile", ASVSPOOF / "lcnn_conv.onnx", "-o", "p.elf", "--quiet"]
        clip = min((ASVSPOOF / "calibration").iterdir())
        self.gpnpu(*words, "--shape", "1x32000", "--calibrate", clip, "--save-ranges", "r.json")
        self.assertEqual(self.gpnpu(*words, "--shape", "1x23456", "--ranges", "r.json").stderr, "")

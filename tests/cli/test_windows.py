"""A clip that is longer than the program's input is covered by windows."""

import json
import os
import re
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose
from samples import (
    FIRST,
    STREAMING,
    copy_source,
    detector_logit,
    noise,
    tensor_proto,
    write_detector,
    write_wav,
)
from support import ASVSPOOF_SCRIPTS, GPNPU, CommandTest, require_tool


class WindowTest(CommandTest):
    def test_windows_lie_back_to_back_and_the_last_ends_with_the_clip(self):
        self.assemble(copy_source(4000))
        for length, starts in {
            4001: [0, 1],
            8000: [0, 4000],
            8001: [0, 4000, 4001],
            30000: [*range(0, 28000, 4000), 26000],
        }.items():
            write_wav(self.folder / "a.wav", noise(length))
            (run,) = self.run_json("program.elf", "a.wav", "-j3")
            self.assertEqual(run["outputs"], run["windows"][0]["outputs"])
            assert_allclose([x["start_seconds"] * 16000 for x in run["windows"]], starts)
            for start, window in zip(starts, run["windows"], strict=True):
                self.assertEqual(window["cycles"], run["cycles"])
                assert_allclose(window["outputs"]["copy"], noise(length)[start:][:4000], atol=1e-8)

    def test_each_window_is_shown_recorded_and_saved(self):
        self.assemble(copy_source(4000))
        write_wav(self.folder / "clips/a.wav", noise(10000))
        write_wav(self.folder / "clips/b.wav", noise(4000))
        result = self.gpnpu("run", "program.elf", "clips", "--db=runs.db", "--outputs=out")
        self.assertEqual(result.stderr, "")
        names = [f"clips/a.wav at {start} s" for start in ["0.00", "0.25", "0.38"]]
        shown = [line.partition(":")[0] for line in result.stdout.splitlines()]
        self.assertEqual(shown, [*names, "clips/b.wav"])
        self.assertEqual(
            self.sql("runs.db", "SELECT input, start_seconds FROM runs ORDER BY id"),
            [("clips/a.wav", 0), ("clips/a.wav", 0.25), ("clips/a.wav", 0.375), ("clips/b.wav", 0)],
        )
        saved = sorted(os.listdir(self.folder / "out"))
        self.assertEqual(saved, ["0000-a", "0000-a-0001", "0000-a-0002", "0001-b"])
        assert_allclose(np.load(self.folder / "out/0000-a-0002/copy.npy"), noise(10000)[6000:])
        for run in self.run_json("program.elf", "clips", "--windows=first"):
            self.assertNotIn("windows", run)

    def test_diff_compares_clips_and_not_the_windows_of_one(self):
        self.assemble(copy_source(4000))
        write_wav(self.folder / "a.wav", noise(10000))
        for before, after in (2, 3), (3, 6):
            self.gpnpu("run", "program.elf", "a.wav", "--db=runs.db")
            lines = self.gpnpu("diff", "runs.db").stdout.splitlines()
            self.assertEqual([int(line.split()[-1]) for line in lines[:2]], [before, after])

    def test_damage_late_in_a_clip_fails_that_clip_alone(self):
        self.assemble(copy_source(4000, kept=1))
        whole = write_wav(self.folder / "whole.wav", noise(40000))
        self.write("cut.wav", whole.read_bytes()[:60000])
        result = self.refused(
            "run", "program.elf", "cut.wav", "whole.wav", "--json", naming="cut short"
        )
        (run,) = map(json.loads, result.stdout.splitlines())
        self.assertEqual((run["input"], len(run["windows"])), ("whole.wav", 10))

    def test_cores_take_a_window_each_and_float_follows(self):
        write_detector(self.folder)
        options = "--set=num_cores=2", "--cores=throughput", "--precision=high"
        self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf", *options)
        write_wav(self.folder / "a.wav", noise(192))
        lines = self.gpnpu("validate", "model.onnx", "p.elf", "a.wav", "--json").stdout.splitlines()
        expected = [detector_logit(window) for window in noise(192).reshape(3, 64)]
        for side in ["outputs", "reference"]:
            logits = [window[side]["logit"][0] for window in json.loads(lines[0])["windows"]]
            assert_allclose(logits, expected, atol=0.01)

    def test_state_that_is_fed_back_hears_each_sample_once(self):
        self.write("model.onnx", STREAMING)
        for index, name in enumerate(["x", "state"]):
            self.write(
                f"test_data_set_0/input_{index}.pb", tensor_proto([np.linspace(-1, 1, 8)], name)
            )
        self.gpnpu("compile", "model.onnx", "--calibrate", "test_data_set_0", "-o", "p.elf")
        write_wav(self.folder / "a.wav", noise(20))
        (run,) = self.run_json("p.elf", "a.wav", "--feed=next=state")
        first, second, third = np.pad(noise(20), (0, 4)).reshape(3, 8)
        assert_allclose(
            run["windows"][-1]["outputs"]["next"], first / 4 + second / 2 + third, atol=0.03
        )

    def test_memory_does_not_grow_with_the_clip(self):
        self.assemble(copy_source(16000, kept=500))
        peaks = []
        for minutes in [1, 20]:
            write_wav(self.folder / "a.wav", np.tile(noise(16000), 60 * minutes))
            # A process that Python forks would start with Python's peak.
            measure = [require_tool("time"), "-f%M", GPNPU, "run", "program.elf", "a.wav", "--json"]
            quarantine = f"{os.environ.get('ASAN_OPTIONS', '')}:quarantine_size_mb=0"
            environment = {**os.environ, "ASAN_OPTIONS": quarantine}
            result = subprocess.run(
                measure, cwd=self.folder, env=environment, capture_output=True, check=True
            )
            self.assertEqual(len(json.loads(result.stdout)["windows"]), 60 * minutes)
            peaks.append(int(result.stderr))
        self.assertLess(peaks[1] - peaks[0], 4000, "kB, where the samples alone are 75,000")


class DemoTest(CommandTest):
    def demo(self, *options, status=0):
        words = "--model=model.onnx", "--calibrate=clips", "--clips=long.wav", "--precision=high"
        result = subprocess.run(
            [sys.executable, "-B", ASVSPOOF_SCRIPTS / "demo.py", *words, *options],
            cwd=self.folder,
            env={**os.environ, "GPNPU": str(GPNPU), "SHARED": "nowhere"},
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def test_a_verdict_uses_every_window(self):
        logits = write_detector(self.folder)
        write_wav(self.folder / "long.wav", np.concatenate([noise(64, seed) for seed in range(6)]))
        for options, logit in [
            ([], np.mean(logits)),
            (["--windows=min"], min(logits)),
            (["--windows=first"], logits[0]),
        ]:
            row = re.search(r"(?m)^long +(\S+) +(\S+)", self.demo(*options).stdout)
            assert_allclose([float(row[1]), float(row[2])], 1 / (1 + np.exp(-logit)), atol=0.002)

    def test_a_clip_that_saturates_is_marked_and_fails_the_demo(self):
        write_detector(self.folder)
        write_wav(
            self.folder / "long.wav", np.concatenate([noise(64), 0.99 * np.sign(FIRST[:, 0])])
        )
        result = self.demo("--pin=hidden=i16:0.00005", status=1)
        self.assertRegex(result.stdout, r"(?m)^long .* SATURATED")
        self.assertIn("data_external", result.stdout)
        self.assertRegex(result.stderr, "long.wav at 0.00 s: tensor '.*' saturated")
        self.assertEqual(len(set(lines := result.stderr.splitlines())), len(lines))
        self.assertIn("<!DOCTYPE html>", (self.folder / "gpnpu-demo/report.html").read_text())

"""Streams from the command: states on the device, warm steps, hops, and two real models."""

import json
import subprocess

import numpy as np
from numpy.testing import assert_allclose
from samples import STREAMING, noise, onnx_model, tensor_proto, write_wav
from support import ASVSPOOF, SHARED, CommandTest, require_shared, require_tool

STEPS = 100
GTCRN_FEEDS = [f"--feed={kind}_cache_out={kind}_cache" for kind in ["conv", "tra", "inter"]]

# The two states change places, and one is overwritten before an output has read it.
SWAPPING = onnx_model(
    {"x": [1, 8], "a": [1, 8], "b": [1, 8]},
    [("Add", ["b", "x"], "next_a"), ("Identity", ["a"], "next_b"), ("Sub", ["a", "b"], "y")],
    {"y": [1, 8], "next_a": [1, 8], "next_b": [1, 8]},
    {},
)
TURN = np.array([[np.cos(0.3), np.sin(0.3)], [-np.sin(0.3), np.cos(0.3)]])
OSCILLATOR = onnx_model(
    {"state": [1, 2]}, [("MatMul", ["state", "turn"], "next")], {"next": [1, 2]}, {"turn": TURN}
)
COUNTER = onnx_model(
    {"state": [1, 1]}, [("Add", ["state", "step"], "next")], {"next": [1, 1]}, {"step": [0.25]}
)


def integrate(frames, state=0):
    return [state := state / 2 + frame for frame in frames]


def values(runs, name="next"):
    return np.array([run["outputs"][name] for run in runs])


class StreamTest(CommandTest):
    def compile(self, model, *options):
        np.save(self.folder / "seen.npy", noise(8 * 32, seed=1).reshape(32, 8))
        self.frames = noise(8 * 12).reshape(12, 8)
        np.save(self.folder / "frames.npy", self.frames)
        self.gpnpu(
            "compile", self.write("model.onnx", model), "--stream", "--output=p.elf", *options
        )

    def compile_integrator(self, *options):
        self.compile(STREAMING, "--feed=next=state", "--calibrate=seen.npy", *options)

    def test_the_device_carries_the_state_and_later_steps_are_warm(self):
        self.compile_integrator()
        runs = self.run_json("p.elf", "frames.npy", "--check-unwritten")
        assert_allclose(values(runs), integrate(self.frames), atol=2e-3)
        self.assertEqual([(x["step"], x["warm"]) for x in runs], [(n, n > 0) for n in range(12)])
        self.assertLess(runs[1]["cycles"], runs[0]["cycles"])
        for words in ["--engine=stepping"], ["--feed=next=state", "-j4"]:
            assert_allclose(values(self.run_json("p.elf", "frames.npy", *words)), values(runs))
        lines = self.gpnpu("run", "p.elf", "frames.npy", "--steps=2").stdout.splitlines()
        self.assertEqual([" warm cycles" in line for line in lines], [False, True])
        self.gpnpu("validate", "model.onnx", "p.elf", "frames.npy", "--min-snr=50")

    def test_only_the_first_data_set_gives_the_state(self):
        self.compile_integrator()
        for index in range(3):
            for port, tensor in enumerate([self.frames[index], np.full(8, 0.5)]):
                self.write(f"sets/test_data_set_{index}/input_{port}.pb", tensor_proto(tensor))
        expected = integrate(self.frames[:3], 0.5)
        assert_allclose(values(self.run_json("p.elf", "sets")), expected, atol=2e-3)

    def test_states_are_read_before_they_are_replaced(self):
        for options in [], ["-O0"], ["--set=num_cores=2"], ["--pin=a=i16:0.001"]:
            feeds = "--feed=next_a=a", "--feed=next_b=b"
            self.compile(SWAPPING, *feeds, "--calibrate=seen.npy", *options)
            a = b = np.zeros(8)
            for frame, run in zip(self.frames, self.run_json("p.elf", "frames.npy"), strict=True):
                assert_allclose(run["outputs"]["y"], a - b, atol=0.03, err_msg=options)
                a, b = b + frame, a

    def test_each_clip_is_a_stream_that_goes_by_the_hop(self):
        write_wav(self.folder / "seen.wav", noise(300, seed=1))
        self.compile(STREAMING, "--feed=next=state", "--calibrate=seen.wav", "--hop=5")
        for name, length in ("a", 25), ("c", 6):
            write_wav(self.folder / f"clips/{name}.wav", noise(length))
        self.write("clips/b.wav", "no audio")
        for hop, words, count in (5, [], 5), (8, ["--hop=8"], 4):
            long, short = self.run_json("p.elf", "clips", *words, status=1)
            padded = np.pad(noise(25), (0, 8))
            frames = [padded[hop * index :][:8] for index in range(count)]
            assert_allclose(values(long["windows"]), integrate(frames), atol=2e-3)
            starts = [window["start_seconds"] * 16000 for window in long["windows"]]
            assert_allclose(starts, hop * np.arange(count))
            self.assertFalse(short["warm"])
            assert_allclose(short["outputs"]["next"], np.pad(noise(6), (0, 2)), atol=2e-3)
        (cut,) = self.run_json("p.elf", "clips/a.wav", "--steps=2")
        self.assertEqual(len(cut["windows"]), 2)
        self.refused("run", "p.elf", "clips/a.wav", "--hop=9", naming=["a.wav", "skip"])

    def test_a_model_that_feeds_only_itself_runs_for_so_many_steps(self):
        np.save(self.folder / "start.npy", [[1.0, 0.0]])
        self.compile(OSCILLATOR, "--feed=next=state", "--calibrate=start.npy")
        runs = self.run_json("p.elf", "start.npy", "--steps=50", "--outputs=out")
        angles = 0.3 * np.arange(1, 51)
        assert_allclose(values(runs), np.stack([np.cos(angles), np.sin(angles)], 1), atol=0.01)
        self.assertEqual(len(list((self.folder / "out").iterdir())), 50)

    def test_a_growing_state_has_room_for_a_long_stream(self):
        self.compile(COUNTER, "--feed=next=state")
        runs = self.run_json("p.elf", "--steps=2000")
        assert_allclose(values(runs).ravel(), 0.25 * np.arange(1, 2001), rtol=1e-3)

    def test_without_states_every_input_after_the_first_is_warm(self):
        model = onnx_model({"x": [1, 8]}, [("Neg", ["x"], "next")], {"next": [1, 8]}, {})
        self.compile(model, "--calibrate=seen.npy")
        runs = self.run_json("p.elf", "frames.npy", "missing.npy", "frames.npy", status=1)
        assert_allclose(values(runs), -np.tile(self.frames, (2, 1)), atol=0.01)
        self.assertEqual([run["step"] for run in runs], list(range(24)))

    def test_a_saved_graph_is_still_a_stream(self):
        self.compile_integrator("--hop=5", "--save-quantised=graph.txt")
        self.gpnpu("compile", "graph.txt", "-o", "again.elf")
        self.assertEqual(*((self.folder / name).read_bytes() for name in ["p.elf", "again.elf"]))

    def test_the_profile_and_the_reports_keep_cold_and_warm_apart(self):
        self.compile_integrator()
        cold, *warm = (run["cycles"] for run in self.run_json("p.elf", "frames.npy", "--db=r.db"))
        query = "SELECT warm, steps, most_cycles FROM stream_steps ORDER BY warm"
        self.assertEqual(self.sql("r.db", query), [(0, 1, cold), (1, 11, max(warm))])
        query = "SELECT count(*) FROM run_bounds WHERE lower_bound > total_cycles"
        self.assertEqual(self.sql("r.db", query), [(0,)])
        report = self.gpnpu("report", "r.db").stdout
        self.assertRegex(report, rf"Warm cycles +{warm[-1]:,} ")
        self.assertRegex(report, rf"Cold steps +1, of {cold:,} to .*\nWarm steps +11, ")
        summary = json.loads(self.gpnpu("report", "r.db", "--run=1", "--json").stdout)
        self.assertEqual((summary["warm"], summary["warm_steps"]["most"]), (False, max(warm)))

    def test_what_cannot_be_a_stream_is_refused(self):
        self.compile_integrator()
        self.refused("run", "p.elf", "frames.npy", "--steps=13", naming=["step 12", "'x'"])
        self.write("swap.onnx", SWAPPING)
        words = "compile", "swap.onnx", "--output=q.elf", "--feed=next_a=a"
        self.refused(*words, naming="--stream", status=2)
        for more, naming in {
            "--feed=nxt=b": ["'nxt'", "'next_b'"],
            "--feed=next_b=c": ["'c'", "'b'"],
            "--feed=next_b=a": "two feeds",
            "--feed=next_b": "OUTPUT=INPUT",
        }.items():
            self.refused(*words, "--stream", more, naming=naming)
        words = "compile", "model.onnx", "--stream", "--feed=next=state", "--calibrate=seen.npy"
        self.refused(*words, "--cores=throughput", "--output=q.elf", naming="latency")


class SharedModelTest(CommandTest):
    """Both stay close to float along a clip that calibration did not see."""

    def frames(self, length, hop):
        require_shared()
        clip = ASVSPOOF / "clips" / "LA_D_1047731.flac"
        command = [require_tool("ffmpeg"), "-v", "error", "-i", clip, "-f", "f32le", "-"]
        samples = np.frombuffer(subprocess.check_output(command, stdin=subprocess.DEVNULL), "<f4")
        return np.lib.stride_tricks.sliding_window_view(samples, length)[::hop][:STEPS]

    def check(self, name, steps, options, least_decibels):
        np.save(self.folder / "steps.npy", steps)
        model = SHARED / "models" / name / "model.onnx"
        feeds = [word for word in options if word.startswith("--feed")]
        for compiling, running in ([], options), (["--stream", *options], []):
            self.gpnpu("compile", model, "--calibrate", model.parent, "-o", "p.elf", *compiling)
            result = self.gpnpu("validate", model, "p.elf", "steps.npy", "--json", *running)
            *runs, summary = map(json.loads, result.stdout.splitlines())
            self.assertEqual((len(runs), len(summary["errors"])), (STEPS, len(feeds) + 1))
            for output, least in zip(summary["errors"], least_decibels, strict=True):
                self.assertGreaterEqual(output["snr_db"], least, (compiling, output))
        return max(run["cycles"] for run in runs[1:])

    def test_silero_vad(self):
        # Each step is 512 new samples after 64 of context.
        options = ["--feed=stateN=state", "--input=sr=16000"]
        warm_cycles = self.check("silero_vad", self.frames(576, 512), options, [55, 41])
        self.assertLessEqual(warm_cycles, 25_000)

    def test_gtcrn(self):
        spectra = np.fft.rfft(self.frames(512, 256) * np.sqrt(np.hanning(513)[:512]))
        steps = np.stack([spectra.real, spectra.imag], -1)
        self.assertLessEqual(self.check("gtcrn", steps, GTCRN_FEEDS, [75, 45, 45, 45]), 72_000)

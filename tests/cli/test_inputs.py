"""Audio and tensors as people have them, seen through a program that copies its input."""

import csv
import os
import re
import subprocess

import numpy as np
from samples import copy_source, noise, tensor_proto, write_wav
from support import ASVSPOOF, CommandTest, require_shared, require_tool


def tone(count, rate_hz):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(count) / rate_hz)


class AudioTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.assemble(copy_source(16000))

    def heard(self, *paths):
        return [np.array(run["outputs"]["copy"]) for run in self.run_json("program.elf", *paths)]

    def convert(self, source, name, *options):
        command = [require_tool("ffmpeg"), "-v", "error", "-i", source, *options, name]
        subprocess.run(command, cwd=self.folder, check=True, stdin=subprocess.DEVNULL)
        return self.folder / name

    def test_lossless_forms_give_the_same_samples(self):
        source = write_wav(self.folder / "a.wav", noise(16000))
        forms = [
            source,
            self.convert(source, "b.flac"),
            self.convert(source, "c.wav", "-c:a", "pcm_s24le"),
            self.convert(source, "d.wav", "-c:a", "pcm_f32le"),
            self.convert(source, "e.aiff"),
            self.convert(source, "streamed.wav", "-seekable", "0"),
            self.write("http:голос 声 %d.WAV", source.read_bytes()).name,
            self.write("no suffix", source.read_bytes()),
        ]
        self.assertEqual(self.gpnpu("run", "program.elf", *forms).stderr, "")
        for samples in self.heard(*forms):
            np.testing.assert_allclose(samples, noise(16000), atol=1e-8)

    def test_lossy_forms_at_other_rates_stay_in_step(self):
        source = write_wav(self.folder / "a.wav", np.stack([tone(44100, 44100)] * 2, 1), 44100)
        forms = [
            source,
            *(self.convert(source, f"a.{kind}") for kind in ["mp3", "ogg", "m4a", "opus"]),
        ]
        for form, samples in zip(forms, self.heard(*forms), strict=True):
            error = (samples - tone(16000, 16000))[500:-500]
            self.assertLess(error.std(), 0.02, form)

    def test_channels_are_averaged(self):
        left, right = noise(16000, 1), noise(16000, 2)
        (samples,) = self.heard(write_wav(self.folder / "a.wav", np.stack([left, right], 1)))
        np.testing.assert_allclose(samples, (left + right) / 2, atol=2**-15)

    def test_clips_are_cut_or_repeated(self):
        write_wav(self.folder / "clips/long.wav", noise(50000))
        write_wav(self.folder / "clips/short.wav", noise(7001))
        long, short = self.heard("clips")
        np.testing.assert_allclose(long, noise(50000)[:16000], atol=1e-8)
        np.testing.assert_allclose(short, np.resize(noise(7001), 16000), atol=1e-8)

    def test_decode_writes_what_a_program_hears(self):
        write_wav(self.folder / "clips/a.wav", noise(50000))
        write_wav(self.folder / "clips/b.wav", noise(7001))
        self.gpnpu("decode", "clips", "--samples", "16000", "-o", "x.npy")
        np.testing.assert_allclose(np.load(self.folder / "x.npy"), self.heard("clips"), atol=1e-8)

    def test_each_change_is_said_once(self):
        for index in range(3):
            write_wav(self.folder / f"clips/a{index}.wav", noise(8000).reshape(-1, 2), 8000)
            write_wav(self.folder / f"clips/b{index}.wav", noise(20000))
        said = self.gpnpu("run", "program.elf", "clips", "-j3").stderr.splitlines()
        expected = ["a0.wav: resampled", "a0.wav: mixed down", "b0.wav: cut", "a0.wav: repeated"]
        self.assertEqual(len(said), 4)
        for text in expected:
            self.assertIn(text, "".join(said))

    def test_doubtful_clips_are_each_warned_of(self):
        for name, samples in [("a", np.zeros(16000)), ("b", np.full(16000, 0.25)), ("c", noise(9))]:
            write_wav(self.folder / f"clips/{name}.wav", samples)
        said = self.gpnpu("run", "program.elf", "clips").stderr
        for text in [
            "a.wav: the clip is silent",
            "b.wav: the clip is silent",
            "c.wav: the clip lasts",
        ]:
            self.assertIn(text, said)

    def test_bad_clips_are_named_and_the_rest_run(self):
        good = write_wav(self.folder / "good.wav", noise(16000))
        floats = self.convert(good, "floats.wav", "-c:a", "pcm_f32le").read_bytes()
        flac = self.convert(good, "whole.flac").read_bytes()
        mp3 = self.convert(
            write_wav(self.folder / "two.wav", noise(24000)), "whole.mp3"
        ).read_bytes()
        bad = {
            "absent.wav": "No such file",
            self.write("nothing.flac", b""): "empty",
            write_wav(self.folder / "empty.wav", []): "empty",
            self.write("text.mp3", "not audio\n" * 50): "not audio",
            self.write("half.wav", good.read_bytes()[: 44 + 16384]): "cut short",
            self.write("half.flac", flac[:-9000]): "cut short",
            self.write("flipped.flac", flac[:-99] + bytes([flac[-99] ^ 1]) + flac[-98:]): "damaged",
            self.write("half.mp3", mp3[: len(mp3) // 2]): "cut short",
            self.write("nan.wav", floats[:-4] + np.float32("nan").tobytes()): "NaN",
            self.write("list.wav", "ffconcat version 1.0\nfile good.wav\n"): "not audio",
        }
        result = self.gpnpu("run", "program.elf", good, *bad, good, status=1)
        self.assertEqual(len(result.stdout.splitlines()), 2)
        for (path, cause), line in zip(bad.items(), result.stderr.splitlines(), strict=True):
            self.assertIn(f"{path}: ", line)
            self.assertIn(cause, line.partition(f"{path}: ")[2])

    def test_the_2021_clips_decode_to_their_full_length(self):
        require_shared()
        with open(ASVSPOOF / "reference.csv") as file:
            rows = [row for row in csv.DictReader(file) if row["organisers_logit"]]
        self.assertEqual(len(rows), 16)
        self.assemble(copy_source(400000, kept=1))
        for row in rows:
            clip = ASVSPOOF / "clips" / f"{row['clip']}.flac"
            said = self.gpnpu("run", "program.elf", clip).stderr
            self.assertIn(f"repeated from {row['samples']} to", said)


class TensorTest(CommandTest):
    def test_every_ordinary_npy_form(self):
        self.assemble(copy_source(24).replace("[1, 24]", "[2, 3, 4]").replace(str(2**-15), "1.0"))
        values = np.arange(24).reshape(2, 3, 4) * 5 - 20
        expected = []
        for kind in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "?"]:
            for order in "<>":
                for layout in "CF":
                    array = (abs(values) if "u" in kind else values).astype(order + kind, layout)
                    with open(self.write(f"in/{len(expected):02}.npy", b""), "wb") as file:
                        np.lib.format.write_array(file, array, (len(expected) % 3 + 1, 0))
                    expected.append(array.astype(float).flatten().tolist())
        runs = self.run_json("program.elf", "in")
        self.assertEqual([run["outputs"]["copy"] for run in runs], expected)

    def test_a_folder_is_taken_in_name_order(self):
        self.assemble(copy_source(4))
        np.save(self.write("in/b.npy", b""), noise(4))
        write_wav(self.folder / "in/a.wav", noise(4))
        self.write("in/c.pb", tensor_proto(noise(4)))
        self.write("in/test_data_set_0/input_0.pb", tensor_proto([noise(4)]))
        for ignored in ["README", "._a.wav", "deeper/d.wav", "test_data_set_0/output_0.pb"]:
            self.write(f"in/{ignored}", "junk")
        runs = self.run_json("program.elf", "in")
        names = ["in/a.wav", "in/b.npy", "in/c.pb", "in/test_data_set_0"]
        self.assertEqual([run["input"] for run in runs], names)
        for run in runs:
            np.testing.assert_allclose(run["outputs"]["copy"], noise(4), atol=1e-8)

    def test_bad_tensors(self):
        self.assemble(copy_source(6).replace("[1, 6]", "[2, 3]"))
        for array, naming in [
            (np.zeros((3, 2)), ["3x2", "2x3"]),
            (np.zeros(7), "7"),
            (np.full((2, 3), np.inf), "infinite"),
            (np.zeros((2, 3), complex), "c16"),
            (np.full((2, 3), None), "|O"),
        ]:
            np.save(self.folder / "x.npy", array)
            self.refused("run", "program.elf", "x.npy", naming=naming)
        (self.folder / "hollow").mkdir()
        self.refused("run", "program.elf", "hollow", naming=["hollow", "no audio"])
        write_wav(self.folder / "a.wav", noise(6))
        self.refused("run", "program.elf", "a.wav", naming=["a.wav", "takes no audio"])
        for index in range(2):
            self.write(f"test_data_set_0/input_{index}.pb", tensor_proto(np.zeros((2, 3))))
        self.refused("run", "program.elf", "test_data_set_0", naming="input_1.pb")

    def test_a_shape_past_the_limit_is_refused_by_its_header_alone(self):
        self.assemble(copy_source(4))
        np.lib.format.open_memmap(self.folder / "x.npy", "w+", np.uint8, (600 << 20,))  # sparse
        self.refused("run", "program.elf", "x.npy", naming="its shape is past the limit")

    def test_an_input_far_outside_the_range_is_warned_of(self):
        self.assemble(copy_source(64))
        spike = np.eye(64)[0]
        for name, values in [("fine", spike * 2), ("loud", noise(64) * 5), ("spike", spike * -5)]:
            np.save(self.write(f"in/{name}.npy", b""), values)
        said = self.gpnpu("run", "program.elf", "in").stderr
        self.assertEqual(re.findall(r"in/(\w+).npy: .* far outside", said), ["loud", "spike"])

    def test_a_signal_that_clips_or_is_silent_is_warned_of_as_a_tensor_too(self):
        self.assemble(copy_source(4000, kept=4))
        for name, count in [("clipped", 6), ("fine", 5)]:
            values = np.where(np.arange(4000) < count, 2, noise(4000))
            np.save(self.write(f"in/{name}.npy", b""), values)
        np.save(self.write("in/quiet.npy", b""), noise(4000) / 1000)
        np.save(self.write("in/zeros.npy", b""), np.zeros(4000))
        said = self.gpnpu("run", "program.elf", "in").stderr
        self.assertEqual(
            re.findall(r"in/(\w+).npy: .* (far outside|silent)", said),
            [("clipped", "far outside"), ("zeros", "silent")],
        )

    def test_names_stay_text(self):
        self.assemble(copy_source(4, output="../\\u001b[2J"))
        name = os.fsdecode(b'"\x1b[31m\n\xff.wav')
        write_wav(self.folder / name, noise(3))
        result = self.gpnpu("run", "program.elf", name, "--outputs", "out")
        self.assertNotIn("\x1b", result.stdout + result.stderr)
        self.assertEqual(len(result.stdout.splitlines()), 1)
        self.assertEqual(len(list(self.folder.glob("out/*/*.npy"))), 1)
        (run,) = self.run_json("program.elf", name)
        self.assertEqual(run["input"], '"\x1b[31m\n\ufffd.wav')
        self.assertEqual(list(run["outputs"]), ["../\x1b[2J"])

"""Audio and tensors as people have them, seen through a program that copies its input."""

import csv
import os
import re
import subprocess

import numpy as np
from samples import copy_source, noise, tensor_proto, write_wav
from support import ASVSPOOF, SHARED, CommandTest, require_shared, require_tool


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

    def check_against_ffmpeg(self, path):
        with self.subTest(path.name):
            raw = self.convert(
                path,
                "raw.f32",
                "-y",
                "-v",
                "quiet",
                "-af",
                "aresample=16000:rematrix_maxval=1",
                "-ac",
                "1",
                "-f",
                "f32le",
            )
            expected = np.fromfile(raw, "<f4")
            said = self.gpnpu("decode", path, "--samples=99999", "--fit=pad", "-o", "x.npy").stderr
            count = int(re.search(r"padded from (\d+)", said)[1])
            # Where the format changes, that command drops what its resampler still holds.
            self.assertIn(count - len(expected), range(33 if "resampled" in said else 1))
            ours = np.load(self.folder / "x.npy")[0]
            shifts = range(count - len(expected) + 1)
            errors = [abs(ours[x:][1000:15000] - expected[1000:15000]).max() for x in shifts]
            self.assertLess(min(errors), 1e-3)
            np.testing.assert_allclose(ours[count - 4000 : count], expected[-4000:], atol=0.01)

    def test_tagged_joined_and_padded_files_give_what_ffmpeg_decodes(self):
        source = write_wav(self.folder / "a.wav", tone(16000, 16000))

        def encoded(suffix, *options):
            return self.convert(source, f"part.{suffix}", "-y", *options).read_bytes()

        id3v1 = b"TAG" + b"title".ljust(125)
        for name, content in {
            "id3v1.flac": encoded("flac") + id3v1,
            "ape.flac": encoded("flac") + b"APETAGEX" + bytes(range(56)),
            "zeros.flac": encoded("flac") + bytes(700),
            "joined.mp3": encoded("mp3") * 2,
            "tagged.mp3": (encoded("mp3") + id3v1) * 2,
            "zeros.mp3": encoded("mp3") + bytes(700),
            "rate.mp3": encoded("mp3") + encoded("mp3", "-ar", "22050"),
            "layout.mp3": encoded("mp3") + encoded("mp3", "-ac", "2"),
            "chained.ogg": encoded("ogg") + encoded("ogg", "-ar", "22050"),
            "padding.webm": encoded("webm"),
        }.items():
            self.check_against_ffmpeg(self.write(name, content))

    def test_the_shared_odd_files_give_what_ffmpeg_decodes(self):
        require_shared()
        odd = [x for x in (SHARED / "faults/audio").iterdir() if x.stat().st_size < 20000]
        self.assertEqual(len(odd), 7)
        for path in odd:
            self.check_against_ffmpeg(path)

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
        said = self.gpnpu(
            "run", "program.elf", "clips", "-j3", "--windows=first"
        ).stderr.splitlines()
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
            self.write(
                "half.ogg", self.convert("two.wav", "whole.ogg").read_bytes()[:-99]
            ): "cut short",
            self.write(
                "half.webm", self.convert("two.wav", "a.webm").read_bytes()[:6000]
            ): "cut short",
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

    def test_numbers_in_names_go_by_their_value(self):
        self.assemble(copy_source(4))
        names = ["0", "1", "02", "2", "10", "011", "100", "9" * 30, "a2b9", "a2b10", "a10b1", "b"]
        for name in names:
            np.save(self.write(f"in/{name}.npy", b""), noise(4))
        runs = self.run_json("program.elf", "in")
        self.assertEqual([run["input"] for run in runs], [f"in/{name}.npy" for name in names])

    def test_one_more_leading_axis_gives_a_run_for_each_row(self):
        self.assemble(copy_source(6))
        rows = noise(30).reshape(5, 6)
        self.write("x.pb", tensor_proto(rows))
        np.save(self.folder / "x.npy", rows)
        np.save(self.folder / "y.npy", rows[:, np.newaxis])
        for name in ["x.pb", "x.npy", "y.npy"]:
            runs = self.run_json("program.elf", name, "--outputs", f"out{name}")
            self.assertEqual([run["input"] for run in runs], [f"{name}[{n}]" for n in range(5)])
            np.testing.assert_allclose([run["outputs"]["copy"] for run in runs], rows, atol=1e-8)
            saved = sorted(self.folder.glob(f"out{name}/*/copy.npy"))
            np.testing.assert_array_equal([np.load(path) for path in saved], rows)
        rows[1, 0] = np.nan
        np.save(self.folder / "x.npy", rows)
        result = self.refused("run", "program.elf", "x.npy", naming=["x.npy[1]: ", "NaN"])
        self.assertEqual(len(result.stdout.splitlines()), 4)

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

    def test_a_silent_signal_is_warned_of_as_a_tensor_too(self):
        self.assemble(copy_source(4000, kept=4))
        np.save(self.write("in/quiet.npy", b""), noise(4000) / 1000)
        np.save(self.write("in/zeros.npy", b""), np.zeros(4000))
        said = self.gpnpu("run", "program.elf", "in").stderr
        self.assertEqual(re.findall(r"in/(\w+).npy: .* silent", said), ["zeros"])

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

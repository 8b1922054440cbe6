"""Two real streaming models stay close to float while they carry their own state along a clip."""

import json
import subprocess

import numpy as np
from support import ASVSPOOF, SHARED, CommandTest, require_shared, require_tool

STEPS = 100
LEAST_DECIBELS = 20


class ChainTest(CommandTest):
    def frames(self, length, hop):
        require_shared()
        clip = ASVSPOOF / "clips" / "LA_D_1047731.flac"
        command = [require_tool("ffmpeg"), "-v", "error", "-i", clip, "-f", "f32le", "-"]
        samples = np.frombuffer(subprocess.check_output(command, stdin=subprocess.DEVNULL), "<f4")
        return np.lib.stride_tricks.sliding_window_view(samples, length)[::hop][:STEPS]

    def check(self, name, steps, *options):
        for index, step in enumerate(steps):
            np.save(self.write(f"steps/{index:03}.npy", b""), step)
        model = SHARED / "models" / name / "model.onnx"
        self.gpnpu("compile", model, "--calibrate", model.parent, "-o", "p.elf")
        result = self.gpnpu("validate", model, "p.elf", "steps", "--json", *options)
        lines = result.stdout.splitlines()
        self.assertEqual(len(lines), STEPS + 1)
        for output in json.loads(lines[-1])["errors"]:
            self.assertGreaterEqual(output["snr_db"], LEAST_DECIBELS, output)

    def test_silero_vad(self):
        # Each step is 512 new samples after 64 of context.
        self.check("silero_vad", self.frames(576, 512), "--feed=stateN=state", "--input=sr=16000")

    def test_gtcrn(self):
        spectra = np.fft.rfft(self.frames(512, 256) * np.sqrt(np.hanning(513)[:512]))
        feeds = (f"--feed={kind}_cache_out={kind}_cache" for kind in ["conv", "tra", "inter"])
        self.check("gtcrn", np.stack([spectra.real, spectra.imag], -1), *feeds)

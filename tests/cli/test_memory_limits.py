"""Input that is within the limits, on a host that has too little memory for it."""

import resource

import numpy as np
from samples import copy_source, noise, write_wav
from support import CommandTest


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


class SmallHost(CommandTest):
    def fail_once(self, *words):
        """Returns the result of a command that must end with status 1 and one line."""
        result = self.gpnpu(*words, status=1, preexec_fn=cap_memory)
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        return result

    def test_a_large_tensor_is_named_and_the_rest_run(self):
        self.assemble(copy_source(4))
        np.save(self.folder / "small.npy", noise(4))
        np.lib.format.open_memmap(self.folder / "large.npy", "w+", "f4", (120 << 20,))  # sparse
        result = self.fail_once("run", "program.elf", "large.npy", "small.npy", "-j1")
        self.assertRegex(
            result.stderr, "large.npy: not enough memory: this host cannot provide 48[01] MB"
        )
        self.assertIn("small.npy", result.stdout)

    def test_the_clip_that_fills_the_memory_is_named(self):
        self.write("wide.ir", "x: 1x30000000 = input\ny = neg x\noutput y\n")
        clips = [write_wav(self.folder / "a.wav", noise(2000000))] * 10
        result = self.gpnpu(
            "compile", "wide.ir", "--calibrate", *clips, "-o", "p", status=1, preexec_fn=cap_memory
        )
        self.assertRegex(
            result.stderr, r"a.wav: not enough memory: this host cannot provide 114 MB .*\n$"
        )

    def test_any_other_refusal_is_one_line_and_spares_the_earlier_file(self):
        np.lib.format.open_memmap(self.folder / "x.npy", "w+", "u1", (100 << 20,))[0] = 1
        self.write("out.npy", "earlier")
        result = self.fail_once("decode", "x.npy", "--samples", 100 << 20, "-o", "out.npy")
        self.assertIn("gpnpu: out of memory", result.stderr)
        self.assertEqual((self.folder / "out.npy").read_text(), "earlier")

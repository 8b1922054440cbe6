"""Input that is within the limits, on a host that has too little memory for it."""

import numpy as np
from samples import copy_source, noise, write_wav
from support import SHARED, CommandTest, capped, require_shared


class SmallHost(CommandTest):
    def test_a_large_tensor_is_named_and_the_rest_run(self):
        self.assemble(copy_source(4))
        np.save(self.folder / "small.npy", noise(4))
        np.lib.format.open_memmap(self.folder / "large.npy", "w+", "f4", (120 << 20,))  # sparse
        words = "run", "program.elf", "large.npy", "small.npy", "-j1"
        result = self.refused(*words, naming="large.npy", preexec_fn=capped())
        self.assertRegex(
            result.stderr, "large.npy: not enough memory: this host cannot provide 48[01] MB"
        )
        self.assertIn("small.npy", result.stdout)

    def test_the_clip_that_fills_the_memory_is_named(self):
        self.write("wide.ir", "x: 1x30000000 = input\ny = neg x\noutput y\n")
        clips = [write_wav(self.folder / "a.wav", noise(2000000))] * 10
        result = self.gpnpu(
            "compile", "wide.ir", "--calibrate", *clips, "-o", "p", status=1, preexec_fn=capped()
        )
        self.assertRegex(
            result.stderr, r"a.wav: not enough memory: this host cannot provide 114 MB .*\n$"
        )

    def test_any_other_refusal_is_one_line_and_spares_the_earlier_file(self):
        np.lib.format.open_memmap(self.folder / "x.npy", "w+", "f2", (100 << 20,))[0] = 1
        self.write("out.npy", "earlier")
        words = "decode", "x.npy", "--samples", 100 << 20, "-o", "out.npy"
        self.refused(*words, naming="gpnpu: out of memory", preexec_fn=capped())
        self.assertEqual((self.folder / "out.npy").read_text(), "earlier")

    def test_a_small_model_compiles_in_300_megabytes_or_ends_cleanly(self):
        require_shared()
        mnist = SHARED / "models/mnist"
        words = "compile", mnist / "model.onnx", "--calibrate", mnist, "-o", "p.elf"
        process = self.start(*words, preexec_fn=capped(300000 << 10))
        said = process.communicate(timeout=120)[1]
        if process.returncode != 0:
            self.assertEqual(process.returncode, 1, said)
            self.assertRegex(said, r"^gpnpu: .*memory.*\n$")
        self.assertEqual((self.folder / "p.elf").exists(), process.returncode == 0)

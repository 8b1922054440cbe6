"""Streams from Python."""

import contextlib
import io
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
from installed import decoders, import_package, samples, support
from numpy.testing import assert_allclose

FRAMES = samples.noise(8 * 24).reshape(24, 8)


def integrate(x, state):
    following = state / 2 + x
    return {"twice": 2 * following, "next": following}


class StreamTest(support.CommandTest):
    def setUp(self):
        super().setUp()
        self.gpnpu_package = import_package()
        seen = [(frame, np.zeros(8)) for frame in FRAMES[8:]]
        pipeline = self.gpnpu_package.pipeline(integrate)
        self.program = pipeline.compile("qc-n", seen, feeds={"next": "state"}, hop=4)

    def test_steps_carry_the_state_and_are_recorded(self):
        self.assertEqual(self.program.feeds, {"next": "state"})
        state = np.full(8, 0.25)
        stream = self.program.stream({"state": state}, db=self.folder / "steps.db")
        for index, frame in enumerate(FRAMES[:4]):
            step = stream.step(x=frame) if index % 2 else stream.step(frame)
            state = state / 2 + frame
            self.assertEqual((list(step.outputs), step.warm), (["twice"], index > 0))
            assert_allclose(step["twice"], 2 * state, atol=0.005)
            assert_allclose(stream.state("state"), state, atol=0.005)
        self.assertEqual(self.sql("steps.db", "SELECT step FROM runs"), [(0,), (1,), (2,), (3,)])

    def test_a_bad_input_leaves_the_stream_as_it_was(self):
        stream = self.program.stream()
        stream.step(FRAMES[0])
        for bad, cause in (np.zeros(9), "shape"), (np.full(8, np.nan), "NaN"):
            self.assertRaisesRegex(self.gpnpu_package.Error, cause, stream.step, bad)
        self.assertRaisesRegex(self.gpnpu_package.Error, "takes", stream.step, state=FRAMES[0])
        assert_allclose(stream.step(FRAMES[1])["twice"], FRAMES[0] + 2 * FRAMES[1], atol=0.005)

    def test_a_clip_goes_by_the_hop(self):
        result = self.program.run_files(
            [samples.write_wav(self.folder / "a.wav", FRAMES.flat[:16])]
        )
        self.assertEqual(result.warm, [False, True, True])
        assert_allclose(result.start_seconds, np.array([0, 4, 8]) / 16000)


class ExampleTest(support.CommandTest):
    def test_it_prints_the_likeliest_tokens_and_their_rate(self):
        import_package()
        decoders.compile_decoder(self, decoders.decoder(), 16)
        letters = SimpleNamespace(
            encode=lambda text: SimpleNamespace(ids=[ord(x) - ord("A") for x in text]),
            decode=lambda tokens: "".join(chr(ord("A") + x) for x in tokens),
        )
        tokenizers = SimpleNamespace(Tokenizer=SimpleNamespace(from_file=lambda _: letters))
        with mock.patch.dict(sys.modules, tokenizers=tokenizers):
            example = runpy.run_path(support.ROOT / "programs/examples/generate.py")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            example["main"](self.folder / "decoder.elf", "", "ABC", "6")
        tokens = [0, 1, 2]
        for _ in range(6):
            tokens.append(decoders.logits(tokens)[-1].argmax())
        text, rate = printed.getvalue().splitlines()
        self.assertEqual(text, letters.decode(tokens))
        self.assertRegex(rate, r"warm cycles a token: [\d,.]+ tokens a second")

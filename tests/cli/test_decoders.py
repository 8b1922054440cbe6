"""A decoder with a growing past, as a stream."""

import decoders
import numpy as np
from decoders import compile_decoder, decoder
from numpy.testing import assert_allclose
from samples import STREAMING
from support import CommandTest

TOKENS = np.random.default_rng(5).integers(0, decoders.VOCABULARY, 24)


class DecoderTest(CommandTest):
    def setUp(self):
        super().setUp()
        np.save(self.folder / "tokens.npy", TOKENS)

    def check(self, model, *options):
        compile_decoder(self, model, len(TOKENS), *options)
        runs = self.run_json("decoder.elf", "tokens.npy", "--check-unwritten", "--db=runs.db")
        self.assertEqual(list(runs[0]["outputs"]), ["logits"])
        assert_allclose([x["outputs"]["logits"] for x in runs], decoders.logits(TOKENS), atol=0.03)

    def test_token_by_token_gives_what_all_at_once_does(self):
        for options in [], ["-O0"], ["--set=num_cores=2"]:
            self.check(decoder(), *options)
        self.gpnpu("validate", "decoder.onnx", "decoder.elf", "tokens.npy", "--min-snr=45")

    def test_a_step_writes_only_its_own_row_and_reads_only_those_so_far(self):
        self.check(decoder())
        query = "SELECT external_read_bytes, external_write_bytes FROM runs WHERE warm ORDER BY id"
        read, written = np.array(self.sql("runs.db", query)).T
        row_bytes = 2 * decoders.GROUPS * decoders.FEATURES * 2
        self.assertEqual(set(np.diff(read)), {row_bytes})
        self.assertLessEqual(written.max(), row_bytes + 4 * decoders.VOCABULARY)

    def test_a_cache_that_outgrows_ocm_goes_piece_by_piece(self):
        compile_decoder(self, decoder(), 2048, "--set=ocm_size=32kB")
        runs = self.run_json("decoder.elf", "tokens.npy", "--steps=3")
        expected = decoders.logits(TOKENS[:3])
        assert_allclose([run["outputs"]["logits"] for run in runs], expected, atol=0.1)

    def test_so_does_grouped_query_attention(self):
        self.check(decoder(decoders.fused_attention))

    def test_a_saved_graph_keeps_its_caches(self):
        compile_decoder(self, decoder(), 8, "--save-quantised=graph.txt")
        self.gpnpu("compile", "graph.txt", "-o", "again.elf")
        self.assertEqual(*((self.folder / f"{x}.elf").read_bytes() for x in ["decoder", "again"]))

    def test_a_full_context_ends_the_stream(self):
        compile_decoder(self, decoder(), 8)
        result = self.refused("run", "decoder.elf", "tokens.npy", naming=["[8]", "8 tokens"])
        self.assertEqual(len(result.stdout.splitlines()), 8)

    def test_what_is_no_such_decoder_is_refused(self):
        for model, naming in {
            decoder(takes_positions=False): "position_ids",
            STREAMING: "past_key_values",
        }.items():
            words = self.write("m.onnx", model), "--stream", "--context=8", "-o", "p.elf"
            self.refused("compile", *words, naming=["m.onnx", naming])

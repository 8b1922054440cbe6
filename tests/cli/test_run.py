"""gpnpu run, asm and disasm, on programs written in assembly."""

import os
import pty
import re
import signal
import socket

import numpy as np
from samples import copy_source, noise, write_wav
from support import CommandTest

GREETING = """
    li x5, text
    li a1, OCM
    dma.set read, bytes, x0+6
    dma.start read, x5, a1
    dma.wait read, 0
    li a2, 6
    li a7, 64
    ecall
    li a0, STATUS
    li a7, 93
    ecall
    .data
text: .ascii "hello\\n"
"""

ENDLESS = "region spin\nagain: j again\n"


class RunTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.assemble(copy_source(8))
        for index in range(40):
            write_wav(self.folder / f"clips/{index:02}.wav", noise(8, index))

    def test_threads_engines_and_back_ends_agree_in_input_order(self):
        runs = self.run_json("program.elf", "clips", "-j", "1")
        for index, run in enumerate(runs):
            self.assertEqual(list(run), ["input", "cycles", "outputs"])
            self.assertEqual(run["input"], f"clips/{index:02}.wav")
            np.testing.assert_allclose(run["outputs"]["copy"], noise(8, index), atol=1e-8)
        for options in ["-j5", "--engine=stepping", "--backend=plain", "--check-unwritten"]:
            self.assertEqual(self.run_json("program.elf", "clips", options), runs)

    def test_runs_are_appended_to_the_profile(self):
        runs = self.run_json("program.elf", "clips", "--db", "runs.db")
        self.gpnpu("run", "program.elf", "clips/00.wav", "--db", "runs.db", "--detail")
        self.assertEqual(
            self.sql("runs.db", "SELECT input, total_cycles FROM runs ORDER BY id"),
            [(run["input"], run["cycles"]) for run in runs + runs[:1]],
        )
        self.assertEqual(self.sql("runs.db", "SELECT run_id FROM transfers"), [(41,), (41,)])

    def test_only_timing_may_differ_from_the_program_s_machine(self):
        (plain,) = self.run_json("program.elf", "clips/00.wav")
        (slow,) = self.run_json("program.elf", "clips/00.wav", "--set", "ext_start_cycles=150")
        self.assertEqual(slow["cycles"], plain["cycles"] + 2 * 50)
        self.refused("run", "program.elf", "clips", "--machine", "qc-p", naming="pe_rows")
        self.refused("run", "program.elf", "clips", "--set", "ocm_sise=1MB", naming="ocm_size")

    def test_outputs_are_saved_as_npy(self):
        self.gpnpu("run", "program.elf", "clips/07.wav", "clips/07.wav", "--outputs", "a b")
        for name in ["0000-07", "0001-07"]:
            saved = np.load(self.folder / "a b" / name / "copy.npy")
            np.testing.assert_array_equal(saved, noise(8, 7))
        self.refused("run", "program.elf", "clips", "--outputs", "source.s", naming="source.s")

    def test_a_trace_accounts_for_every_cycle_and_can_be_limited(self):
        def trace(*options):
            lines = self.gpnpu("run", "program.elf", "clips/00.wav", *options).stdout.splitlines()
            return lines[:-1]

        whole = trace("--trace")
        (run,) = self.run_json("program.elf", "clips/00.wav", "--trace")
        self.assertEqual(sum(int(line.split()[1]) for line in whole), run["cycles"])
        self.assertEqual(trace("--trace-region=deliver"), [x for x in whole if "# deliver" in x])
        start, end = (whole[index].split()[0] for index in (2, 5))
        self.assertEqual(trace("--trace-cycles", f"{start}:{end}"), whole[2:5])
        self.refused("run", "program.elf", "clips", "--trace-region", "nowhere", naming="nowhere")

    def test_a_program_without_inputs_prints_and_exits(self):
        self.refused("run", "program.elf", naming="INPUT", status=2)
        self.assemble(GREETING.replace("STATUS", "0"))
        self.assertRegex(
            self.gpnpu("run", "program.elf").stdout, r"^hello\nprogram.elf: \S+ cycles"
        )
        self.refused("run", "program.elf", "clips/00.wav", naming="no input")
        self.assemble(GREETING.replace("STATUS", "7"))
        self.assertIn("status 7", self.gpnpu("run", "program.elf", status=1).stderr)
        self.assertEqual(self.run_json("program.elf", status=1)[0]["exit_status"], 7)

    def test_printed_text_keeps_its_place_among_threads(self):
        port = '.input {"name": "x", "shape": [8], "type": "i16", "address": "x"}\n'
        self.assemble(port + GREETING.replace("STATUS", "0") + ".zero 2\nx: .zero 16\n")
        lines = self.gpnpu("run", "program.elf", "clips", "-j4").stdout.splitlines()
        self.assertEqual(lines[::2], ["hello"] * 40)

    def test_faults(self):
        self.assemble(ENDLESS)
        self.refused("run", "program.elf", "--cycle-limit", "10,000", naming=["limit", "spin"])
        self.assemble("li x5, OCM\nlw x6, 64(x5)\nli a7, 93\necall\n")
        self.gpnpu("run", "program.elf")
        self.refused("run", "program.elf", "--check-unwritten", naming="lw")
        self.refused("run", "source.s", naming="source.s")

    def test_gdb_is_awaited_on_loopback(self):
        process = self.start("run", "program.elf", "clips/00.wav", "--gdb", "0")
        port = re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1]
        with socket.create_connection(("127.0.0.1", int(port)), timeout=60) as link:
            link.sendall(b"+$D#44")
            self.assertIn(b"$OK#", link.makefile("rb").read(7))
        self.assertIn("cycles", process.communicate(timeout=60)[0])
        self.assertEqual(process.returncode, 0)

    def test_a_terminal_gets_a_progress_bar_and_ctrl_c_stops_a_run(self):
        self.assemble(ENDLESS + copy_source(8))
        for threads in ["-j1", "-j2"]:
            ours, theirs = pty.openpty()
            words = ["run", "program.elf", "clips", threads, "--cycle-limit=1e15", "--db=runs.db"]
            process = self.start(*words, stderr=theirs, env={**os.environ, "TERM": "xterm"})
            self.assertRegex(os.read(ours, 999), rb"run \[\.+\] 0/40")
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(60), -signal.SIGINT)
            self.assertIn(b"interrupted", os.read(ours, 9999))
            os.close(ours)
            os.close(theirs)
        self.assertEqual(self.sql("runs.db", "SELECT count(*) FROM runs"), [(0,)])

    def test_disassembly_assembles_to_the_same_file(self):
        self.gpnpu("disasm", "program.elf", "-o", "again.s")
        self.gpnpu("asm", "again.s", "-o", "again.elf")
        program, again = ((self.folder / n).read_bytes() for n in ["program.elf", "again.elf"])
        self.assertEqual(again, program)
        text = self.gpnpu("disasm", "program.elf", "--code-only", "--addresses").stdout
        self.assertIn("40000000", text)
        self.assertNotIn(".input", text)

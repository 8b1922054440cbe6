"""Help, the man page, completion and wrong usage."""

import re
import shlex
import subprocess
import tempfile

from support import GPNPU, ROOT, CommandTest, require_tool


class HelpTest(CommandTest):
    def subcommands(self):
        names = re.findall(r"^  ([a-z]+)  ", self.gpnpu("--help").stdout, re.MULTILINE)
        promised = "compile run validate report eval sweep asm disasm query diff merge"
        self.assertLessEqual(set(promised.split()), set(names))
        return names

    def options(self, name):
        text = self.gpnpu(name, "--help").stdout
        return re.findall(r"^  (?:-\w, )?(--[a-z-]+)", text, re.MULTILINE)

    def test_every_subcommand_has_an_example_that_is_right_usage(self):
        for name in self.subcommands():
            text = self.gpnpu(name, "--help").stdout
            self.assertEqual(text, self.gpnpu("help", name).stdout)
            examples = text.partition("Example:\n")[2].replace("\\\n", "").splitlines()
            self.assertTrue(examples, name)
            for example in examples:
                words = shlex.split(example.partition("|")[0])
                self.assertEqual(words[:2], ["gpnpu", name])
                # Its files are not here, which is bad input. A stale option would be wrong usage.
                with tempfile.TemporaryDirectory() as empty:
                    self.gpnpu(*words[1:], status=0 if name == "help" else 1, cwd=empty)

    def test_the_manual_names_every_subcommand_and_option(self):
        manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
        for name in self.subcommands():
            for word in [f"gpnpu {name}", *self.options(name)]:
                self.assertTrue(word in manual, f"no page has {word}, of {name}")

    def test_the_man_page_is_clean_and_complete(self):
        page = subprocess.run(
            [require_tool("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0"],
            input=self.gpnpu("help", "--man").stdout,
            capture_output=True,
            text=True,
            check=True,
        )
        self.assertEqual(page.stderr, "")
        for name in self.subcommands():
            self.assertIn(f"gpnpu {name}", page.stdout)
        for option in set(self.options("sweep")) - {"--help"}:
            self.assertIn(option, page.stdout)

    def test_completion(self):
        script = self.gpnpu("help", "--bash-completion").stdout

        def complete(*words):
            call = 'COMP_WORDS=(gpnpu "$@"); COMP_CWORD=$#; _gpnpu; echo "${COMPREPLY[@]}"'
            command = ["bash", "-c", script + call, "bash", *words]
            return subprocess.check_output(command, text=True).split()

        self.assertEqual(complete("di"), ["diff", "disasm"])
        self.assertEqual(complete("compile", "m.onnx", "--cal"), ["--calibrate"])
        self.assertEqual(complete("compile", "--precision", ""), ["int8", "auto", "high"])
        self.assertEqual(complete("run", "p"), [])

    def test_wrong_usage_is_status_2(self):
        self.assertIn("Usage", self.gpnpu(status=2).stderr)
        for line, naming in [
            ("compiel", "compiel"),
            ("help compiel", "compiel"),
            ("run", "PROGRAM.elf"),
            ("run p.elf --jsno", "--jsno"),
            ("run p.elf -j", "-j"),
            ("run p.elf -j0", "'0'"),
            ("run p.elf --engine slow", "fast|stepping"),
            ("run p.elf --backend neon", "neon"),
            ("run p.elf --lockstep", "--engine rtl"),
            ("run p.elf --detail", "--db"),
            ("run p.elf --dump x", "--outputs"),
            ("asm a.s", "-o"),
            ("disasm a.elf b.elf", "b.elf"),
            ("compile m.onnx", "-o"),
            ("compile m.onnx -o p.elf --precision low", "low"),
            ("compile m.onnx -o p.elf --shape x=1xx2", "1xx2"),
            ("compile m.onnx -o p.elf --shape x=99999x99999", "at most"),
            ("compile m.onnx -o p.elf --target-snr 0", "above 0"),
            ("compile m.onnx -o p.elf --target-snr 30 --precision int8", "auto"),
            ("decode a.wav -o x.npy", "--samples"),
            ("compile m.onnx -o p.elf --cores many", "many"),
            ("eval p.elf clips", "--protocol"),
            ("eval p.elf clips --protocol p --threshold high", "high"),
            ("eval p.elf clips --protocol p --shard 1/2", "--db"),
            ("eval p.elf clips --protocol p --db d --shard 0/2", "from 1"),
            ("sweep m.onnx --db d", "--vary"),
            ("sweep m.onnx --db d --vary pe_rows=4 --tasks 2", "--slurm"),
            ("sweep m.onnx --db d --vary pe_rows=4 --slurm --shard 1/2", "--tasks"),
        ]:
            with self.subTest(line):
                self.refused(*line.split(), naming=naming, status=2)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_full_standard_output_is_a_failure(self):
        with open("/dev/full", "w") as full:
            result = subprocess.run(
                [GPNPU, "--version"], stdout=full, stderr=subprocess.PIPE, check=False
            )
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"No space left", result.stderr)

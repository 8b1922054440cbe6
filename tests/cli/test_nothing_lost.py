"""No slip of the keyboard, kill or full disk costs the user a file or a finished run."""

import itertools
import resource
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
from samples import noise, tensor_proto, write_detector, write_split_model, write_wav
from support import GPNPU, CommandTest, require, require_tool

INCOMPLETE_RUNS = """
    SELECT count(*) FROM runs WHERE id NOT IN (SELECT run_id FROM outputs)
    OR total_cycles IS NOT (SELECT sum(total) FROM region_cycles WHERE run_id = id)"""
INCOMPLETE_ITEMS = """
    SELECT count(*) FROM study_items WHERE run_id IS NULL OR run_id NOT IN (SELECT id FROM runs)"""

COMPILE = "compile model.onnx --calibrate clips"
EVAL = "eval p.elf --protocol protocol.txt clips"


class DetectorTest(CommandTest):
    """Has a small detector, compiled as p.elf, with its clips and their protocol."""

    def setUp(self):
        super().setUp()
        write_detector(self.folder)
        self.write("protocol.txt", "0 bonafide\n1 spoof\n")
        self.gpnpu(*COMPILE.split(), "-O0", "-o", "p.elf")

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


class Slips(DetectorTest):
    def check_refused(self, lines, naming="would destroy", status=2):
        for line in lines:
            with self.subTest(line):
                before = self.files()
                self.refused(*line.split(), naming=naming, status=status)
                self.assertEqual(self.files(), before)

    def test_no_output_replaces_an_input(self):
        self.gpnpu(*COMPILE.split(), "-o", "p.elf", "--save-ranges", "ranges.json")
        self.gpnpu("disasm", "p.elf", "-o", "p.s")
        self.write("machine.ini", "pe_rows = 8\n")
        self.write("kernels.so", "never loaded")
        self.write("test_data_set_0/input_0.pb", tensor_proto([noise(64)]))
        (self.folder / "link").symlink_to("test_data_set_0/input_0.pb")
        self.check_refused(
            [
                f"{COMPILE} -o model.onnx",
                f"{COMPILE} -o ./clips/3.wav",
                f"{COMPILE} test_data_set_0 -o test_data_set_0/input_0.pb",
                f"{COMPILE} test_data_set_0 -o link",
                f"{COMPILE} -o p.elf --save-ranges clips/3.wav",
                f"{COMPILE} --ranges ranges.json -o ranges.json",
                f"{COMPILE} --ranges ranges.json -o p.elf --save-ranges ranges.json",
                f"{COMPILE} --machine machine.ini -o machine.ini",
                f"{COMPILE} --kernels kernels.so -o kernels.so",
                "asm p.s -o ./p.s",
                "asm p.s --machine machine.ini -o machine.ini",
                "disasm p.elf -o p.elf",
                "decode clips --samples 64 -o clips/3.wav",
                f"{EVAL} --scores p.elf",
                f"{EVAL} --scores protocol.txt",
                f"{EVAL} --model model.onnx --scores model.onnx",
                f"{EVAL} --machine machine.ini --scores machine.ini",
            ]
        )

    def test_no_output_replaces_a_file_of_another_kind(self):
        shutil.copy(self.folder / "model.onnx", self.folder / "other.onnx")
        shutil.copy(sys.executable, self.folder / "tool")
        (self.folder / "link.elf").symlink_to("other.onnx")
        self.write("settings.json", '{"threads": 4}')
        self.write("mine.s", "li a7, 93\necall\n")
        writers = [f"{COMPILE} -o", f"{COMPILE} -o p.elf --save-ranges", "disasm p.elf -o"]
        writers += ["asm mine.s -o", "decode clips --samples 64 -o"]
        victims = ["other.onnx", "tool", "link.elf", "settings.json", "mine.s"]
        self.check_refused(f"{writer} {victim}" for writer in writers for victim in victims)
        for index, writer in enumerate(writers):
            self.write(f"own{index}", "")
            for _ in range(2):
                self.gpnpu(*writer.split(), f"own{index}")

    def test_no_output_replaces_a_model_s_external_weights(self):
        write_split_model(self.folder, noise(64))
        self.gpnpu("compile", "split.onnx", "-o", "p.elf")
        self.check_refused(
            ["compile split.onnx -o split.data", f"{EVAL} --model split.onnx --scores split.data"]
        )

    def test_scores_replace_no_clip(self):
        write_wav(self.folder / "clips/deeper/bare", noise(64))
        write_wav(self.folder / "elsewhere", noise(64))
        (self.folder / "clips/linked.wav").symlink_to("../elsewhere")
        self.write("protocol.txt", "0\ndeeper/bare\nlinked\n")
        victims = ["clips/0.wav", "clips/5.wav", "clips/deeper/bare", "elsewhere"]
        self.check_refused(f"{EVAL} --scores {victim}" for victim in victims)
        for _ in range(2):
            self.gpnpu(*EVAL.split(), "--scores", "clips/scores.txt")

    def test_saved_tensors_replace_no_input(self):
        for _ in range(2):  # earlier outputs may be replaced
            self.gpnpu("run", "p.elf", "clips/0.wav", "--outputs", "out", "--dump", "all")
        for name in ["logit", "hidden"]:
            np.save(self.folder / f"out/0000-0/{name}.npy", noise(64))
        run = "run p.elf --outputs out clips/0.wav"
        self.check_refused(
            [
                f"{run} out/0000-0/logit.npy",
                f"{run} out/0000-0",
                f"{run} out/0000-0/hidden.npy",
                f"{run} --input waveform=out/0000-0/logit.npy",
            ]
        )

    def test_no_output_replaces_a_database_or_another_output(self):
        self.gpnpu("run", "p.elf", "clips", "--db", "runs.db")
        (self.folder / "out/0000-0").mkdir(parents=True)
        for copy in ["other.db", "out/0000-0/logit.npy"]:
            shutil.copy(self.folder / "runs.db", self.folder / copy)
        self.check_refused(
            [
                f"{COMPILE} -o runs.db",
                f"{COMPILE} -o new --save-ranges ./new",
                "disasm p.elf -o runs.db",
                "run p.elf clips --outputs out",
                "report runs.db --html runs.db",
                "report runs.db --html runs.db-wal",
                "report runs.db --perfetto other.db",
                "report runs.db --html new --perfetto clips/../new",
                f"{EVAL} --db new.db --scores ./new.db",
                f"{EVAL} --db new.db --scores new.db-wal",
            ]
        )

    def test_a_database_replaces_no_other_file(self):
        self.gpnpu("run", "p.elf", "clips", "--db", "runs.db")
        lines = [
            "run p.elf clips --db p.elf",
            f"{EVAL} --db clips/0.wav",
            "sweep model.onnx --vary pe_rows=4 --db model.onnx",
            "merge protocol.txt runs.db",
        ]
        self.check_refused(lines, naming="not a", status=1)

    def test_a_command_that_cannot_write_all_its_files_writes_none(self):
        self.gpnpu("run", "p.elf", "clips", "--db", "runs.db")
        self.gpnpu(*EVAL.split(), "--db", "eval.db")
        lines = [
            "report runs.db --html page --perfetto absent/trace",
            "report runs.db --html page --perfetto p.elf/trace",
            "report runs.db --html page --perfetto " + "long" * 99,
            "report runs.db --html page --scores scores",
            "report eval.db --html page --scores scores --run 99",
            f"{COMPILE} --save-ranges ranges.json -o p.elf/new",
        ]
        self.check_refused(lines, naming="gpnpu: ", status=1)


class Accidents(DetectorTest):
    def check_whole(self, database):
        """Returns the number of runs."""
        self.assertEqual(self.sql(database, "PRAGMA integrity_check"), [("ok",)])
        self.assertEqual(self.sql(database, INCOMPLETE_RUNS), [(0,)])
        self.assertEqual(self.sql(database, INCOMPLETE_ITEMS), [(0,)])
        return self.count_runs(database)

    def long_jobs(self, count):
        """The words of a run, an evaluation and a sweep, each of `count` runs."""
        for index in range(count):
            (self.folder / f"clips/copy-{index}.wav").symlink_to("0.wav")
        self.write("protocol.txt", "".join(f"copy-{index} bonafide\n" for index in range(count)))
        cycles = ",".join(str(1 + step) for step in range(count // 10))
        grid = [f"icache_miss_cycles={cycles}", "barrier_cycles=1,2,3,4,5,6,7,8,9,10"]
        return [
            ["run", "p.elf", *["clips/0.wav"] * count, "--detail"],
            EVAL.split(),
            ["sweep", "model.onnx", "--calibrate", "clips/0.wav", "--vary", *grid],
        ]

    def test_a_killed_job_leaves_only_whole_runs_and_a_study_resumes(self):
        # The stepping engine goes through a long wait cycle by cycle, so the kills come in time.
        for words in self.long_jobs(200):
            with self.subTest(words[0]):
                database = f"{words[0]}.db"
                words += ["--db", database, "--set", "ext_start_cycles=30000", "--engine=stepping"]
                for _ in range(3):
                    runs = self.count_runs(database)
                    process = self.start(*words, "-j2")
                    self.wait_until(lambda d=database, n=runs: self.count_runs(d) > n, "a run")
                    process.kill()
                    self.assertEqual(process.wait(), -signal.SIGKILL)
                    self.assertIn(self.check_whole(database), range(runs + 1, 200))
                if words[0] != "run":
                    self.assertIn("resuming", self.gpnpu(*words).stderr)
                    self.assertEqual(self.check_whole(database), 200)

    def test_a_killed_merge_leaves_all_or_nothing(self):
        self.gpnpu(*self.long_jobs(600)[0], "--db", "many.db")
        self.gpnpu("run", "p.elf", "clips/1.wav", "--db", "one.db")
        for attempt in itertools.count():
            target = f"{attempt}.db"
            shutil.copy(self.folder / "one.db", self.folder / target)
            merge = self.start("merge", target, "many.db")
            time.sleep(0.02 * 1.4**attempt)
            merge.kill()
            self.assertLessEqual(merge.wait(), 0)
            runs = self.check_whole(target)
            self.assertIn(runs, [1, 601])
            if runs == 601:
                break

    def on_a_small_disk(self, words, before=":"):
        """Runs the command with 1 MB mounted on disk/, which it must fill. That ends up in kept/."""
        unshare = [require_tool("unshare"), "--mount", "--map-root-user"]
        probe = subprocess.run([*unshare, "true"], capture_output=True, check=False)
        require(probe.returncode == 0, "a mount namespace")
        (self.folder / "disk").mkdir(exist_ok=True)
        script = f"""mount -t tmpfs -o size=1m none disk || exit 9
            {before}
            "$@"; status=$?
            rm -rf kept; cp -r disk kept; exit $status"""
        command = [*unshare, "sh", "-c", script, "sh", GPNPU, *words]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stderr, r"^gpnpu: disk/\S+: .*(full|No space).*\n$")

    def test_a_full_disk_leaves_only_whole_runs(self):
        for words in self.long_jobs(1000):
            with self.subTest(words[0]):
                self.on_a_small_disk([*words, "--db", "disk/p.db"])
                self.assertIn(self.check_whole("kept/p.db"), range(1, 1000))

    def test_a_full_disk_undoes_a_merge(self):
        self.gpnpu(*self.long_jobs(600)[0], "--db", "many.db")
        self.gpnpu("run", "p.elf", "clips/1.wav", "--db", "one.db")
        leave_100_kb = """cp one.db disk/p.db; head -c 2M /dev/zero > disk/filler 2> /dev/null
            truncate -s -100K disk/filler"""
        self.on_a_small_disk(["merge", "disk/p.db", "many.db"], before=leave_100_kb)
        self.assertEqual(self.check_whole("kept/p.db"), 1)

    def writers(self):
        """Commands that write one file, whose name is to follow."""
        self.gpnpu("disasm", "p.elf", "-o", "p.s")
        self.gpnpu(*EVAL.split(), "--db", "eval.db")
        lines = [f"{COMPILE} -o", "asm p.s -o", "disasm p.elf -o", "decode clips --samples 64 -o"]
        lines += [f"report eval.db --{kind}" for kind in ["html", "perfetto", "scores"]]
        return [line.split() for line in lines]

    def test_a_full_disk_leaves_the_earlier_file(self):
        fill = "cp earlier disk/file; head -c 2M /dev/zero > disk/filler 2> /dev/null"
        for words in self.writers():
            with self.subTest(words):
                self.gpnpu(*words, "earlier")
                self.on_a_small_disk([*words, "disk/file"], before=fill)
                kept = self.folder / "kept/file"
                self.assertEqual(kept.read_bytes(), (self.folder / "earlier").read_bytes())
                self.assertEqual(len(list(self.folder.glob("kept/*"))), 2)
                (self.folder / "earlier").unlink()

    def test_a_file_size_limit_leaves_the_earlier_program(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        before = self.files()
        result = self.gpnpu(*COMPILE.split(), "-o", "p.elf", status=1, preexec_fn=limit_files)
        self.assertIn("p.elf: File too large", result.stderr)
        self.assertEqual(self.files(), before)

    def test_a_killed_compilation_leaves_the_earlier_program_or_the_new(self):
        program = self.folder / "p.elf"
        earlier = program.read_bytes()
        self.gpnpu(*COMPILE.split(), "-o", "new.elf")
        new = (self.folder / "new.elf").read_bytes()
        self.assertNotEqual(new, earlier)
        for attempt in itertools.count():
            compilation = self.start(*COMPILE.split(), "-o", "p.elf")
            time.sleep(0.01 * 1.2**attempt)
            compilation.kill()
            self.assertLessEqual(compilation.wait(), 0)
            if program.read_bytes() != earlier:
                break
        self.assertEqual(program.read_bytes(), new)

"""What the command-line tests share: the command, the shared data, and a scratch folder a test.

$GPNPU names the command under test, and $SHARED the folder of models and clips.
"""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import tempfile
import time
import unittest
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GPNPU = Path(os.environ.get("GPNPU", ROOT / "build" / "gpnpu")).resolve()
SHARED = Path(os.environ.get("SHARED", ROOT.parent / "shared")).resolve()
ASVSPOOF = SHARED / "asvspoof"
ASVSPOOF_SCRIPTS = ROOT / "programs" / "asvspoof"
GIGABYTE = 1 << 30


def require(present, what):
    """Skips the test, visibly, where `what` is missing. GPNPU_NO_SKIP=1 makes that a failure."""
    if present:
        return
    if os.environ.get("GPNPU_NO_SKIP") == "1":
        raise AssertionError(f"may not be skipped, but needs {what}")
    raise unittest.SkipTest(f"needs {what}")


def require_shared():
    require(ASVSPOOF.is_dir(), f"the models and clips in {SHARED}")


def require_tool(name):
    """Returns the tool's path."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    require(path, name)
    return path


def capped(size=GIGABYTE):
    """A `preexec_fn` that limits a command's address space, as `ulimit -v` does."""
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size))


class CommandTest(unittest.TestCase):
    """A test with a scratch folder of its own, `self.folder`, in which its commands run."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="gpnpu-test-"))
        self.addCleanup(shutil.rmtree, self.folder)

    def gpnpu(self, *words, status=0, **options):
        """Runs the command, checks its exit status, and returns the CompletedProcess."""
        options = {"cwd": self.folder, "timeout": 600, **options}
        result = subprocess.run(
            [GPNPU, *map(str, words)],
            capture_output=True,
            encoding="utf-8",
            check=False,
            **options,
        )
        self.assertEqual(result.returncode, status, f"gpnpu {words}\n{result.stderr}")
        return result

    def refused(self, *words, naming, status=1, **options):
        """Checks that the command fails with one line that holds each string of `naming`."""
        result = self.gpnpu(*words, status=status, **options)
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        for text in [naming] if isinstance(naming, str) else naming:
            self.assertIn(text, result.stderr)
        return result

    def run_json(self, *words, status=0):
        """The lines of `gpnpu run --json`, parsed."""
        output = self.gpnpu("run", "--json", *words, status=status).stdout
        return [json.loads(line) for line in output.splitlines()]

    def write(self, name, content):
        """Writes text or bytes into the scratch folder, and returns the path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def assemble(self, source, name="program.elf"):
        self.gpnpu("asm", self.write("source.s", source), "-o", name)
        return name

    def start(self, *words, **options):
        """Starts the command, and kills it at the end of the test if it still runs."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        process = subprocess.Popen([GPNPU, *map(str, words)], cwd=self.folder, **pipes | options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def wait_until(self, condition, what, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"gave up waiting for {what}")
            time.sleep(0.02)

    def count_runs(self, database):
        """0 where the database is not there yet."""
        try:
            exists = (self.folder / database).exists()
            return self.sql(database, "SELECT count(*) FROM runs")[0][0] if exists else 0
        except sqlite3.OperationalError:
            return 0

    def sql(self, database, statement, *parameters):
        with closing(sqlite3.connect(self.folder / database, timeout=30)) as connection:
            return connection.execute(statement, parameters).fetchall()

"""A profile as others meet it: without write access, through a link, on a full disk, in a merge."""

import os
import resource
import shutil
import sqlite3
import stat
import subprocess
from contextlib import closing

from support import GPNPU, ROOT, require_tool
from test_profile import ProfileTest

OLD_PROFILE = ROOT / "tests" / "traces" / "fixtures" / "version-1.db"
COUNT = "SELECT count(*) FROM runs"


class Readers(ProfileTest):
    def setUp(self):
        super().setUp()
        self.kept = self.folder / "kept"
        self.kept.mkdir()
        self.addCleanup(self.kept.chmod, 0o700)
        (self.folder / "link.db").symlink_to("kept/p.db")

    def protect(self):
        for path in self.kept.iterdir():
            path.chmod(0o444)
        self.kept.chmod(0o555)

    def read(self, *words):
        """Runs a command that file modes bind, as they do not bind root."""
        if os.geteuid() == 0:
            words = require_tool("setpriv"), "--bounding-set=-dac_override", *words
        result = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def count(self, path="link.db"):
        return int(self.read(GPNPU, "query", path, COUNT, "--csv").split()[1])

    def test_a_finished_profile_opens_in_the_stock_shell_from_a_read_only_folder(self):
        self.record("kept/p.db", 0)
        self.protect()
        self.read("sh", "-c", "! touch kept/probe")
        self.assertEqual(self.read(require_tool("sqlite3"), "kept/p.db", COUNT), "1\n")
        self.assertEqual(self.count(), 1)

    def test_runs_that_are_only_in_the_log_count_through_a_link(self):
        self.record("kept/p.db", 0)
        with closing(sqlite3.connect(self.kept / "p.db")) as owner:
            owner.execute("PRAGMA journal_mode = WAL")
            owner.execute(COUNT).fetchall()
            for _ in range(3):
                self.record("kept/p.db", 0)
            self.protect()
            self.assertEqual((self.count(), self.count("kept/p.db")), (4, 4))

    def test_a_profile_that_wants_a_log_is_read_without_making_one(self):
        shutil.copyfile(OLD_PROFILE, self.kept / "p.db")
        self.sql("kept/p.db", "PRAGMA journal_mode = WAL")
        before = (self.kept / "p.db").read_bytes()
        self.gpnpu("report", "link.db", preexec_fn=self.fill_disk)
        self.protect()
        self.assertEqual(self.count(), 3)
        self.assertEqual([path.read_bytes() for path in self.kept.iterdir()], [before])

    @staticmethod
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    def test_a_report_needs_no_room(self):
        self.record("p.db", 0, "--detail")
        self.assertIn("multiply", self.gpnpu("report", "p.db", preexec_fn=self.fill_disk).stdout)

    def test_a_pager_that_stands_still_keeps_no_writer_out(self):
        self.record("p.db", 0)
        query = self.start(
            "query",
            "p.db",
            "SELECT * FROM runs, machine_parameters a, machine_parameters b",
            "--csv",
        )
        query.stdout.readline()
        self.gpnpu("run", "sample.elf", self.make_input(0), "--db", "p.db", timeout=100)
        self.assertIsNone(query.poll())

    def test_a_reader_sees_whole_runs_while_the_owner_comes_and_goes(self):
        """Only root can write what the same user, as a reader, may not."""
        self.record("kept/p.db", 0)
        if os.geteuid() == 0:
            self.protect()
        inputs = [self.make_input(repeats) for repeats in range(40)]
        script = 'for turn in $(seq 12); do "$0" run sample.elf --db kept/p.db --detail "$@"; done'
        words = ["sh", "-ec", script, GPNPU, *inputs]
        with subprocess.Popen(words, cwd=self.folder, stdout=subprocess.DEVNULL) as owner:
            counts = [self.count()]
            while owner.poll() is None:
                counts.append(self.count())
        self.assertEqual((owner.returncode, self.count()), (0, 481))
        self.assertEqual(counts, sorted(counts))


class Merging(ProfileTest):
    NOTES = """
        CREATE TABLE "my notes" (run_id, "the text" TEXT, about REFERENCES run_log);
        CREATE INDEX by_run ON "my notes" (run_id);
        CREATE VIEW noted AS SELECT mac, "the text" FROM "my notes" JOIN runs ON id = run_id;
        INSERT INTO "my notes" SELECT id, 'twice', id FROM runs, (VALUES (1), (2));
    """

    def add(self, database, script):
        with closing(sqlite3.connect(self.folder / database)) as connection:
            connection.executescript(script)

    def test_the_users_own_tables_come_along_and_follow_their_runs(self):
        for repeats, database in enumerate(["a.db", "b.db"]):
            self.record(database, repeats)
            self.add(database, self.NOTES)
        for _ in range(2):
            self.gpnpu("merge", "all.db", "b.db", "a.db")
            expected = [(40, "twice")] * 2 + [(44, "twice")] * 2
            self.assertEqual(sorted(self.sql("all.db", "SELECT * FROM noted")), expected)
        self.assertEqual(
            self.sql("all.db", 'SELECT about FROM "my notes"'), [(1,), (1,), (2,), (2,)]
        )

    def test_what_cannot_be_kept_fails_the_merge(self):
        for database in "a.db", "b.db", "c.db":
            self.record(database, 0)
        self.add("a.db", "CREATE TABLE t (k PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a')")
        self.add("b.db", "CREATE TABLE t (k PRIMARY KEY, v); INSERT INTO t VALUES (1, 'b')")
        self.add("c.db", "CREATE TABLE t (other)")
        self.refused("merge", "a.db", "b.db", naming=["b.db", "table 't'", "UNIQUE"])
        self.refused("merge", "a.db", "c.db", naming=["c.db", "table 't'", "rename"])
        self.assertEqual(self.count_runs("a.db"), 1)

    def test_a_new_profile_is_as_private_as_its_sources(self):
        for database, mode in {"a.db": 0o644, "b.db": 0o400}.items():
            self.record(database, 0)
            (self.folder / database).chmod(mode)
        for sources, mode in [(["a.db"], 0o644), (["a.db", "b.db"], 0o600)]:
            self.gpnpu("merge", f"{mode}.db", *sources, umask=0o022)
            self.assertEqual(stat.S_IMODE((self.folder / f"{mode}.db").stat().st_mode), mode)

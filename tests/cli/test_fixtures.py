"""Programs and profiles of every format version so far must go on working."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
from support import ROOT, SHARED, CommandTest, require_shared

FIXTURES = ROOT / "tests" / "traces" / "fixtures"
RELEASED = SHARED / "released" / "07ffd6b"
LATEST = 2
SCHEMA = """
    SELECT s.name, c.name FROM sqlite_schema s, pragma_table_info(s.name) c
    WHERE s.name NOT LIKE 'my%' ORDER BY 1, c.cid
"""


class Versions(CommandTest):
    run_words = FIXTURES / "version-1.elf", FIXTURES / "tiny.npy"

    def test_the_programs_still_run(self):
        first, second, third = np.load(FIXTURES / "tiny.npy").ravel()
        for path in FIXTURES.glob("version-*.elf"):
            (result,) = self.run_json(path, FIXTURES / "tiny.npy")
            expected = [first + second + third, first - third]
            np.testing.assert_allclose(result["outputs"]["y"], expected, atol=0.02)

    def assert_whole(self, original, later):
        """Every row that `original` has, in every table and view, is in `later` too."""
        columns = {}
        for table, column in self.sql(original, SCHEMA):
            columns.setdefault(table, []).append(f'"{column}"')
        for table, names in columns.items():
            select = f"SELECT {', '.join(names)} FROM {table}"
            self.assertLessEqual(set(self.sql(original, select)), set(self.sql(later, select)))

    def check_profile(self, path):
        for name in "original.db", "old.db":
            shutil.copyfile(path, self.folder / name)
        runs = self.sql("original.db", "SELECT id, total_cycles FROM runs")
        for run, cycles in runs[:4]:
            words = ["report", "old.db", "--run", run, "--html", "p.html", "--perfetto", "t.json"]
            self.assertEqual(json.loads(self.gpnpu(*words, "--json").stdout)["total"], cycles)
        ((point,),) = self.sql("original.db", "SELECT max(run_id) FROM sweep_points")
        self.assertIn("2 of 2 points done", self.gpnpu("report", "old.db", "--run", point).stdout)
        self.assertIn(f"{len(runs)} new runs", self.gpnpu("merge", "new.db", "old.db").stdout)
        self.assertEqual((self.folder / "old.db").read_bytes(), path.read_bytes())

        with closing(sqlite3.connect(self.folder / "old.db")) as connection:
            connection.execute("CREATE VIEW my_view AS SELECT count(*) FROM runs")
        (self.folder / "old.db").chmod(0o600)
        self.gpnpu("run", *self.run_words, "--db", "old.db")
        self.assert_whole("original.db", "old.db")
        self.assertEqual(self.sql("old.db", "SELECT * FROM my_view"), [(len(runs) + 1,)])
        self.assertEqual(self.sql("old.db", "PRAGMA user_version"), [(LATEST,)])
        self.assertEqual(self.sql("old.db", SCHEMA), self.sql("new.db", SCHEMA))
        self.assertEqual((self.folder / "old.db").stat().st_mode & 0o777, 0o600)
        self.assertIn("1 new runs", self.gpnpu("merge", "new.db", "old.db").stdout)
        self.assertIn("1 new runs", self.gpnpu("merge", "original.db", "new.db").stdout)

    def test_a_profile_of_version_1_is_read_unchanged_merged_and_added_to(self):
        self.check_profile(FIXTURES / "version-1.db")

    def test_so_is_the_released_one_with_its_evaluation(self):
        require_shared()
        self.check_profile(RELEASED / "profile.db")
        self.gpnpu("report", RELEASED / "profile.db", "--scores", "scores.txt")
        scores = (self.folder / "scores.txt").read_text()
        self.assertRegex(scores, r"\ALA_D_1007830 -17.7940369\n")
        report = self.gpnpu("report", RELEASED / "profile.db").stdout
        self.assertIn("Accuracy                 100.00% (12 of 12)", report)

    def test_the_schema_has_not_changed_without_its_version(self):
        shutil.copyfile(FIXTURES / f"version-{LATEST}.db", self.folder / "old.db")
        self.gpnpu("run", *self.run_words, "--db", "fresh.db")
        self.assertEqual(self.sql("fresh.db", SCHEMA), self.sql("old.db", SCHEMA))
        self.check_profile(FIXTURES / f"version-{LATEST}.db")

"""Programs and profiles of every format version so far must go on working."""

import json
import shutil

import numpy as np
from support import ROOT, CommandTest

FIXTURES = ROOT / "tests" / "traces" / "fixtures"
SCHEMA = "SELECT s.name, c.name FROM sqlite_schema s, pragma_table_info(s.name) c ORDER BY 1, c.cid"


class Version1(CommandTest):
    def setUp(self):
        super().setUp()
        shutil.copyfile(FIXTURES / "version-1.db", self.folder / "old.db")
        self.run_words = FIXTURES / "version-1.elf", FIXTURES / "tiny.npy"

    def test_the_program_still_runs(self):
        first, second, third = np.load(FIXTURES / "tiny.npy").ravel()
        (result,) = self.run_json(*self.run_words)
        expected = [first + second + third, first - third]
        np.testing.assert_allclose(result["outputs"]["y"], expected, atol=0.02)

    def test_the_profile_is_still_read_merged_and_added_to(self):
        ((cycles,),) = self.sql("old.db", "SELECT total_cycles FROM runs WHERE id = 3")
        summary = json.loads(self.gpnpu("report", "old.db", "--json", "--html", "p.html").stdout)
        self.assertEqual(summary["total"], cycles)
        self.assertIn("2 of 2 points done", self.gpnpu("report", "old.db", "--run", 1).stdout)
        self.gpnpu("run", *self.run_words, "--db", "old.db")
        self.assertIn("4 new runs", self.gpnpu("merge", "new.db", "old.db").stdout)

    def test_the_schema_has_not_changed_without_its_version(self):
        self.gpnpu("run", *self.run_words, "--db", "new.db")
        self.assertEqual(self.sql("new.db", "PRAGMA user_version"), [(1,)])
        self.assertEqual(self.sql("new.db", SCHEMA), self.sql("old.db", SCHEMA))

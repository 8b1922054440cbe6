"""gpnpu eval on a classifier, mostly with a program whose eight outputs are its input."""

import json
import shutil

import numpy as np
from samples import copy_source, onnx_model, write_wav
from support import CommandTest

# Class 0 has the greatest score and class 7 the least, so an input of class n has the rank n + 1.
FALLING = np.arange(8, 0, -1) / 16
CLASSES = {"a.npy": 0, "b c.npy": 0, "ü,1.npy": 4, "d.npy": 5}
EVAL = ["eval", "program.elf", "--labels", "labels.csv", "inputs"]


def table(row, heading=""):
    return heading + "".join(row.format(*pair) for pair in CLASSES.items())


class LabelsTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.assemble(copy_source(8))
        for name in CLASSES:
            self.save(f"inputs/{name}", FALLING)
        self.write("labels.csv", table('"{}",{}\n'))

    def save(self, name, values):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(self.folder / name, np.array([values], "f4"))

    def figures(self, *words, **options):
        return json.loads(self.gpnpu(*words, "--json", **options).stdout)

    def accuracy(self, *words):
        figures = self.figures(*words)
        return figures["top1"], figures["top5"], figures["scored"]

    def test_top_1_and_top_5(self):
        report = self.gpnpu(*EVAL, "--db", "e.db").stdout
        self.assertRegex(report, r"Top-1 +50.00% \(2 of 4\)\nTop-5 +75.00%")
        self.assertIn(report, self.gpnpu("report", "e.db").stdout)
        rows = self.sql("e.db", "SELECT input, class, predicted, rank FROM classified_inputs")
        self.assertEqual(rows, [(name, n, 0, n + 1) for name, n in CLASSES.items()])
        self.assertEqual(self.gpnpu("query", "e.db", "misclassified").stdout.count(".npy"), 2)

    def test_among_equal_scores_the_first_class_wins(self):
        for name in CLASSES:
            self.save(f"inputs/{name}", [0.5] * 8)
        self.assertEqual(self.accuracy(*EVAL), (0.5, 0.75, 4))

    def test_tables_as_people_save_them(self):
        for text in [
            table('"{}",{}\r\n', "\ufeffFile,Class\r\n"),
            table("{};{};\n", "sep=;\nOur photos;;\n;;\nDatei;Klasse;\n"),
            table("{1}\t {0} \n\n", "# class, file\n"),
            table('7,"./{}",{}.0\n', ",path,y\n"),
            table('1,"{}",{},x\n', "fold,filename,target,category\n"),
            table('"{}" {}\n').replace(".npy", ""),
            table('"{}",{}\n', "file,class\n") * 2,
        ]:
            self.write("labels.csv", text)
            self.assertEqual(self.accuracy(*EVAL), (0.5, 0.75, 4), text)

    def test_several_columns_of_classes_need_a_choice(self):
        self.write("labels.csv", table('"{}",{},1\n', "file,fine,coarse\n"))
        self.refused(*EVAL, naming=["--column", "fine, coarse"])
        self.refused(*EVAL, "--column", "medium", naming=["'medium'", "fine, coarse"])
        self.assertEqual(self.accuracy(*EVAL, "--column", "Fine"), (0.5, 0.75, 4))
        self.assertEqual(self.accuracy(*EVAL, "--column", "3"), (0, 1, 4))

    def test_bad_labels_are_refused_before_any_work(self):
        for text, cause in [
            ("a.npy,0\nd.npy,8\n", "line 2: the class '8' is not one of the program's"),
            ("a.npy,0\nd.npy,\n", "line 2: has no class"),
            ("a.npy,0\nd,1\n./a,1\n", "line 3: ./a is listed twice, and line 1 says otherwise"),
            ("a.npy,0\nd.npy,n/a\n", "line 2: the class 'n/a' is no whole number"),
            ("a.npy,cat\nd.npy,dog\n", "--classes"),
            ("a.npy\nd.npy\n", "no rows of a file and its class"),
            ("x.npy,0\n", "inputs: holds no input of labels.csv"),
        ]:
            self.write("labels.csv", text)
            self.refused(*EVAL, naming=cause)
        self.refused(*EVAL, "--scores", "scores.txt", naming="--protocol", status=2)

    def test_a_missing_first_file_is_a_failure_and_no_heading(self):
        self.write("labels.csv", table('"{}",{}\n', "gone,0\n"))
        figures = self.figures(*EVAL, status=1)
        self.assertEqual((figures["scored"], figures["failures"][0]["name"]), (4, "gone"))

    def test_subfolders_by_number_by_name_and_by_a_list_of_classes(self):
        words = ["eval", "program.elf", "tree"]
        for name in "0/a", "0/deeper/a", "5/a":
            self.save(f"tree/{name}.npy", FALLING)
        self.write("tree/README.txt", "notes")
        self.write("tree/5/cover.jpg", "no input of this program's")
        self.assertAlmostEqual(self.figures(*words)["top1"], 2 / 3)

        shutil.rmtree(self.folder / "tree")
        names = ["Zebra", "ant", "bee", "cat", "dog", "eel", "fox", "gnu"]
        for index, name in enumerate(names):
            self.save(f"tree/{name}/x.npy", np.roll(FALLING, index))
        self.assertEqual(self.accuracy(*words), (1, 1, 8))
        self.write("classes.txt", "".join(f"n{i} {n}\n" for i, n in enumerate(names[::-1])))
        self.assertEqual(self.figures(*words, "--classes", "classes.txt")["top1"], 0)
        self.write("classes.txt", "ant\nbee\n")
        self.refused(*words, "--classes", "classes.txt", naming="names 2 classes")
        shutil.rmtree(self.folder / "tree/gnu")
        self.refused(*words, naming=["'Zebra'", "--classes"])
        self.save("tree/loose.npy", FALLING)
        self.refused(*words, naming="loose.npy: lies in no subfolder")

    def test_a_single_score_stands_for_two_classes(self):
        self.assemble(copy_source(8, output="logit", kept=1))
        self.save("inputs/d.npy", -FALLING)
        self.write("labels.csv", "a,yes\nd,no\nb c,no\n")
        self.write("classes.txt", "no\nyes\n")
        figures = self.figures(*EVAL, "--classes", "classes.txt")
        self.assertEqual((figures["correct"], "top5" in figures), (2, False))

    def test_a_long_clip_is_judged_by_all_its_windows(self):
        write_wav(self.folder / "inputs/long.wav", [*FALLING, *FALLING[::-1], *FALLING[::-1]])
        self.write("labels.csv", "long.wav,7\n")
        self.assertEqual(self.accuracy(*EVAL), (1, 1, 1))
        self.assertEqual(self.accuracy(*EVAL, "--windows", "first"), (0, 0, 1))

    def test_shards_merge_and_resume(self):
        whole = self.gpnpu(*EVAL).stdout
        for shard in "12":
            self.gpnpu(*EVAL, "--db", f"{shard}.db", "--shard", f"{shard}/2")
        self.gpnpu("merge", "all.db", "2.db", "1.db")
        result = self.gpnpu(*EVAL, "--db", "all.db")
        self.assertIn("4 of 4 inputs are done", result.stderr)
        self.assertEqual(result.stdout, whole)

    def test_an_input_that_saturates_is_counted_listed_and_marked(self):
        nodes = [("Relu", ["x"], "y")]
        self.write("model.onnx", onnx_model({"x": [1, 8]}, nodes, {"y": [1, 8]}, {}))
        self.gpnpu("compile", "model.onnx", "--calibrate", "inputs", "-o", "program.elf")
        self.save("inputs/d.npy", FALLING * 1e7)
        report = self.gpnpu(*EVAL, "--db", "e.db").stdout
        self.assertRegex(report, r"(?s)4 of 4 inputs done.*Saturated.*: 1\. .*\n  d.npy: x\n")
        marked = self.sql("e.db", "SELECT input FROM classified_inputs WHERE saturated")
        self.assertEqual(marked, [("d.npy",)])
        self.assertRegex(self.gpnpu("query", "e.db", "saturation").stdout, r"\nx +8 ")

    def test_float_stands_beside_the_device_with_the_inputs_that_flipped(self):
        nodes = [("Relu", ["x"], "y")]
        self.write("model.onnx", onnx_model({"x": [1, 8]}, nodes, {"y": [1, 8]}, {}))
        self.gpnpu("compile", "model.onnx", "--calibrate", "inputs", "-o", "program.elf")
        # No 16-bit format tells these two apart, and of equals the first wins.
        self.save("inputs/d.npy", [0.25, 0, 0, 0, 0, 0.25 + 3e-8, 0, 0])
        figures = self.figures(*EVAL, "--model", "model.onnx", "--db", "e.db")
        self.assertEqual((figures["top1"], figures["float_top1"]), (0.5, 0.75))
        self.assertEqual([row["input"] for row in figures["flipped"]], ["d.npy"])
        self.assertRegex(self.gpnpu("report", "e.db").stdout, r"\nd.npy +5 +5 +0  float\n")
        self.assertIn("d.npy,5,0,5", self.gpnpu("query", "e.db", "flipped", "--csv").stdout)

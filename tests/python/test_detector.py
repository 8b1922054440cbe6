"""The hand-composed detector of programs/asvspoof, and its notebook."""

import csv
import importlib.util
import os
import runpy
import warnings
from unittest import mock

import numpy as np
from installed import FOLDER, import_package, support

EXAMPLE = support.ROOT / "programs/asvspoof"
MODEL = support.ASVSPOOF / "lcnn_stft.onnx"


class DetectorTest(support.CommandTest):
    def setUp(self):
        super().setUp()
        support.require_shared()
        self.package = import_package()
        self.enterContext(warnings.catch_warnings())
        warnings.filterwarnings("ignore", ".*said once")

    def test_it_is_as_good_as_the_automatic_path(self):
        example = runpy.run_path(str(EXAMPLE / "pipeline.py"))
        detector, length = example["make_detector"](MODEL), example["SAMPLES"]
        with open(support.ASVSPOOF / "reference.csv") as file:
            reference = {row["clip"]: float(row["logit"]) for row in csv.DictReader(file)}
        paths = [support.ASVSPOOF / "clips" / f"{name}.flac" for name in reference]
        clips, logits = self.package.read_audio(paths, length), np.array([*reference.values()])

        on_cpu = [detector(clip)["logit"].item() for clip in clips]
        self.assertLess(abs(on_cpu - logits).max(), 0.001)

        calibration = support.ASVSPOOF / "calibration"
        result = detector.compile("qc-n", self.package.read_audio(calibration, length)).run_many(
            clips
        )
        errors = abs(result["logit"].ravel() - logits)
        self.gpnpu("compile", MODEL, "--calibrate", calibration, "-o", "automatic.elf")
        ratio = result.cycles.max() / self.run_json("automatic.elf", paths[0])[0]["cycles"]
        print(f"error {errors.mean():.3f}, at worst {errors.max():.2f}; {ratio:.3f} of the cycles")
        self.assertLessEqual(errors.mean(), 0.2)
        self.assertLessEqual(errors.max(), 2.0)
        self.assertLessEqual(ratio, 1.25)

    def test_the_notebook_runs(self):
        for module in ["nbclient", "ipykernel"]:
            support.require(importlib.util.find_spec(module), module)
        import nbclient
        import nbformat

        notebook = nbformat.read(EXAMPLE / "pipeline.ipynb", as_version=4)
        variables = {"PYTHONPATH": FOLDER / "site", "SHARED": support.SHARED, "HOME": self.folder}
        with mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()}):
            nbclient.execute(notebook, cwd=str(EXAMPLE), timeout=1200)
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        pages = [page for output in outputs if (page := output.get("data", {}).get("text/html"))]
        graph, clips, chart, answer = pages
        self.assertIn("asvspoof.Lfcc", graph)
        self.assertEqual(clips.count("<tr>"), 1 + 16)
        self.assertIn("Cycles by region", chart)
        self.assertEqual(answer.count("<tr>"), 1 + 5)

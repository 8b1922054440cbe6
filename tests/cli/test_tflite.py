"""The shared TFLite models, compiled as they are, against the outputs of TFLite's reference kernels."""

import sys

import numpy as np
from support import ROOT, SHARED, CommandTest, require

sys.path.insert(0, str(ROOT / "tests" / "bench"))
from models import read_tensor  # noqa: E402

MODELS = SHARED / "tflite"


class SharedModelsTest(CommandTest):
    def test_each_is_within_25_db_of_its_stored_outputs(self):
        require(MODELS.is_dir(), f"the models in {MODELS}")
        folders = sorted(model.parent for model in MODELS.glob("*/model.tflite"))
        self.assertEqual(len(folders), 7)
        for folder in folders:
            with self.subTest(folder.name):
                is_float = folder.name.endswith("_float")
                calibration = ["--calibrate", folder / "calibration"] if is_float else []
                compiled = self.gpnpu(
                    "compile", folder / "model.tflite", *calibration, "-o", "m.elf"
                )
                self.assertEqual(compiled.stderr, "")
                sets = sorted((folder / "test").iterdir())
                ours = [
                    next(iter(run["outputs"].values())) for run in self.run_json("m.elf", *sets)
                ]
                self.assertEqual({type(x) for row in ours for x in row} <= {int}, not is_float)
                theirs = np.stack([read_tensor(each / "output_0.pb").ravel() for each in sets])
                # About the mean, since a zero point is no part of the signal.
                self.assertLess(np.mean((ours - theirs) ** 2), theirs.var() * 10**-2.5)

"""Models that the tests build, on inputs that calibration did not see, beside ONNX Runtime."""

import os
import subprocess
import unittest

from support import GPNPU, ROOT, require

ACCURACY = ROOT / "tests" / "accuracy"


class UnseenTest(unittest.TestCase):
    def run_script(self, name, *words):
        require(os.environ.get("GPNPU_PEER_PYTHON"), "ONNX Runtime")
        result = subprocess.run(
            [os.environ["GPNPU_PEER_PYTHON"], ACCURACY / name, *words],
            env=os.environ | {"GPNPU": str(GPNPU)},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_each_kind_of_delicate_model(self):
        self.run_script("kinds.py")

    def test_realistic_graphs(self):
        self.run_script("unseen.py", GPNPU, "--graphs=40")

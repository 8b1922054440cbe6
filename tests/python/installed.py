"""Builds the wheel from the build that $GPNPU belongs to, installs it, and imports it from there."""

import atexit
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cli"))
import decoders  # noqa: E402
import samples  # noqa: E402
import support  # noqa: E402

__all__ = ["FOLDER", "decoders", "import_package", "pip", "samples", "support"]

FOLDER = Path(tempfile.mkdtemp(prefix="gpnpu-test-"))
atexit.register(shutil.rmtree, FOLDER)


def pip(*words, python=sys.executable, **variables):
    """Runs pip without a network, away from the source tree."""
    result = subprocess.run(
        [python, "-m", "pip", "--isolated", *words, "--no-index", "--no-deps", "--no-cache-dir"],
        cwd=FOLDER,
        env={**os.environ, "MAKEFLAGS": "", **variables},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]


def import_package():
    support.require(importlib.util.find_spec("pip"), "pip")
    build = support.GPNPU.parent
    support.require((build / "Makefile").exists(), "a gpnpu that is in its build folder")
    if not (FOLDER / "site").exists():
        pip("wheel", support.ROOT / "programs/python", GPNPU_BUILD=str(build))
        pip("install", "--target=site", *FOLDER.glob("*.whl"))
        sys.path.insert(0, str(FOLDER / "site"))
    return importlib.import_module("gpnpu")

"""The simulator, built for aarch64 and run under qemu, against this host's fastest back end."""

import os
import subprocess
import sys
from pathlib import Path

from support import GPNPU, ROOT, CommandTest, require, require_tool

SYSROOT = Path(os.environ.get("GPNPU_TOOLS", ROOT / "build" / "tools")) / "arm64"
LIBRARIES = [SYSROOT / "usr/lib/aarch64-linux-gnu", SYSROOT / "lib/aarch64-linux-gnu"]
DIGEST = [f"-I{ROOT}/isa/include", f"-I{ROOT}/sim/include", ROOT / "tests/aarch64/digest.c"]


class Aarch64Test(CommandTest):
    def command(self, *words):
        result = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr[-3000:])
        return result.stdout

    def build_for_host(self):
        glib = self.command("pkg-config", "--cflags", "--libs", "glib-2.0").split()
        library = GPNPU.parent / ".libs"
        linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lgpnpu"]
        self.command("cc", *DIGEST, *linking, *glib, "-o", "host")

    def build_for_aarch64(self):
        includes = ["usr/include", "usr/include/glib-2.0", LIBRARIES[0] / "glib-2.0/include"]
        self.command(
            require_tool("aarch64-linux-gnu-gcc"),
            *[
                "-std=c11",
                "-D_GNU_SOURCE",
                "-O1",
                "-ffp-contract=off",
                "-Wall",
                "-Wextra",
                "-Werror",
            ],
            *[
                f"-I{ROOT}",
                *DIGEST,
                *ROOT.glob("isa/*.c"),
                *ROOT.glob("isa/support/*.c"),
                *ROOT.glob("sim/*.c"),
                *ROOT.glob("sim/lanes/*.c"),
                *ROOT.glob("sim/cosim/*.c"),
            ],
            *[f"-isystem{SYSROOT / folder}" for folder in includes],
            *[f"-L{LIBRARIES[0]}", *(f"-Wl,-rpath,{folder}" for folder in LIBRARIES)],
            *["-lglib-2.0", "-lgmodule-2.0", "-lelf", "-ljansson", "-linih", "-lm", "-o", "arm"],
            "-Wl,--disable-new-dtags",
        )

    def test_the_detector_gives_the_same_outputs_and_counters(self):
        require((SYSROOT / ".whole").exists(), "the arm64 libraries of ./bootstrap tools")
        require((GPNPU.parent / ".libs").exists(), "a gpnpu that is in its build folder")
        qemu = [require_tool("qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu"]
        self.build_for_host()
        self.build_for_aarch64()
        self.command(sys.executable, ROOT / "programs/asvspoof/untrained.py", ".", "--clips", "0")
        model = ["untrained.onnx", "--calibrate", "calibration"]
        self.gpnpu("compile", *model, "-o", "one.elf")
        self.gpnpu("compile", *model, "--set", "num_cores=2", "-o", "two.elf")

        host = self.command("./host", "one.elf", "two.elf").splitlines()
        arm = self.command(*qemu, "./arm", "one.elf", "two.elf").splitlines()
        self.assertEqual(arm, ["plain", *host[1:]])
        self.assertEqual(len(set(host[1:])), 2)

"""Installs the build that $GPNPU belongs to, and uses it from outside the source tree."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from samples import DETECTOR, detector_logit, noise, write_detector
from support import ASVSPOOF, GPNPU, SHARED, require, require_shared


class InstallTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        require((GPNPU.parent / "Makefile").exists(), "a gpnpu that is in its build folder")
        cls.folder = Path(tempfile.mkdtemp(prefix="gpnpu-test-"))
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        cls.prefix = cls.folder / "prefix"
        cls.environment = {
            "PATH": f"{cls.prefix}/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{cls.prefix}/lib",
            "PKG_CONFIG_PATH": f"{cls.prefix}/lib/pkgconfig",
        }
        cls.shell(f"make -C '{GPNPU.parent}' install DESTDIR=$PWD/stage")
        (command,) = (cls.folder / "stage").glob("**/bin/gpnpu")
        command.parents[1].rename(cls.prefix)
        cls.shell('sed -i "s|^prefix=.*|prefix=$PWD/prefix|" prefix/lib/pkgconfig/gpnpu.pc')

    @classmethod
    def shell(cls, script):
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=cls.folder,
            env=cls.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 0, f"{script}\n{result.stderr[-3000:]}"
        return result.stdout

    def test_everything_has_its_place(self):
        for path in [
            "share/man/man1/gpnpu.1",
            "share/bash-completion/completions/gpnpu",
            "share/gpnpu/queries/stalls.sql",
            "share/gpnpu/device/gpnpu.ld",
            "share/doc/gpnpu/isa.md",
        ]:
            self.assertGreater((self.prefix / path).stat().st_size, 0, path)
        share = "prefix/share/gpnpu"
        self.shell(
            f"gpnpu asm {share}/examples/scale.s --machine {share}/presets/qc-p.ini -o p.elf"
        )

    def test_the_uninstalled_command_finds_its_library_under_a_path_with_a_space(self):
        libraries = self.shell(
            f"mkdir -p 'my build/.libs' && cp '{GPNPU}' 'my build' && "
            "cp prefix/lib/libgpnpu.so.1 'my build/.libs' && LD_LIBRARY_PATH= ldd 'my build/gpnpu'"
        )
        self.assertIn("my build/.libs/libgpnpu.so.1", libraries)

    def test_the_library_exports_just_what_its_headers_declare(self):
        exported = self.shell("nm -D --defined-only -j prefix/lib/libgpnpu.so").split()
        declared = self.shell(r"grep -rhoE '\bgpnpu_\w+' prefix/include/gpnpu").split()
        self.assertIn("gpnpu_assemble", exported)
        self.assertEqual(set(exported) - set(declared), set())

    def test_a_client_builds_with_pkg_config_and_each_header_stands_alone(self):
        flags = "-Wall -Wextra -Werror $(pkg-config --cflags --libs gpnpu)"
        self.shell(f"cc -std=c11 -fsyntax-only prefix/include/gpnpu/*.h {flags}")
        self.shell(f"cc prefix/share/gpnpu/examples/host.c -o host {flags}")
        (self.folder / "model.onnx").write_bytes(DETECTOR)
        np.save(self.folder / "x.npy", noise(64))
        output = self.shell("./host model.onnx x.npy x.npy")
        score, cycles = re.match(r"x.npy: (\S+) in (\d+) cycles", output).groups()
        self.assertAlmostEqual(
            float(score), 1 / (1 + np.exp(-detector_logit(noise(64)))), delta=0.01
        )
        regions = re.findall(r"(?m)^\S+ +([\d,]+)$", output)
        self.assertEqual(sum(int(total.replace(",", "")) for total in regions), int(cycles))

    def test_the_demo_without_weights_gives_cycles_and_no_verdict(self):
        output = self.shell("SHARED=nowhere gpnpu-demo --count 2")
        self.assertIn("UNTRAINED", output)
        self.assertIn("data_external", output)
        self.assertNotIn("bona fide", output)

    def test_the_demo_gives_the_float_models_verdicts(self):
        require_shared()
        output = self.shell(f"SHARED='{SHARED}' gpnpu-demo")
        self.assertIn("agree with the float model: 16 of 16", output)
        self.assertNotIn("UNTRAINED", output)
        self.assertLess(len(output.splitlines()), 30)

    def test_the_demo_takes_the_users_model_and_clips(self):
        require_shared()
        output = self.shell(
            f"A='{ASVSPOOF}'; SHARED=nowhere gpnpu-demo --model \"$A/lcnn_conv.onnx\" "
            '--calibrate "$A/calibration" --clips "$A/clips/LA_D_1047731.flac" '
            "--shape waveform=1x63840 --windows first"
        )
        self.assertRegex(output, r"LA_D_1047731 .* bona fide")

    def test_the_demo_calibrates_on_clips_that_it_does_not_score(self):
        (self.folder / "own").mkdir()
        write_detector(self.folder / "own", clips=6)
        (self.folder / "own" / "clips" / "._0.wav").write_text("what macOS leaves beside a file")
        demo = "SHARED=nowhere gpnpu-demo --model own/model.onnx --clips own/clips"
        output = self.shell(f"{demo} --count 2")
        self.assertEqual(re.findall(r"own/clips/(\d)\.wav", output.split("validate")[0]), [*"1245"])
        self.assertEqual(re.findall(r"(?m)^(\d) +0\.", output), [*"03"])
        self.assertIn("flatters", self.shell(demo))

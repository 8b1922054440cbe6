"""Runs the commands of the manual: each page's ```console blocks, in order, in one shell.

The shell starts in a scratch folder, with gpnpu on its PATH, $SHARED and $GPNPU_SOURCE set, and
the source tree's folders linked in.

A command begins with "$ " and goes on after a backslash or through a
here-document. The other lines show its output, which is not compared.
"""

import os
import re
import subprocess
import sys

from support import GPNPU, ROOT, SHARED, CommandTest, require_shared


def commands(page):
    lines = iter("".join(re.findall(r"(?ms)^```console\n(.*?)^```", page)).splitlines())
    for line in lines:
        if not line.startswith("$ "):
            continue
        command = line[2:]
        while command.endswith("\\"):
            command += "\n" + next(lines)
        document = re.search(r"<<\s*['\"]?(\w+)", command)
        while document and not command.endswith("\n" + document[1]):
            command += "\n" + next(lines)
        yield command


class ManualTest(CommandTest):
    def follow(self, page):
        script = "\n".join(commands(page))
        if "SHARED" in script:
            require_shared()
        for name in ["programs", "tests", "docs"]:
            (self.folder / name).symlink_to(ROOT / name)
        self.write(".bin/gpnpu", '#!/bin/sh\nexec "$GPNPU" "$@"\n').chmod(0o755)
        self.write(".bin/python3", '#!/bin/sh\nexec "$PYTHON" "$@"\n').chmod(0o755)
        names = {"GPNPU": GPNPU, "GPNPU_SOURCE": ROOT, "SHARED": SHARED, "PYTHON": sys.executable}
        path = f"{self.folder / '.bin'}:{os.environ['PATH']}"
        # A reader such as head may leave early, which is no failure of the writer.
        check = "set -o pipefail; trap 's=$?; ((s == 141)) || exit $s' ERR\n"
        return subprocess.run(
            ["bash", "-xc", check + script + "\ntrue"],
            cwd=self.folder,
            env={**os.environ, **names, "PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=3600,
            check=False,
        )

    def test_a_failing_command_is_noticed(self):
        page = (
            "```console\n$ cat <<EOF\n$ text\nEOF\nshown\n$ gpnpu \\\n  nil | cat\n$ echo on\n```"
        )
        result = self.follow(page)
        self.assertEqual((result.returncode, result.stdout), (2, "$ text\n"))


def add_test(path):
    def test(self):
        result = self.follow(path.read_text())
        self.assertEqual(result.returncode, 0, result.stderr[-3000:])

    setattr(ManualTest, f"test_page_{path.stem.replace('-', '_')}", test)


for manual_page in [*ROOT.glob("README*"), *(ROOT / "docs").glob("*.md")]:
    if any(commands(manual_page.read_text())):
        add_test(manual_page)

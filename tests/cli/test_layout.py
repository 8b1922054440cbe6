"""Holds the source tree to its rules: what folders include, what the build lists, what may skip."""

import os
import re
import unittest
from unittest import mock

from support import ROOT, require

# A file may include anything of its own part, and of the parts in ANY; of those in PUBLIC, only
# the public headers.
LIBRARY = ["isa", "sim", "compiler", "traces", "programs/jobs"]
ANY = {"sim": ["isa"], "compiler": ["isa"], "traces": ["isa"]}
PUBLIC = {"traces": ["sim"], "programs": LIBRARY}
# Which of the compiler's folders each may include, beside itself. The quantiser asks the back end for prices, and a
# custom kernel for its formats.
STAGES = {
    "graph": [],
    "import": ["graph"],
    "passes": ["graph"],
    "arithmetic": ["graph"],
    "tile": ["graph", "arithmetic"],
    "codegen": ["arithmetic", "tile"],
    "kernels": ["graph", "import", "arithmetic", "tile", "codegen"],
    "schedule": ["graph", "arithmetic", "tile", "codegen", "kernels"],
    "quantise": ["graph", "passes", "arithmetic", "kernels", "schedule"],
}
INCLUDE = re.compile(r'(?m)^\s*#\s*include\s*([<"])(.*?)[>"]')


def part_of(path):
    return "/".join(path.parts[:2]) if path.parts[0] == "programs" else path.parts[0]


def resolve(source, bracket, name):
    """The header of ours that `source` means, from the root, or None for the system's."""
    folders = [ROOT / part / "include" for part in LIBRARY]
    for folder in [(ROOT / source).parent, ROOT] * (bracket == '"') + folders:
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(ROOT)
    return None


def may_include(source, header):
    ours, theirs = part_of(source), part_of(header)
    is_public = "include" in header.parts
    if "include" in source.parts and not is_public:
        return False
    stage, other = source.parts[1], header.parts[1]
    if ours == theirs == "compiler" and stage in STAGES and other in STAGES:
        return other in [stage, *STAGES[stage]]
    return theirs in [ours, *ANY.get(ours, [])] or (
        is_public and theirs in PUBLIC.get(source.parts[0], [])
    )


def sources(*folders):
    return [
        path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*.[ch]")
    ]


class LayoutTest(unittest.TestCase):
    def test_folders_include_only_what_they_may(self):
        includes = [
            (source, header)
            for source in sources("isa", "sim", "compiler", "traces", "programs")
            for bracket, name in INCLUDE.findall((ROOT / source).read_text())
            if (header := resolve(source, bracket, name))
        ]
        self.assertGreater(len(includes), 100)
        self.assertEqual([f"{s} includes {h}" for s, h in includes if not may_include(s, h)], [])

    def test_the_rule_refuses_each_kind_of_trespass(self):
        for source, name in [
            ("isa/table.c", "gpnpu/sim.h"),
            ("compiler/compile.c", "gpnpu/sim.h"),
            ("compiler/tile/cost.c", "compiler/schedule/passes.h"),
            ("compiler/kernels/map.c", "compiler/schedule/tiling/tiler.h"),
            ("traces/open.c", "../sim/state.h"),
            ("programs/jobs/sweep.c", "isa/table.h"),
            ("sim/include/gpnpu/sim.h", "isa/table.h"),
        ]:
            path = (ROOT / source).relative_to(ROOT)
            self.assertFalse(may_include(path, resolve(path, '"', name)), (source, name))

    def test_the_build_knows_every_source_test_and_page(self):
        listed = set((ROOT / "Makefile.am").read_text().split())
        files = sources("isa", "sim", "compiler", "traces", "programs", "tests")
        for pattern in ["tests/*/test_*.py", "docs/*", "traces/queries/*"]:
            files += [path.relative_to(ROOT) for path in ROOT.glob(pattern)]
        missing = [path for path in files if listed.isdisjoint(map(str, [path, *path.parents]))]
        self.assertEqual(missing, [], "add these to Makefile.am")

    def test_the_library_neither_prints_nor_exits(self):
        calls = re.compile(r"\b(f?printf|puts|perror|g_print|g_printerr|g_warning|_?exit)\(")
        strings = re.compile(r'"(\\.|[^"\\\n])*"')
        library = [path for path in sources(*LIBRARY) if "device" not in path.parts]
        code = {path: strings.sub("", (ROOT / path).read_text()) for path in library}
        self.assertEqual([path for path in library if calls.search(code[path])], [])


class SkipTest(unittest.TestCase):
    def test_only_our_own_variable_forbids_a_skip(self):
        """Hosted CI services all set CI=true, and most have no ../shared."""
        outcomes = {"CI": ("true", unittest.SkipTest), "GPNPU_NO_SKIP": ("1", AssertionError)}
        for name, (value, outcome) in outcomes.items():
            with mock.patch.dict(os.environ, {name: value}, clear=True):
                with self.assertRaises((unittest.SkipTest, AssertionError)) as raised:
                    require(False, "a tool")
                self.assertIsInstance(raised.exception, outcome)

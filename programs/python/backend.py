"""Builds the wheel and the source archive, as pip's build back end.

The wheel is the Python files and, in gpnpu/native, an installed copy of the library, its headers
and the command, with the bridge that Python calls. It takes only the standard library to make, so
pip needs no network. $GPNPU_BUILD may name a build folder that is configured already; otherwise the
tree is built afresh.
"""

import base64
import hashlib
import os
import shlex
import subprocess
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
VERSION = (ROOT / "configure.ac").read_text().split("AC_INIT([gpnpu], [")[1].split("]")[0]

METADATA = f"""\
Metadata-Version: 2.2
Name: gpnpu
Version: {VERSION}
Summary: Graph compiler and instruction-set simulator for a general-purpose NPU
License: MIT
Requires-Python: >=3.11
Requires-Dist: numpy
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: gpnpu\nRoot-Is-Purelib: false\nTag: {tag}\n"


def run(*words: str | Path, folder: Path) -> str:
    return subprocess.check_output(words, cwd=folder, text=True)


def configured(scratch: Path) -> Path:
    """Returns the build folder."""
    build = Path(os.environ.get("GPNPU_BUILD", scratch))
    if build == scratch:
        if not (ROOT / "configure").exists():
            run("autoreconf", "-i", folder=ROOT)
        run(ROOT / "configure", "--disable-dependency-tracking", folder=build)
    return build


def install_library(scratch: Path) -> Path:
    """Returns the prefix under which it was installed."""
    build = configured(scratch)
    run("make", f"-j{os.cpu_count()}", "install", f"DESTDIR={scratch / 'stage'}", folder=build)
    (command,) = (scratch / "stage").glob("**/bin/gpnpu")
    return command.parents[1]


def native_files(prefix: Path) -> dict[str, Path]:
    (library,) = prefix.glob("**/libgpnpu.so.1")
    glib = shlex.split(run("pkg-config", "--cflags", "--libs", "glib-2.0", folder=prefix))
    flags = ["-std=c11", "-O2", "-shared", "-fPIC", "-Iinclude", "-o", "bridge.so"]
    run("cc", *flags, HERE / "bridge.c", library, *glib, folder=prefix)
    return {
        library.name: library,
        "bridge.so": prefix / "bridge.so",
        "gpnpu": prefix / "bin/gpnpu",
        **{f"include/gpnpu/{path.name}": path for path in prefix.glob("include/gpnpu/*.h")},
    }


def write_wheel(path: Path, files: dict[str, bytes], record: str) -> None:
    lines = [f"{record},,\n"]
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        lines.append(f"{name},sha256={digest.decode()},{len(content)}\n")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in {**files, record: "".join(lines).encode()}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if content.startswith(b"\x7fELF") else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    sources = sorted(path for path in (HERE / "gpnpu").iterdir() if path.is_file())
    files = {f"gpnpu/{path.name}": path.read_bytes() for path in sources}
    with tempfile.TemporaryDirectory() as scratch:
        for name, path in native_files(install_library(Path(scratch))).items():
            files[f"gpnpu/native/{name}"] = path.read_bytes()
    tag = "py3-none-" + sysconfig.get_platform().replace("-", "_")
    information = f"gpnpu-{VERSION}.dist-info"
    files[f"{information}/METADATA"] = METADATA.encode()
    files[f"{information}/WHEEL"] = WHEEL.format(tag=tag).encode()
    files[f"{information}/COPYING"] = (ROOT / "COPYING").read_bytes()
    name = f"gpnpu-{VERSION}-{tag}.whl"
    write_wheel(Path(wheel_directory) / name, files, f"{information}/RECORD")
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The project's own distribution, with the two files at its top that pip looks for."""
    name = f"gpnpu-{VERSION}"
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) / name
        run("make", "distdir", f"distdir={tree}", folder=configured(Path(scratch)))
        project = (HERE / "pyproject.toml").read_text()
        (tree / "pyproject.toml").write_text(project.replace('["."]', '["programs/python"]'))
        (tree / "PKG-INFO").write_text(METADATA)
        with tarfile.open(Path(sdist_directory) / f"{name}.tar.gz", "w:gz") as archive:
            archive.add(tree, name)
    return f"{name}.tar.gz"

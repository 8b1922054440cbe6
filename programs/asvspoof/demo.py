#!/usr/bin/env python3
"""Compiles the spoofing detector, runs clips on the simulator, and shows scores and cycles.

It takes the model and clips that you name, or else those in $SHARED/asvspoof. Without either, it
runs the same graph with untrained weights. Options that it does not know go to `gpnpu compile`.
"""

import argparse
import json
import math
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
AUDIO_SUFFIXES = {".flac", ".wav", ".mp3", ".ogg", ".opus", ".m4a"}
CALIBRATION_CLIPS = 30
# How the logits of a long clip's windows become one.
POOLS: dict[str, Callable[[list[float]], float]] = {
    "mean": statistics.fmean,
    "min": min,
    "first": min,
}
CATEGORIES = "compute", "mac", "data_array", "data_ocm", "data_external"
# The detector is meant to hear short clips repeated, and is calibrated on the start of long ones.
ROUTINE_FITTING = re.compile(r": (repeated from \d+ to|cut to its first) \d+ samples \(")
SAID: set[str] = set()
UNTRAINED_NOTE = f"""\
These weights are UNTRAINED and the clips are generated signals. The cycles are real, but the
scores mean nothing, so there are no verdicts. For the trained detector, take the challenge's
pre_trained_LA_LFCC-LCNN.zip from asvspoof.org, turn its checkpoint into ONNX with
{HERE / "export.py"} (which needs PyTorch), and give this demo
--model FILE.onnx --calibrate FOLDER --clips FOLDER."""


@dataclass
class Material:
    model: Path
    calibration: Path | None
    clips: Path
    protocol: Path | None = None
    trained: bool = True


def find_command() -> str:
    """$GPNPU, or the one installed beside this script, or the one on PATH."""
    path = os.pathsep.join([str(Path(sys.argv[0]).parent), os.environ.get("PATH", "")])
    command = os.environ.get("GPNPU") or shutil.which("gpnpu", path=path)
    if not command:
        sys.exit("demo: gpnpu is not on PATH; set GPNPU to its path")
    return command


def call(words: list[str | Path], clips: list[Path]) -> subprocess.CompletedProcess[str]:
    """Shows a command and runs it. Of its messages, only those that are new are passed on."""
    print(f"$ {shlex.join(['gpnpu', *map(str, words)])}{' CLIP...' if clips else ''}", flush=True)
    command: list[str | Path] = [find_command(), *words, *clips]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    for line in result.stderr.splitlines():
        if line not in SAID and not ROUTINE_FITTING.search(line):
            SAID.add(line)
            print(line, file=sys.stderr)
    return result


def gpnpu(*words: str | Path) -> str:
    """Returns what the command prints."""
    result = call(list(words), [])
    if result.returncode:
        sys.exit(result.returncode)
    return result.stdout


def simulate(*words: str | Path, clips: list[Path]) -> list[dict[str, Any]]:
    """The same on clips, for a line of JSON each. Saturation is named, but ends nothing yet."""
    result = call([*words, "--json"], clips)
    runs = [run for run in map(json.loads, result.stdout.splitlines()) if "input" in run]
    if result.returncode and not (len(runs) == len(clips) and any("saturated" in x for x in runs)):
        sys.exit(result.returncode)
    return runs


def choose_material(options: argparse.Namespace) -> Material:
    shared = Path(os.path.normpath(os.environ.get("SHARED", "../shared"))) / "asvspoof"
    if (shared / "lcnn_stft.onnx").is_file():
        return Material(
            options.model or shared / "lcnn_stft.onnx",
            options.calibrate or shared / "calibration",
            options.clips or shared / "clips",
            options.protocol or (None if options.clips else shared / "protocol.txt"),
        )
    if options.model:
        if not options.clips:
            sys.exit("demo: --model needs --clips as well")
        return Material(options.model, options.calibrate, options.clips, options.protocol)
    folder = options.folder / "untrained"
    subprocess.run([sys.executable, "-B", HERE / "untrained.py", folder], check=True)
    return Material(
        folder / "untrained.onnx",
        options.calibrate or folder / "calibration",
        options.clips or folder / "clips",
        trained=False,
    )


def natural_order(path: Path) -> list[str | int]:
    return [int(x) if index % 2 else x for index, x in enumerate(re.split("([0-9]+)", path.name))]


def list_clips(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    clips = [path for path in place.glob("[!.]*") if path.suffix.lower() in AUDIO_SUFFIXES]
    if not clips:
        sys.exit(f"demo: {place}: holds no audio files")
    return sorted(clips, key=natural_order)


def spread(clips: list[Path], count: int) -> list[Path]:
    """At most `count` of the clips, taken at even steps."""
    count = max(1, min(count, len(clips)))
    return [clips[index * len(clips) // count] for index in range(count)]


def choose_clips(material: Material, count: int) -> tuple[list[Path], list[Path]]:
    """The clips to score, and what to calibrate on."""
    clips = list_clips(material.clips)
    scored = spread(clips, count)
    if material.calibration:
        return scored, [material.calibration]
    others = [clip for clip in clips if clip not in scored]
    if len(others) >= len(scored):
        print("Calibrating on other clips of the same folder.")
        return scored, spread(others, CALIBRATION_CLIPS)
    print("Calibrating on the clips themselves, which flatters the agreement with float.")
    return scored, clips


def read_keys(protocol: Path | None) -> dict[str, str]:
    """What the protocol calls each of the words on a line, among which is the clip's name."""
    keys: dict[str, str] = {}
    for line in protocol.read_text("utf-8-sig", "replace").splitlines() if protocol else []:
        for word, key in (("bonafide", "bona fide"), ("spoof", "spoof")):
            if word in line.lower().split():
                keys.update(dict.fromkeys(line.split(), key))
    return keys


def score_of(run: dict[str, Any], side: str, pool: str) -> float:
    """`side` is "outputs" or "reference"."""
    windows = [window[side] for window in run.get("windows", [run])]
    if "logit" in run[side]:
        return (1 + math.tanh(POOLS[pool]([x["logit"][0] for x in windows]) / 2)) / 2
    return POOLS[pool]([x.get("score", next(iter(x.values())))[0] for x in windows])


def verdict_of(score: float) -> str:
    return "bona fide" if score >= 0.5 else "spoof"


def show_scores(runs: list[dict[str, Any]], material: Material, pool: str) -> None:
    keys = read_keys(material.protocol)
    names = [repr(Path(run["input"]).stem)[1:-1] for run in runs]
    scores = [(score_of(run, "reference", pool), score_of(run, "outputs", pool)) for run in runs]
    width = max(map(len, [*names, "clip"]))

    def show(name: str, reference: str, simulated: str, verdict: str, key: str) -> None:
        verdict = verdict if material.trained else ""
        print(f"{name:{width}}  {reference:>11}  {simulated:>15}  {verdict:9}  {key}".rstrip())

    print()
    show("clip", "float score", "simulated score", "verdict", "truth" if keys else "")
    for name, run, (reference, simulated) in zip(names, runs, scores, strict=True):
        remarks = f"{keys.get(name, ''):9}  {'SATURATED' if 'saturated' in run else ''}"
        show(name, f"{reference:.6f}", f"{simulated:.6f}", verdict_of(simulated), remarks)
    mse = sum((reference - simulated) ** 2 for reference, simulated in scores) / len(scores)
    print(f"\nMean squared error of the score: {mse:.2e}")
    if material.trained:
        agreed = sum(verdict_of(reference) == verdict_of(ours) for reference, ours in scores)
        print(f"Verdicts that agree with the float model: {agreed} of {len(scores)}")


def show_cycles(summary: dict[str, Any], page: Path) -> None:
    shares = ", ".join(f"{name} {summary[name] / summary['total']:.0%}" for name in CATEGORIES)
    print(f"Cycles a window: {summary['total']:,} ({shares})")
    print(f"Where they went, region by region: {page}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", type=Path, help="the detector, as an ONNX file")
    parser.add_argument("--calibrate", type=Path, help="a folder of clips to calibrate on")
    parser.add_argument("--clips", type=Path, help="a clip, or a folder of clips, to score")
    parser.add_argument("--protocol", type=Path, help="the clips' keys, in the challenge's format")
    parser.add_argument("--count", type=int, default=16, help="how many clips to run")
    parser.add_argument(
        "--windows", choices=POOLS, default="mean", help="what decides on a long clip"
    )
    parser.add_argument("--folder", type=Path, default="gpnpu-demo", help="where the results go")
    options, compile_options = parser.parse_known_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    program, database = options.folder / "detector.elf", options.folder / "profile.db"
    material = choose_material(options)
    clips, calibration = choose_clips(material, options.count)
    model = material.model
    words = ["--calibrate", *calibration, "-o", program, "--quiet", *compile_options]
    print(gpnpu("compile", model, *words), end="")
    windows = ["--windows=first"] if options.windows == "first" else []
    runs = simulate("validate", model, program, *windows, clips=clips)
    database.unlink(missing_ok=True)
    simulate("run", program, "--db", database, *windows, clips=clips)
    page = options.folder / "report.html"
    summary = json.loads(gpnpu("report", database, "--html", page, "--json"))
    show_scores(runs, material, options.windows)
    show_cycles(summary, page)
    if not material.trained:
        print(f"\n{UNTRAINED_NOTE}")
    if count := sum("saturated" in run for run in runs):
        sys.exit(
            f"demo: {count} of the clips saturated, so do not trust the scores that are marked"
        )


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

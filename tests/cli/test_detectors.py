"""Two trained object detectors, from JPEG files to boxes, beside ONNX Runtime."""

import os
import subprocess

import numpy as np
from support import SHARED, CommandTest, require, require_shared

PICTURES = SHARED / "pictures"
PEER = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
name = session.get_inputs()[0].name
numpy.save("float.npy", [session.run(None, {name: x[None]})[0] for x in numpy.load("photos.npy")])
"""
# A box is confident from the first score, and is looked for among those from the second.
CONFIDENT, KEPT = 0.5, 0.4
SAME_OVERLAP = 0.5


def cells(side):
    """The column and row of each cell of a square grid."""
    return np.indices((side, side)).reshape(2, -1)[::-1].T


def yolox_candidates(rows):
    """Centres, sizes, scores and classes, from rows of 4 for the box, 1 for any object, and 80."""
    grid = np.vstack([cells(416 // stride) for stride in [8, 16, 32]])
    strides = np.repeat([8, 16, 32], [52**2, 26**2, 13**2])[:, np.newaxis]
    scores = rows[:, 4] * rows[:, 5:].max(1)
    return (
        (rows[:, :2] + grid) * strides,
        np.exp(rows[:, 2:4]) * strides,
        scores,
        rows[:, 5:].argmax(1),
    )


def fastestdet_candidates(rows):
    """The same from rows of 1 for any object, 4 for the box, and 80."""
    scores = rows[:, 0].clip(0) ** 0.6 * rows[:, 5:].max(1) ** 0.4
    centres = (np.tanh(rows[:, 1:3]) + cells(22)) / 22
    return centres, 1 / (1 + np.exp(-rows[:, 3:5])), scores, rows[:, 5:].argmax(1)


def is_among(box, others):
    low, high, kind = box
    for other_low, other_high, other_kind in others:
        shared = (np.minimum(high, other_high) - np.maximum(low, other_low)).clip(0).prod()
        either = (high - low).prod() + (other_high - other_low).prod() - shared
        if kind == other_kind and shared >= SAME_OVERLAP * either:
            return True
    return False


def boxes(candidates, least_score):
    """What is left once each has suppressed the weaker ones that overlap it."""
    centres, sizes, scores, kinds = candidates
    kept = []
    for index in np.argsort(-scores)[: np.sum(scores >= least_score)]:
        box = centres[index] - sizes[index] / 2, centres[index] + sizes[index] / 2, kinds[index]
        if not is_among(box, kept):
            kept.append(box)
    return kept


class DetectorTest(CommandTest):
    def outputs(self, name, shape, options):
        """ONNX Runtime's and the device's, for photos that calibration did not see."""
        require_shared()
        require(os.environ.get("GPNPU_PEER_PYTHON"), "ONNX Runtime")
        model, options = PICTURES / f"{name}.onnx", options.split()
        self.gpnpu(
            "compile", model, "--calibrate", PICTURES / "coco-calibration", *options, "-o", "p.elf"
        )
        self.gpnpu("run", "p.elf", PICTURES / "coco", "--outputs=out")
        self.gpnpu("decode", PICTURES / "coco", "--shape", shape, *options, "-o", "photos.npy")
        subprocess.run(
            [os.environ["GPNPU_PEER_PYTHON"], "-c", PEER, model], cwd=self.folder, check=True
        )
        simulated = [np.load(path) for path in sorted(self.folder.glob("out/*/*.npy"))]
        self.assertEqual(len(simulated), 24)
        return np.load(self.folder / "float.npy")[:, 0], np.array(simulated)[:, 0]

    def check(self, expected, simulated, parts, candidates):
        figures = {}
        for part, (start, end) in parts.items():
            signal, error = (
                x[..., start:end].astype(float) for x in [expected, simulated - expected]
            )
            figures[part] = round(10 * np.log10((signal**2).sum() / (error**2).sum()), 1)
        found = [
            is_among(box, boxes(candidates(ours), KEPT))
            for theirs, ours in zip(expected, simulated, strict=True)
            for box in boxes(candidates(theirs), CONFIDENT)
        ]
        summary = f"{figures} dB; {sum(found)} of {len(found)} boxes"
        print(summary)
        self.assertGreaterEqual(min(figures.values()), 25, summary)
        self.assertGreater(len(found), 30, summary)
        self.assertGreaterEqual(np.mean(found), 0.97, summary)

    def test_yolox_nano(self):
        outputs = self.outputs("yolox_nano", "1x3x416x416", "--colour bgr --std 1 --fit letterbox")
        self.check(*outputs, {"box": (0, 4), "object": (4, 5), "class": (5, 85)}, yolox_candidates)

    def test_a_precision_that_ruins_yolox_nano_is_named(self):
        require_shared()
        photos = sorted((PICTURES / "coco-calibration").iterdir())[:2]
        options = "--colour=bgr", "--std=1", "--precision=int8", "-o", "p.elf"
        said = self.gpnpu(
            "compile", PICTURES / "yolox_nano.onnx", "--calibrate", *photos, *options
        ).stderr
        self.assertRegex(said, "ruins the output .* --precision int8")

    def test_fastestdet(self):
        outputs = self.outputs("fastestdet", "1x3x352x352", "--colour bgr --std 255 --fit stretch")
        rows = (x.reshape(24, 85, -1).transpose(0, 2, 1) for x in outputs)
        self.check(
            *rows, {"object": (0, 1), "box": (1, 5), "class": (5, 85)}, fastestdet_candidates
        )

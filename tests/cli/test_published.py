"""Whole evaluations of trained models, beside the results that their makers publish."""

import csv
import json

from support import ASVSPOOF, SHARED, CommandTest, require_shared


class PublishedTest(CommandTest):
    def test_the_detector_gives_the_organisers_logits(self):
        require_shared()
        with open(ASVSPOOF / "reference.csv") as file:
            logits = {r["clip"]: r["organisers_logit"] for r in csv.DictReader(file)}
        self.write("keys", "".join(f"{clip}\n" for clip, logit in logits.items() if logit))
        words = ["--protocol", "keys", ASVSPOOF / "clips", "--calibrate", ASVSPOOF / "calibration"]
        self.gpnpu("eval", ASVSPOOF / "lcnn_conv.onnx", *words, "--db", "e.db")
        scores = self.sql("e.db", "SELECT trial, score FROM trials")
        self.assertEqual(len(scores), 16)
        for clip, score in scores:
            self.assertAlmostEqual(score, float(logits[clip]), delta=1.0, msg=clip)

    def test_mobilenet_v2_is_within_a_point_and_a_half_of_tflite(self):
        require_shared()
        pictures, model = SHARED / "pictures", SHARED / "tflite/mobilenet_v2_int8/model.tflite"
        self.gpnpu("compile", model, "-o", "p.elf")
        labels = ["--labels", pictures / "imagenet.csv", "--column", "class_of_1001"]
        result = self.gpnpu("eval", "p.elf", *labels, pictures / "imagenet", "--json")
        figures = json.loads(result.stdout)
        self.assertEqual(figures["scored"], 200)
        self.assertLessEqual(abs(figures["correct"] - 165), 3)

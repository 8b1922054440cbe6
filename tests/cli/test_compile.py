"""gpnpu compile and validate, on small models whose answers NumPy gives."""

import json
import os
import re

import numpy as np
from samples import (
    DETECTOR,
    FIRST,
    FREE_LENGTH,
    STREAMING,
    noise,
    onnx_model,
    tensor_proto,
    write_detector,
    write_wav,
)
from support import CommandTest


class CompileTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.logits = write_detector(self.folder)

    def compile(self, *options, name="p.elf"):
        return self.gpnpu("compile", "model.onnx", "--calibrate", "clips", "-o", name, *options)

    def simulated(self, name="p.elf"):
        return [run["outputs"]["logit"][0] for run in self.run_json(name, "clips")]

    def test_every_precision_and_level_computes_the_model(self):
        for option, tolerance in [
            ("-O0", 0.05),
            ("--precision=int8", 0.05),
            ("--precision=high", 0.003),
        ]:
            self.assertIn("2,080 MACs in all", self.compile(option).stdout)
            np.testing.assert_allclose(self.simulated(), self.logits, atol=tolerance)

    def test_a_layer_is_named_after_its_node_whatever_is_fused_behind_it(self):
        self.assertRegex(self.compile().stdout, r"\nproduct +matmul .* 2,048\n")

    def test_cycles_roll_up_by_kind_of_operator(self):
        nodes = []
        for layer, source in ("a", "waveform"), ("b", "a_shares"):
            nodes += [
                ("MatMul", [source, "w"], layer),
                ("Relu", [layer], f"{layer}_relu"),
                ("Softmax", [f"{layer}_relu"], f"{layer}_shares"),
            ]
        weights = {"w": np.random.default_rng(0).normal(size=(64, 64))}
        model = onnx_model({"waveform": [1, 64]}, nodes, {"b_shares": [1, 64]}, weights)
        self.write("layers.onnx", model)
        words = ["--calibrate", "clips", "--save-quantised=saved", "-o", "1.elf"]
        self.gpnpu("compile", "layers.onnx", *words)
        self.gpnpu("compile", "saved", "--set=num_cores=2", "-o", "2.elf")
        for run in 1, 2:
            (result,) = self.run_json(f"{run}.elf", "clips/0.wav", "--db=p.db")
            query = "SELECT operator, total FROM operator_cycles WHERE run_id = ?"
            totals = dict(self.sql("p.db", query, run))
            self.assertAlmostEqual(
                sum(totals.values()), result["cycles"], delta=(run - 1) * len(totals)
            )
            query = """SELECT sum(total) / ? FROM region_cycles JOIN region_utilisation
                       USING (run_id, region_index) WHERE run_id = ? AND useful_macs"""
            self.assertEqual([(totals["MatMul"],)], self.sql("p.db", query, run, run))
            self.assertIn("Softmax", totals)
        self.assertIn("MatMul", self.gpnpu("query", "p.db", "operators").stdout)

    def test_the_profile_tells_why_each_tensor_has_its_width(self):
        self.write(
            "a.ir",
            "x: 1x32x32x32 = input\nw: 32x3x3x32 = constant random\nh = conv x w\n"
            "y = conv h w\noutput y\n",
        )
        values = np.random.default_rng(0).normal(size=(1, 32, 32, 32))
        np.save(self.folder / "x.npy", values.astype("f"))
        query = "SELECT type, width_reason FROM tensors WHERE tensor = 'h' ORDER BY run_id DESC"
        for option, width, reason in (
            ("--target-snr=20", "8", "cheapest"),
            ("--target-snr=60", "16", "would miss the accuracy"),
            ("--precision=high", "16", "precision allows no less"),
            ("--pin=h=i16", "16", "a pin"),
        ):
            self.gpnpu(
                "compile",
                "a.ir",
                "--calibrate=x.npy",
                option,
                "--save-quantised=a.q",
                "-o",
                "p.elf",
            )
            self.gpnpu("compile", "a.q", "-o", "p.elf")
            self.gpnpu("run", "p.elf", "x.npy", "--db=p.db")
            type_name, told = self.sql("p.db", query)[0]
            self.assertEqual(type_name[1:], width)
            self.assertIn(reason, told)
        self.assertIn("a pin", self.gpnpu("query", "p.db", "widths").stdout)

    def test_the_profile_tells_each_plan_and_one_can_be_forced(self):
        self.write(
            "a.ir", "x: 1x16x16x8 = input\nw: 8x3x3x8 = constant random\ny = conv x w\noutput y\n"
        )
        np.save(
            self.folder / "x.npy", np.random.default_rng(0).normal(size=(1, 16, 16, 8)).astype("f")
        )
        words = ["compile", "a.ir", "--calibrate", "x.npy", "--precision=int8", "-o", "p.elf"]
        query = """SELECT dataflow, tile, operands, buffers, runners_up, cycles FROM region_plans
                   WHERE region = 'y' ORDER BY run_id"""
        outputs = []
        for plan in [], ["--plan", "y=weight-stationary"], ["--plan", "?=1x7x8"]:
            self.gpnpu(*words, *plan)
            outputs += [run["outputs"] for run in self.run_json("p.elf", "x.npy", "--db=p.db")]
        chosen, by_weights, by_tile = self.sql("p.db", query)
        self.assertEqual(chosen[0], "output-stationary")
        self.assertEqual(chosen[2], "1x16x16x8 u8, weights 8x3x3x8 i8 -> 1x14x14x8 i16")
        self.assertIn("patch", chosen[3])
        self.assertRegex(chosen[4], r"^[a-z-]+, \d+x\d+x\d+ on [\dx]+ PEs: \d+")
        self.assertEqual(by_weights[0], "weight-stationary")
        self.assertGreater(by_weights[-1], chosen[-1])
        self.assertRegex(by_tile[1], "^1x7x8 on ")
        self.assertEqual(outputs, [outputs[0]] * 3)
        self.assertIn("1x7x8 on", self.gpnpu("query", "p.db", "plans").stdout)
        for plan, cause in (
            ("z=local", "names no conv"),
            ("y=fast", "is not NAME="),
            ("y=99x1x1", "as --plan asks"),
        ):
            self.refused(*words, "--plan", plan, naming=cause)

    def test_a_region_has_the_short_name_of_its_product(self):
        nodes = [("Mul", ["x", "half"], "scaled"), ("MatMul", ["scaled", "w"], "dense;bias;relu")]
        weights = {"half": [0.5], "w": FIRST}
        self.write(
            "model.onnx", onnx_model({"x": [1, 64]}, nodes, {"dense;bias;relu": [1, 32]}, weights)
        )
        self.assertRegex(self.compile().stdout, r"\ndense +matmul")
        self.gpnpu("run", "p.elf", "clips/0.wav", "--db", "p.db")
        found = self.sql("p.db", "SELECT node FROM node_cycles WHERE region = 'dense' ORDER BY 1")
        self.assertEqual(found, [("dense;bias;relu",), ("scaled",)])

    def test_the_same_inputs_give_the_same_bytes_however_they_are_named(self):
        self.compile()
        clips = sorted(self.folder.glob("clips/*"))
        self.gpnpu("compile", "model.onnx", "-qo", "q.elf", "--calibrate", *clips)
        self.assertEqual((self.folder / "p.elf").read_bytes(), (self.folder / "q.elf").read_bytes())

    def test_ranges_are_saved_and_given_back(self):
        self.compile("--save-ranges", "r.json")
        self.assertIn("waveform", json.loads((self.folder / "r.json").read_text()))
        result = self.gpnpu("compile", "model.onnx", "--ranges", "r.json", "-o", "q.elf")
        self.assertEqual(result.stderr, "")
        np.testing.assert_allclose(self.simulated("q.elf"), self.logits, atol=0.05)

    def test_files_as_people_save_and_name_them_give_the_same_results(self):
        self.write("m.ini", "pe_rows = 4\nocm_size = 1MB\n")
        self.compile("--machine=m.ini", "--save-ranges=r.json")
        clean = self.run_json("p.elf", "clips/0.wav")[0]
        ranges = (self.folder / "r.json").read_text()

        home = self.folder / "мои файлы 声"
        self.write(home / "m.ini", "\ufeff; mine\r\n\r\n\tPE_Rows\t= 4\r\nOCM_SIZE=1 mb # less\r\n")
        self.write(home / "r.json", "\ufeff// mine\r\n" + ranges.replace("\n", "\r\n\r\n\t"))
        for name in ["model.onnx", "clips"]:
            (self.folder / name).rename(home / name)
        for locale in ["C", "C.UTF-8"]:
            environment = {**os.environ, "LC_ALL": locale}
            words = ["--machine", home / "m.ini", "--ranges", home / "r.json", "-o", home / "p"]
            self.gpnpu("compile", home / "model.onnx", *words, env=environment)
            words = [home / "p", home / "clips/0.wav", "--json", "--db", home / "runs"]
            run = json.loads(self.gpnpu("run", *words, env=environment).stdout)
            self.assertEqual(run, {**clean, "input": str(home / "clips/0.wav")})
        self.assertEqual(self.count_runs(home / "runs"), 2)

    def test_a_higher_target_gives_a_smaller_error(self):
        errors = []
        for decibels in [15, 60]:
            self.compile("--target-snr", decibels)
            errors.append(np.abs(np.array(self.simulated()) - self.logits).max())
        self.assertLess(errors[1], min(errors[0] / 4, 0.003))

    def test_each_output_s_estimate_is_near_its_error(self):
        estimates = re.findall(r"output (\w+): estimated SNR (\S+) dB", self.compile().stdout)
        lines = self.gpnpu("validate", "model.onnx", "p.elf", "clips", "--json").stdout.splitlines()
        for (name, decibels), row in zip(estimates, json.loads(lines[-1])["errors"], strict=True):
            self.assertEqual(name, row["output"])
            self.assertAlmostEqual(float(decibels), row["snr_db"], delta=6)

    def test_a_saved_graph_gives_the_same_program_for_another_machine(self):
        self.compile("--sample-rate=8000", "--fit=pad", "--save-quantised=graph")
        self.compile("--sample-rate=8000", "--fit=pad", "--save-quantised=graph", "--machine=qc-p")
        self.gpnpu("compile", "graph", "--machine=qc-p", "-o", "q.elf", "--tensors")
        self.assertEqual((self.folder / "p.elf").read_bytes(), (self.folder / "q.elf").read_bytes())
        for words in ["validate graph q.elf clips", "sweep graph --vary pe_rows=4 --db s.db"]:
            self.refused(*words.split(), naming="graph: a quantised graph can only be compiled")
        for option in ["--precision=high", "--fit=repeat", "--save-ranges=r.json"]:
            self.refused(
                "compile", "graph", "-o", "q.elf", option, naming=option.split("=")[0], status=2
            )

    def test_the_rows_that_decode_writes_calibrate_like_their_clips(self):
        self.gpnpu("decode", "clips", "--samples=64", "-o", "rows.npy")
        for model in [DETECTOR, FREE_LENGTH]:
            self.write("model.onnx", model)
            self.compile()
            self.gpnpu("compile", "model.onnx", "--calibrate", "rows.npy", "-o", "q.elf")
            self.gpnpu("validate", "model.onnx", "q.elf", "rows.npy", "--min-snr=30")

    def test_calibration_inputs_that_disagree_on_a_free_axis_are_refused(self):
        self.write("model.onnx", FREE_LENGTH)
        write_wav(self.folder / "clips/4.wav", noise(70))
        np.save(self.folder / "x.npy", [noise(50)])
        words = "compile", "model.onnx", "-o", "p.elf", "--calibrate", "clips/0.wav"
        for other, shape in [("clips/4.wav", "1x70"), ("x.npy", "1x50")]:
            self.refused(
                *words, other, naming=["0.wav is 1x64", f"{other} is {shape}", "--shape x="]
            )
        self.compile("--shape=1x64")

    def test_tables_and_dumps(self):
        self.assertRegex(self.compile("--tensors", "--pin", "hidden=i32").stdout, r"hidden .* i32")
        rows = [row.split() for row in self.gpnpu("compile", "--list-passes").stdout.splitlines()]
        name = next(row[0] for row in rows if row[1] == "yes")
        self.assertIn(f"after {name}", self.compile("--dump-after", name).stdout)
        self.compile("--disable-pass", name)
        self.refused("compile", "model.onnx", "-o", "q.elf", "--disable-pass", "nil", naming="nil")

    def test_a_tensor_is_dumped(self):
        self.compile("-O0")
        self.gpnpu("run", "p.elf", "clips/0.wav", "--dump", "hidden", "--outputs", "out")
        hidden = np.load(self.folder / "out/0000-0/hidden.npy").flatten()
        np.testing.assert_allclose(hidden, np.maximum(noise(64) @ FIRST, 0), atol=0.03)
        self.refused("run", "p.elf", "clips", "--dump", "hiden", "--outputs", "out", naming="hiden")

    def test_each_core_takes_its_own_input(self):
        self.compile()
        self.compile("--set", "num_cores=4", "--cores", "throughput", name="four.elf")
        self.write("clips/2b.wav", "broken")
        one, four = (self.run_json(name, "clips", status=1) for name in ["p.elf", "four.elf"])
        self.assertEqual([run["outputs"] for run in four], [run["outputs"] for run in one])

    def test_failures_leave_no_output(self):
        self.write("p.elf", "earlier")
        self.write("clips/3.wav", "broken")
        self.refused("compile", "model.onnx", "--calibrate", "clips", "-o", "p.elf", naming="3.wav")
        self.refused("compile", "absent.onnx", "-o", "p.elf", naming="absent.onnx")
        self.refused("compile", "model.onnx", "-o", "absent/p.elf", naming="absent/p.elf")
        self.refused("compile", "model.onnx", "-o", "clips", naming="directory")
        nodes = [("Det", ["x"], "first"), ("NonZero", ["x"], "second")]
        self.write(
            "odd.onnx", onnx_model({"x": [2, 2]}, nodes, {"first": [], "second": [2, 4]}, {})
        )
        said = self.gpnpu("compile", "odd.onnx", "-o", "p.elf", status=1).stderr
        self.assertRegex(said, "Det.*\n.*NonZero")
        self.assertEqual((self.folder / "p.elf").read_text(), "earlier")

    def test_free_axes_sample_rate_and_fit(self):
        self.write("model.onnx", FREE_LENGTH)
        self.assertRegex(self.compile().stderr, "takes its shape 1x64 .* --shape sets another")
        self.compile("--shape", "x=1x100", "--sample-rate", "8000", "--fit", "pad")
        (run,) = self.run_json("p.elf", write_wav(self.folder / "a.wav", noise(60) / 2, 8000))
        expected = np.pad(np.maximum(noise(60) / 2, 0), (0, 40))
        np.testing.assert_allclose(run["outputs"]["y"], expected, atol=0.01)

    def test_validate_gives_the_errors_that_numpy_does(self):
        self.compile("--precision", "int8", "-O0")
        words = ["validate", "model.onnx", "p.elf", "clips"]
        *runs, summary = map(json.loads, self.gpnpu(*words, "--json").stdout.splitlines())
        np.testing.assert_allclose(
            [r["reference"]["logit"][0] for r in runs], self.logits, atol=1e-5
        )
        errors = np.array(self.simulated()) - self.logits
        figures = next(row for row in summary["errors"] if row["output"] == "logit")
        np.testing.assert_allclose(
            [figures["mse"], figures["mean_error"], figures["worst_error"]],
            [(errors**2).mean(), abs(errors).mean(), abs(errors).max()],
            rtol=0.01,
        )
        hidden = next(row for row in summary["regions"] if row["tensor"] == "hidden")
        self.assertTrue(25 < hidden["snr_db"] < 60, hidden)
        text = self.gpnpu(*words, "--min-snr", "20").stdout
        self.assertRegex(text, rf"clips/0.wav +logit +{str(self.logits[0])[:5]}")
        self.assertIn("less than 200", self.gpnpu(*words, "--min-snr", "200", status=1).stderr)
        self.assertIn("clips/5.wav", self.gpnpu(*words, "absent.wav", status=1).stdout)

    def test_the_wrong_model_is_called_that(self):
        def relu(shape):
            return onnx_model({"waveform": shape}, [("Relu", ["waveform"], "y")], {"y": shape}, {})

        self.compile()
        self.write("protocol.txt", "0 bonafide\n")
        for model, difference in [
            (FREE_LENGTH, "takes 'x' (1x?), but the program takes 'waveform' (1x64)"),
            (STREAMING, "takes 'x' (1x8), 'state' (1x8), but"),
            (relu([1, 32]), "takes 'waveform' (1x32), but"),
            (relu([1, 64]), "gives 'y' (1x64), but the program gives 'score' (1x1), 'logit' (1x1)"),
        ]:
            self.write("other.onnx", model)
            naming = ["other.onnx: not the model that p.elf was compiled from", difference]
            self.refused("validate", "other.onnx", "p.elf", "clips", naming=naming)
        words = ["eval", "p.elf", "--protocol=protocol.txt", "clips", "--model=other.onnx"]
        self.refused(*words, naming=naming)


class StreamingTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("model.onnx", STREAMING)
        self.steps = [noise(8, seed) for seed in range(5)]
        for index, step in enumerate(self.steps):
            np.save(self.write(f"steps/{index}.npy", b""), step)
            # The names, not the numbers, say which input a file is.
            self.write(f"sets/test_data_set_{index}/input_0.pb", tensor_proto([2 * step], "state"))
            self.write(f"sets/test_data_set_{index}/input_1.pb", tensor_proto([step], "x"))
        self.gpnpu("compile", "model.onnx", "--calibrate", "sets", "-o", "p.elf")

    def check(self, options, expected):
        outputs = [run["outputs"]["next"] for run in self.run_json("p.elf", *options.split())]
        np.testing.assert_allclose(outputs, expected, atol=0.03)

    def integrate(self, state):
        return [state := state / 2 + step for step in self.steps]

    def test_several_inputs(self):
        self.check("sets", [2 * step for step in self.steps])
        self.check("steps --input state=0.5", [step + 0.25 for step in self.steps])
        self.check("--input x=steps/1.npy --input state=0", [self.steps[1]])
        self.refused("run", "p.elf", "steps/0.npy", naming="'state'")

    def test_outputs_are_fed_back(self):
        self.check("steps --feed next=state -j4", self.integrate(0))
        self.check("sets --feed next=state", self.integrate(2 * self.steps[0]))
        self.refused("run", "p.elf", "steps", "--feed", "nxt=state", naming=["'nxt'", "'next'"])
        self.refused("run", "p.elf", "steps", "--feed", "next", naming="OUTPUT=INPUT")
        self.write("steps/2.npy", "broken")
        self.assertEqual(len(self.run_json("p.elf", "steps", "--feed=next=state", status=1)), 2)

    def test_the_reference_carries_its_own_state(self):
        result = self.gpnpu(
            "validate", "model.onnx", "p.elf", "steps", "--feed=next=state", "--json"
        )
        runs = [json.loads(line) for line in result.stdout.splitlines()[:-1]]
        np.testing.assert_allclose(
            [r["reference"]["next"] for r in runs], self.integrate(0), atol=1e-6
        )

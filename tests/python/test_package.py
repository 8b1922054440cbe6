"""The Python package, as installed from its wheel."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import warnings
import zipfile

import numpy as np
from installed import FOLDER, import_package, pip, samples, support
from numpy.testing import assert_allclose, assert_array_equal

gpnpu = None
MEDIAN = support.ROOT / "programs/examples/median.c"


def setUpModule():
    global gpnpu
    gpnpu = import_package()


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def median(signal, width=3):
    return np.median(np.lib.stride_tricks.sliding_window_view(signal, width, axis=-1), axis=-1)


class PackageTest(support.CommandTest):
    def setUp(self):
        super().setUp()
        self.enterContext(warnings.catch_warnings(action="error", category=UserWarning))
        self.model = gpnpu.Model(self.write("model.onnx", samples.DETECTOR))

    def check(self, function, inputs, tolerance=0.005):
        """The compiled function agrees with the same function on the CPU."""
        program = gpnpu.pipeline(function).compile("qc-n", inputs, precision="high")
        result = program.run_many(inputs)
        for index, sample in enumerate(inputs):
            expected = function(*sample) if isinstance(sample, tuple) else function(sample)
            for name, values in expected.items():
                self.assertEqual(result[name][index].shape, np.shape(values), name)
                assert_allclose(result[name][index], values, atol=tolerance, err_msg=name)
        return program


class CompositionTest(PackageTest):
    def test_arithmetic_means_what_it_does_in_numpy(self):
        def function(x, y):
            return {
                "sum": 1 - (2 * x + y) / 4 * np.arange(6) / 6,
                "curves": np.tanh(-x) + np.log(np.exp(y) + 1) + np.sqrt(abs(x) + 1) ** 2,
                "waves": np.maximum(np.sin(x), np.minimum(np.cos(y), 0.75)),
                "product": noise(2, 4) @ x @ noise(6, 3),
                "reduced": np.mean(x, axis=-1, keepdims=True) - x.max(0) + np.min(y) + x.sum() / 9,
                "moved": np.concatenate([x.T, np.transpose(x, (-1, 0)), noise(6, 1)], 1).reshape(
                    -1, 3
                ),
                "clipped": np.clip(x, -0.25, 0.5),
                "half clipped": np.clip(x, None, 0.5) + y.clip(0, None),
                "operator": gpnpu.op("LeakyRelu", gpnpu.op("Gather", x, [3, 0], axis=0), alpha=0.5),
                "constant": np.array([1.5, -2]),
                "same": y,
            }

        program = self.check(function, list(zip(noise(5, 4, 6), noise(5, 6), strict=True)))
        self.assertEqual(program.inputs, {"x": (4, 6), "y": (6,)})

    def test_indexing_means_what_it_does_in_numpy(self):
        s = np.s_
        keys = [
            1,
            -1,
            s[...],
            s[1:, ::2],
            s[..., ::-1],
            s[None, :, -1, 3:0:-2],
            s[0, ..., None],
            s[1, 2, 3],
        ]
        self.check(lambda x: {str(key): x[key] for key in keys}, noise(3, 2, 3, 4))

    def test_an_operator_computes_on_the_cpu(self):
        x = noise(2, 3)
        assert_allclose(gpnpu.op("Softmax", x, axis=0), np.exp(x) / np.exp(x).sum(0), atol=1e-6)
        assert_allclose(gpnpu.op("Tile", x, [1, 2]), np.tile(x, [1, 2]))

    def test_an_attribute_may_be_a_list_of_words(self):
        x, weights, echoes = noise(1, 1, 3), noise(1, 2, 3), noise(1, 2, 2)
        y = gpnpu.op("RNN", x, weights, echoes, hidden_size=2, activations=["Relu"])
        assert_allclose(y.ravel(), np.maximum(weights[0] @ x.ravel(), 0), atol=1e-6)

    def test_slices_and_constants_of_a_model(self):
        front, back = self.model.slice(end="hidden"), self.model.slice("hidden", ["logit"])
        x = noise(1, 64)
        assert_allclose(self.model.constant("first"), samples.FIRST)
        assert_allclose(front(x), np.maximum(x @ samples.FIRST, 0), atol=1e-5)
        assert_allclose(back(front(x)), samples.detector_logit(x), atol=1e-5)
        assert_allclose(self.model(x)[1], back(front(x)), atol=1e-5)
        self.check(
            lambda x: {"y": back(front(x) + front(-x)) + back(noise(1, 32))}, noise(8, 1, 64)
        )

    def test_a_model_cut_and_joined_takes_the_cycles_of_the_whole(self):
        front, back = self.model.slice(end="product"), self.model.slice("product")
        whole, joined = (
            gpnpu.pipeline(function).compile("qc-n", noise(8, 1, 64)).run(noise(1, 64))
            for function in [self.model, lambda x: back(front(x))]
        )
        self.assertEqual((joined.cycles, joined.outputs), (whole.cycles, whole.outputs))

    def test_a_kernel_with_an_attribute(self):
        kernel = gpnpu.kernel(MEDIAN, "example.Median")(median)
        self.check(lambda x: {"y": kernel(x * 2, width=5) + 1}, noise(4, 3, 40))
        with self.assertRaisesRegex(gpnpu.Error, "example.Median: the width must be odd"):
            gpnpu.pipeline(lambda x: kernel(x, width=4)).graph(noise(9))
        broken = gpnpu.kernel(self.write("broken kernel.c", "int x = ;"), "example.Median")(median)
        with self.assertRaisesRegex(gpnpu.Error, "broken kernel.c:1"):
            gpnpu.pipeline(broken).graph(noise(9))

    def test_the_graph_lists_the_stages(self):
        graph = gpnpu.pipeline(lambda x: self.model(x * 2)[0]).graph(noise(1, 64))
        self.assertEqual(
            graph.rows,
            [
                ("Mul", "x [1, 64], constant []", "mul [1, 64]"),
                ("model.onnx", "mul [1, 64]", "score [1, 1], logit [1, 1]"),
            ],
        )

    def test_what_cannot_be_compiled_says_why(self):
        for function, cause in [
            (lambda x: x if x.sum() else -x, "cannot branch"),
            (np.sort, "numpy.sort"),
            (lambda x: x > 0, "numpy.greater"),
            (lambda x: x[[0, 0]], "only integers"),
            (lambda x: x + np.ones(3), "add"),
            (lambda x: x * np.nan, "NaN"),
            (lambda x: None, "must return"),
            (lambda x: gpnpu.op("Det", x), "Det"),
            (lambda x: self.model(x, x), "takes 1 inputs, but was given 2"),
            (lambda x: self.model.slice(end="hiden")(x), "hiden"),
            (gpnpu.Model("absent.onnx"), "absent.onnx"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(gpnpu.Error, cause):
                gpnpu.pipeline(function).compile("qc-n", noise(2, 1, 64))

    def test_bad_calibration_and_options(self):
        for calibration, options, cause in [
            ([], {}, "at least one"),
            ([noise(4), noise(5)], {}, "input 1 has the shapes"),
            ([np.full(4, np.inf)], {}, "input 0 holds NaN"),
            ([noise(0)], {}, "elements"),
            ([noise(4)], {"precision": "low"}, "low"),
            ([noise(4)], {"settings": {"ocm_sise": "1MB"}}, "ocm_size"),
            ([noise(4)], {"pins": {"nil": "i8"}}, "nil"),
        ]:
            with self.subTest(cause), self.assertRaisesRegex(gpnpu.Error, cause):
                gpnpu.pipeline(lambda x: -x).compile("qc-n", calibration, **options)


class ProgramTest(PackageTest):
    def test_an_output_has_its_true_length(self):
        boxes = np.float32([[[0, 0, 4, 4], [0, 1, 4, 5], [7, 7, 9, 9]]])
        limits = np.array([3]), np.float32([0.5]), np.float32([0.25])
        select = gpnpu.pipeline(lambda x: gpnpu.op("NonMaxSuppression", boxes, x, *limits))
        scores = np.float32([[0.5, 0.7, 0.9], [0.9, 0.7, 0], [0.1, 0, 0]]).reshape(3, 1, 1, 3)
        program = select.compile("qc-n", scores)
        (found,) = program.run_many(scores).outputs.values()
        self.assertEqual([rows[:, 2].tolist() for rows in found], [[2, 1], [0], []])
        assert_array_equal(
            gpnpu.op("NonMaxSuppression", boxes, scores[0], limits[0]), [[0, 0, 2], [0, 0, 1]]
        )
        assert_array_equal(*program.run(scores[1]).outputs.values(), found[1])

    def setUp(self):
        super().setUp()
        self.program = gpnpu.pipeline(self.model).compile(
            "qc-p", noise(8, 1, 64), settings={"ocm_size": "1MB"}
        )

    def test_the_command_gives_the_same_results(self):
        self.program.save(self.folder / "p.elf")
        np.save(self.folder / "x.npy", noise(64))
        (expected,) = self.run_json("p.elf", "x.npy")
        strided = np.repeat(noise(1, 64), 2, axis=1).astype(">f8")[:, ::2]
        result = gpnpu.load(self.folder / "p.elf").run(strided)
        self.assertEqual(result.cycles, expected["cycles"])
        assert_allclose(result["output_1"][0], expected["outputs"]["output_1"])

    def test_bad_inputs_raise_and_doubtful_ones_warn(self):
        for inputs, cause in [
            ((noise(2, 64),), "2x64"),
            ((), "0 arrays"),
            ([[np.nan] * 64], "NaN"),
        ]:
            with self.assertRaisesRegex(gpnpu.Error, cause):
                self.program.run(*inputs)
        with self.assertWarnsRegex(UserWarning, "input 1: input '.*' saturated.*--calibrate"):
            result = self.program.run_many([noise(64), noise(64) * 1000])
        self.assertEqual(result.saturated.tolist(), [False, True])
        np.save(self.folder / "x.npy", [noise(64), noise(64) * 1000])
        with self.assertWarnsRegex(UserWarning, r"x.npy\[1\]: input '.*' saturated"):
            result = self.program.run_files(self.folder / "x.npy")
        self.assertEqual(result.saturated.tolist(), [False, True])
        with self.assertRaisesRegex(gpnpu.Error, "model.onnx"):
            gpnpu.load(self.folder / "model.onnx")

    def test_the_profile_as_sql_text_and_html(self):
        names = ["<script>", "b\x1b", "c"]
        result = self.program.run_many(noise(3, 64), names=names, db=self.folder / "runs.db")
        profile = result.profile
        self.assertIsInstance(profile.connection, sqlite3.Connection)
        runs = profile.query("SELECT input, total_cycles FROM runs ORDER BY id")
        self.assertEqual(runs.rows, list(zip(names, result.cycles, strict=True)))
        self.assertEqual(sum(row[-1] for row in profile.regions().rows), result.cycles[-1])
        self.assertIn(f"{result.cycles[0]:,}", str(profile))
        self.assertNotRegex(runs._repr_html_(), "<script>|\x1b")
        self.assertEqual(len(repr(runs).replace("\x1b", "\n").splitlines()), 4)
        widths = re.findall(r"width:([\d.]+)%", profile._repr_html_())
        self.assertAlmostEqual(np.array(widths, float).reshape(-1, 5).sum(1).max(), 100, delta=0.1)
        detailed = self.program.run(noise(64), detail=True).profile
        self.assertTrue(detailed.query("SELECT * FROM instruction_cycles").rows)

    def test_other_threads_run_meanwhile_and_ctrl_c_interrupts(self):
        endless = gpnpu.load(self.folder / self.assemble("again: j again\n"))
        database = self.folder / "runs.db"

        def interrupt():  # which needs the GIL, while the simulation goes on
            self.wait_until(database.exists, "the run")
            time.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)

        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        threading.Thread(target=interrupt).start()
        with self.assertRaises(KeyboardInterrupt):
            endless.run_many([()] * 1000, db=database)
        self.assertGreater(self.program.run(noise(64)).cycles, 0)

    def test_audio(self):
        samples.write_wav(self.folder / "-a b.wav", samples.noise(40))
        with self.assertWarnsRegex(UserWarning, "repeated"):
            clips = gpnpu.read_audio(self.folder / "-a b.wav", 64)
        assert_allclose(clips, [[np.resize(samples.noise(40), 64)]])
        with self.assertRaisesRegex(gpnpu.Error, "model.onnx: not audio"):
            gpnpu.read_audio([self.folder / "model.onnx"], 64)

    def test_a_long_clip_is_run_window_by_window(self):
        clip = samples.write_wav(self.folder / "a.wav", samples.noise(150))
        result = self.program.run_files([clip])
        assert_allclose(result.start_seconds, np.array([0, 64, 86]) / 16000)
        self.assertEqual(result.files, [str(clip)] * 3)
        expected = self.program.run_many(samples.noise(150)[x:][:64] for x in [0, 64, 86])
        assert_array_equal(result["output_1"], expected["output_1"])
        self.assertEqual(result.profile.query("SELECT count(*) FROM runs").rows, [(3,)])
        with self.assertWarnsRegex(UserWarning, "cut to its first 64"):
            self.assertEqual(len(self.program.run_files(clip, windows="first").cycles), 1)
        with self.assertRaisesRegex(gpnpu.Error, "absent.wav: No such file"):
            self.program.run_files([clip, "absent.wav"])

    def test_pictures_are_the_command_s_and_the_program_keeps_their_options(self):
        pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3))
        path = self.write("a.png", samples.png(pixels))
        options = {"mean": [10, 20, 30], "std": 100, "colour": "bgr", "fit": "stretch"}
        pictures = gpnpu.read_pictures([path, path], (1, 3, 4, 6), **options)
        expected = ((pixels[..., ::-1] - [10, 20, 30]) / 100).transpose(2, 0, 1)
        assert_allclose(pictures, [[expected]] * 2, rtol=1e-6)
        program = gpnpu.pipeline(lambda x: -x).compile("qc-n", pictures, **options)
        assert_array_equal(program.run_files(path)["output"][0], program.run(pictures[0])["output"])
        for wrong in [{"fit": "squash"}, {"std": 0}, {"mean": [1, 2]}, {"target_snr": -1}]:
            with self.assertRaisesRegex(gpnpu.Error, next(iter(wrong))):
                gpnpu.pipeline(lambda x: -x).compile("qc-n", pictures, **wrong)

    def test_an_evaluation_gives_the_command_s_figures(self):
        inputs = [np.roll([[1, 0.5, 0]], shift) for shift in range(3)]
        program = gpnpu.pipeline(lambda x: 2 * x).compile("qc-n", [*inputs, -inputs[0]])
        for index, values in enumerate(inputs):
            np.save(self.folder / f"{index}.npy", values * 0.9)
        labels = self.write("labels.csv", "file,a,b\n0.npy,0,0\n1.npy,1,0\n2.npy,0,0\n")
        figures = program.evaluate(self.folder, labels=labels, column="a", db=None)
        self.assertEqual((figures["correct"], figures["top5"]), (2, 1))
        with self.assertRaisesRegex(gpnpu.Error, "several columns"):
            program.evaluate(self.folder, labels=labels)

    def test_a_program_without_calibration_gives_cycles_alone(self):
        self.gpnpu("compile", "model.onnx", "-o", "p.elf")
        program = gpnpu.load(self.folder / "p.elf")
        with self.assertWarnsRegex(UserWarning, "cycles alone"):
            result = program.run(noise(64))
        self.assertGreater(result.cycles, 0)
        with self.assertRaisesRegex(gpnpu.Error, "cycles alone"):
            result["logit"]
        with self.assertRaisesRegex(gpnpu.Error, "without calibration"):
            gpnpu.pipeline(self.model).validate(program, [noise(64)])


class AccuracyTest(PackageTest):
    def test_integers_are_exact_throughout_int32(self):
        writer = samples.onnx_writer
        model = writer.Model()
        model.node("Mod", model.input("x", [4], writer.INT64), model.integers(10), name="digit")
        model.node("Sub", "x", "digit", name="rest")
        for name in ["digit", "rest"]:
            model.output(name, [4], writer.INT64)
        pipeline = gpnpu.pipeline(gpnpu.Model(self.write("digits.onnx", model.to_bytes())))
        calibration = np.random.default_rng(0).integers(0, 2**31, (8, 4))
        program = pipeline.compile("qc-n", calibration)
        values = np.array([2**31 - 1, 2**24 + 1, 299999, 7])
        expected = [values % 10, values - values % 10]
        assert_array_equal(pipeline(values), expected)
        for given in [values, values.astype(float), values.tolist()]:
            outputs = list(program.run(given).outputs.values())
            assert_array_equal(outputs, expected)
            self.assertEqual(outputs[1].dtype, np.int32)
        for beyond in [values + 1, values + 1.0]:
            with self.assertRaisesRegex(gpnpu.Error, "2147483648.*int32"):
                program.run(beyond)

    def test_a_tflite_model_gives_what_the_command_does(self):
        support.require_shared()
        path = support.SHARED / "tflite/resnet8_int8/model.tflite"
        picture = self.write("a.png", samples.png(np.indices((32, 32, 3)).sum(0) * 3))
        self.gpnpu("compile", path, "-o", "p.elf")
        (expected,) = self.run_json("p.elf", picture)
        pixels = gpnpu.read_pictures(picture, (1, 32, 32, 3), mean=128)
        program = gpnpu.pipeline(gpnpu.Model(path)).compile("qc-n", pixels)
        for result in [program.run(pixels[0]), program.run_files(picture)]:
            assert_array_equal(result["output"].ravel(), *expected["outputs"].values())

    def test_validation_judges_parts_apart(self):
        pipeline = gpnpu.pipeline(lambda x: np.concatenate([x * 1000, np.tanh(x) / 100], 1))
        calibration, fresh = np.split(noise(40, 1, 8), [32])
        program = pipeline.compile("qc-n", calibration, pins={"x": "i16"})
        figures = {row[1]: row[3] for row in pipeline.validate(program, fresh, min_snr=25).rows}
        expected = np.array([pipeline(x) for x in fresh])[..., 8:]
        errors = program.run_many(fresh)["output"][..., 8:] - expected
        decibels = 10 * np.log10((expected**2).sum() / (errors**2).sum())
        self.assertAlmostEqual(figures["[:, 8:16]"], decibels, delta=0.5)
        with self.assertRaisesRegex(gpnpu.Error, "less than 300"):
            pipeline.validate(program, fresh, min_snr=300)

    def test_the_estimates_and_the_saved_graph_are_the_command_s(self):
        pipeline = gpnpu.pipeline(self.model)
        program = pipeline.compile("qc-n", noise(8, 1, 64), save_quantised=self.folder / "graph")
        for name, _, _, decibels in pipeline.validate(program, noise(8, 1, 64)).rows:
            self.assertAlmostEqual(program.estimates[name], decibels, delta=6)
        self.gpnpu("compile", "graph", "-o", "p.elf")
        again = gpnpu.load(self.folder / "p.elf")
        self.assertEqual(again.run(noise(64)).outputs, program.run(noise(64)).outputs)

    def test_a_higher_target_gives_a_smaller_error(self):
        pipeline = gpnpu.pipeline(self.model)
        calibration, fresh = np.split(noise(40, 1, 64), [32])
        low, high = (
            pipeline.validate(pipeline.compile("qc-n", calibration, target_snr=target), fresh).rows[
                1
            ][3]
            for target in [15, 60]
        )
        self.assertGreater(high, max(low + 10, 55))


class InstallationTest(support.CommandTest):
    def follow_the_manual(self, python, **variables):
        page = (support.ROOT / "docs/python.md").read_text()
        self.write("median.c", MEDIAN.read_bytes())
        self.write("model.onnx", samples.DETECTOR)
        script = self.write("manual.py", "".join(re.findall(r"(?ms)^```python\n(.*?)^```", page)))
        environment = {"PATH": os.environ["PATH"], **variables}
        output = subprocess.check_output(
            [python, script], cwd=self.folder, env=environment, text=True
        )
        self.assertIn("cycles", output)

    def test_from_the_wheel(self):
        self.assertTrue((FOLDER / "site/gpnpu/py.typed").exists())
        self.follow_the_manual(sys.executable, PYTHONPATH=FOLDER / "site")

    def test_the_source_archive_has_all_that_its_wheel_is_built_from(self):
        script = "import backend; print(backend.build_sdist(sys.argv[1]))"
        name = subprocess.check_output(
            [sys.executable, "-c", f"import sys; {script}", self.folder],
            cwd=support.ROOT / "programs/python",
            env={**os.environ, "MAKEFLAGS": "", "GPNPU_BUILD": support.GPNPU.parent},
            text=True,
        ).splitlines()[-1]
        shutil.unpack_archive(self.folder / name, self.folder)
        tree = self.folder / name.removesuffix(".tar.gz")
        self.assertIn("Name: gpnpu", (tree / "PKG-INFO").read_text())
        self.assertTrue((tree / "configure").exists())
        # The library is the one that is built already; distcheck builds it from these same files.
        pip("wheel", tree, "--wheel-dir", self.folder, GPNPU_BUILD=str(support.GPNPU.parent))
        ours, theirs = (zipfile.ZipFile(next(x.glob("*.whl"))) for x in [self.folder, FOLDER])
        with ours, theirs:
            self.assertEqual(ours.namelist(), theirs.namelist())

    def test_from_a_git_url(self):
        support.require((support.ROOT / ".git").exists(), "a git checkout")
        environment = self.folder / "environment"
        venv = [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip"]
        subprocess.run([*venv, environment], check=True)
        url = f"git+{support.ROOT.as_uri()}#subdirectory=programs/python"
        pip("install", url, python=environment / "bin/python", CFLAGS="-O0")
        self.follow_the_manual(environment / "bin/python")

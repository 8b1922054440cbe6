"""Small models of each kind that fixed point is apt to get wrong, beside ONNX Runtime.

It needs the Python of ./bootstrap tools, and $GPNPU. tests/cli/test_unseen.py runs it.
"""

import os
import unittest

import numpy as np
from onnx import TensorProto
from realistic import Builder
from trial import decibels, try_model

CALIBRATION_INPUTS, FRESH_INPUTS = 16, 8
LEAST_DECIBELS = 25


def normal(*shape, spread=1, mean=0):
    return lambda random: (random.normal(size=shape) * spread + mean).astype(np.float32)


def whole(low, high, *shape, dtype=np.int64):
    return lambda random: random.integers(low, high, shape, dtype)


class KindTest(unittest.TestCase):
    def setUp(self):
        self.graph = Builder(1)
        self.op = self.graph.op

    def outcomes(self, output, sources, fresh=None, kind=TensorProto.FLOAT):
        """`sources` draw each input by name, and `fresh` replaces some of them after calibration."""
        random = np.random.default_rng(2)

        def runs(count, sources):
            return [{name: draw(random) for name, draw in sources.items()} for _ in range(count)]

        calibration = runs(CALIBRATION_INPUTS, sources)
        model = self.graph.model(calibration[0], output, kind)
        unseen = runs(FRESH_INPUTS, sources | (fresh or {}))
        outcomes, said = try_model(os.environ["GPNPU"], model, calibration, unseen)
        self.assertEqual(said, "")
        return outcomes

    def assert_right(self, *case, parts=(slice(None),)):
        for each in self.outcomes(*case):
            self.assertFalse(each.saturated)
            for part in parts:
                ratio = decibels(each.theirs[0][..., part], each.ours[0][..., part])
                self.assertGreaterEqual(ratio, LEAST_DECIBELS, part)

    def assert_exact(self, *case, kind=TensorProto.INT64):
        for each in self.outcomes(*case, kind=kind):
            self.assertFalse(each.saturated)
            np.testing.assert_array_equal(each.ours, each.theirs)

    def integers(self, values, dtype=np.int64):
        return self.graph.constant(values, dtype)

    def attention(self, x, offsets):
        query, key, value = (self.graph.dense(x, 32, 32) for _ in range(3))
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 2, 1]))
        scores = self.op("Add", self.op("Mul", scores, 0.1), offsets)
        return self.op("MatMul", self.op("Softmax", scores), value)


class Parts(KindTest):
    def test_a_bounded_operand_beside_values(self):
        joined = self.op("Concat", self.op("Tanh", "x"), self.op("Mul", "x", 3000.0), axis=1)
        self.assert_right(joined, {"x": normal(1, 8)}, parts=[slice(8), slice(8, 16)])

    def test_a_channel_that_training_switched_off(self):
        gains = self.graph.constant([1, 1, 1e-33, 1, 1, 1])
        output = self.op("Mul", self.op("Add", self.graph.dense("x", 16, 6), 8.0), gains)
        self.assert_right(output, {"x": normal(1, 20, 16)}, parts=[slice(2), slice(3, 6)])

    def test_pixels_beside_faint_scores(self):
        boxes = self.op("Mul", self.op("Add", self.graph.dense("x", 16, 4), 8.0), 64.0)
        scores = self.op("Sigmoid", self.op("Sub", self.graph.dense("x", 16, 8), 9.0))
        head = self.op("Concat", boxes, scores, axis=2)
        self.assert_right(head, {"x": normal(1, 200, 16)}, parts=[slice(4), slice(4, 12)])

    def test_channels_of_one_layer(self):
        sizes = np.repeat([1e4, 1e-3], 4)
        output = self.op("MatMul", "x", self.graph.random.normal(size=(16, 8)) * sizes)
        self.assert_right(output, {"x": normal(32, 16)}, parts=[slice(4), slice(4, 8)])

    def test_features_in_their_own_units(self):
        means, spreads = np.array([1e5, 2e-3, 300, 0, 5e6]), np.array([500, 1e-3, 5, 1e-5, 1e6])
        x = self.op("Div", self.op("Sub", "x", means), spreads)
        output = self.graph.dense(self.op("Relu", self.graph.dense(x, 5, 24)), 24, 6)
        self.assert_right(output, {"x": normal(1, 5, spread=spreads, mean=means)})

    def test_features_whose_units_the_weights_take_out(self):
        spreads = np.logspace(-4, 5, 8)
        weights = self.graph.random.normal(size=(8, 12)) / spreads[:, None]
        self.assert_right(self.op("MatMul", "x", weights), {"x": normal(1, 8, spread=spreads)})

    def test_outlier_channels_of_queries_and_keys(self):
        def heads(outliers, order):
            weights = self.graph.weights(32, 32).T * np.where(np.arange(32) % 8 == outliers, 3e3, 1)
            split = self.graph.reshape(self.op("MatMul", "x", weights / sizes), 1, 20, 4, 8)
            return self.op("Transpose", split, perm=order)

        sizes = np.where(np.arange(32) % 8 < 2, 55, 1)
        scores = self.op("MatMul", heads(0, [0, 2, 1, 3]), heads(1, [0, 2, 3, 1]))
        self.assert_right(self.op("Softmax", scores), {"x": normal(1, 20, 32)})

    def test_a_class_that_calibration_never_favoured(self):
        offsets = np.array([0, -25, -12, -40, -30, -8])
        output = self.op("Softmax", self.op("Add", self.op("Mul", "x", 10.0), offsets))

        def favouring(place):
            return lambda random: np.float32(
                random.random((4, 6)) / 4 + 5 * (np.arange(6) == place)
            )

        self.assert_right(output, {"x": favouring(0)}, {"x": favouring(3)})


class Spans(KindTest):
    def test_a_floor_under_the_logarithm_of_a_power(self):
        def frames(random):
            levels = np.where(np.arange(16) % 4, 10 ** random.uniform(-5, 0, 16), 0)
            return normal(16, 64, spread=levels[:, None])(random)

        spectrum = self.op("MatMul", "x", self.graph.weights(24, 64).T)
        power = self.op("Add", self.op("Mul", spectrum, spectrum), 1e-12)
        self.assert_right(self.op("Log", power), {"x": frames})

    def test_a_logarithm_of_summed_exponentials(self):
        total = self.op("ReduceSum", self.op("Exp", "x"), self.integers([1]))
        self.assert_right(self.op("Log", total), {"x": normal(8, 5, spread=15)})

    def test_a_softplus_written_out(self):
        output = self.op("Log", self.op("Add", self.op("Exp", "x"), 1.0))
        self.assert_right(output, {"x": normal(64, spread=15)})

    def test_a_softmax_with_no_maximum_taken_out(self):
        powers = self.op("Exp", "x")
        output = self.op("Div", powers, self.op("ReduceSum", powers, self.integers([1])))
        self.assert_right(output, {"x": normal(16, 6, spread=12)})

    def test_a_logarithm_of_a_product(self):
        output = self.op("Log", self.op("ReduceProd", self.op("Sigmoid", "x"), axes=[1]))
        self.assert_right(output, {"x": normal(8, 12, spread=2)})

    def test_the_epsilon_of_a_norm_of_quiet_rows(self):
        def rows(random):
            return normal(16, 32, spread=10 ** random.uniform(-4, 0, (16, 1)))(random)

        power = self.op("ReduceMean", self.op("Mul", "x", "x"), axes=[1])
        root = self.op("Sqrt", self.op("Add", power, 1e-7))
        self.assert_right(self.op("Div", "x", root), {"x": rows})

    def test_a_cube_root_of_summed_cubes(self):
        def rows(random):
            return normal(32, 9, spread=np.logspace(-0.8, 0, 32)[random.permutation(32), None])(
                random
            )

        cubes = self.op(
            "Pad", self.op("Pow", self.op("Abs", "x"), 3.0), self.integers([0, 1, 0, 1])
        )
        roots = self.op("Pow", self.op("ReduceSum", cubes, self.integers([1])), 1 / 3)
        for each in self.outcomes(roots, {"x": rows}):
            np.testing.assert_allclose(each.ours, each.theirs, rtol=0.05)

    def test_a_cosine_of_a_running_phase(self):
        phase = self.op("CumSum", "x", self.integers(1))
        self.assert_right(self.op("Cos", phase), {"x": normal(1, 800, spread=0.2, mean=1)})

    def test_a_masked_argmin(self):
        def distinct(random):
            return random.permuted(np.tile(np.arange(24, dtype=np.float32), (16, 1)), axis=1) / 50

        def mask(random):
            return random.permutation(24)[None] < 12

        output = self.op("ArgMin", self.op("Where", "mask", "x", 1e12), axis=1)
        self.assert_exact(output, {"x": distinct, "mask": mask})


class Integers(KindTest):
    def test_division(self):
        def near_multiples(random):
            return random.integers(-(2**21), 2**21, 64) * 1000 + random.integers(-1, 2, 64)

        self.assert_exact(self.op("Div", "x", self.integers(1000)), {"x": near_multiples})

    def test_remainder_by_a_tensor(self):
        sources = {"x": whole(-(2**31) + 1, 2**31, 64), "y": whole(1, 100_000, 64)}
        self.assert_exact(self.op("Mod", "x", "y"), sources)

    def test_values_far_beyond_calibration(self):
        output = self.op("Add", self.op("Mul", "x", self.integers(3)), self.integers(2**24 + 1))
        self.assert_exact(output, {"x": whole(0, 10, 32)}, {"x": whole(0, 2**29, 32)})


class QuantisedModels(KindTest):
    def requantise(self, operator, x, scale, zero=0):
        return self.op(operator, x, scale, self.integers(zero, np.int8))

    def test_halves_round_to_even(self):
        output = self.requantise(
            "QuantizeLinear", self.requantise("DequantizeLinear", "x", 1), 4, 3
        )
        self.assert_exact(
            output, {"x": whole(-128, 128, 256, dtype=np.int8)}, kind=TensorProto.INT8
        )

    def test_a_concat_has_its_own_format(self):
        small, large = (self.requantise("DequantizeLinear", "x", scale) for scale in (2**-6, 0.25))
        joined = self.op("Concat", self.op("Relu", small), large, axis=1)
        sources = {"x": whole(-128, 128, 4, 16, dtype=np.int8)}
        output = self.requantise("QuantizeLinear", joined, 0.125)
        self.assert_exact(output, sources, kind=TensorProto.INT8)


class Unseen(KindTest):
    def test_tokens(self):
        table = self.graph.random.normal(size=(500, 32)) * np.linspace(1, 20, 500)[:, None]
        output = self.graph.dense(self.op("Gather", table, "x"), 32, 16)
        self.assert_right(output, {"x": whole(0, 20, 1, 12)}, {"x": whole(400, 500, 1, 12)})

    def test_padding_under_an_integer_mask(self):
        def padded(random):
            return (np.arange(24) < random.integers(1, 6))[None].astype(np.int64)

        hidden = self.op("Sub", 1.0, self.op("Cast", "mask", to=TensorProto.FLOAT))
        output = self.attention("x", self.op("Mul", hidden, -1e4))
        sources = {"x": normal(1, 24, 32), "mask": whole(1, 2, 1, 24)}
        self.assert_right(output, sources, {"mask": padded})

    def test_places_that_calibration_always_hid(self):
        def hiding(places):
            return lambda _: np.where(np.arange(24) < 24 - places, 0, -np.inf).astype(np.float32)

        sources = {"x": normal(1, 24, 32), "mask": hiding(16)}
        self.assert_right(self.attention("x", "mask"), sources, {"mask": hiding(0)})

    def test_an_additive_mask(self):
        def padded(random):
            return np.where(np.arange(24) < random.integers(2, 24), 0, -3e38).astype(np.float32)

        self.assert_right(self.attention("x", "mask"), {"x": normal(1, 24, 32), "mask": padded})

    def test_a_channel_that_calibration_never_woke(self):
        def waking(level):
            return normal(64, 16, mean=level * (np.arange(16) == 0))

        reading = self.graph.weights(8, 16).T * np.where(np.arange(16) == 0, 50, 1)[:, None]
        hidden = self.op("Relu", self.op("MatMul", "x", np.diag(np.tile([1, 4, 1, 1], 4))))
        output = self.op("MatMul", hidden, reading)
        self.assert_right(output, {"x": waking(-6)}, {"x": waking(-2)})

    def test_heavy_tails(self):
        def spiky(random):
            return random.standard_t(3, (64, 32)).astype(np.float32)

        hidden = self.graph.dense("x", 32, 32)
        gated = self.op("Mul", hidden, self.op("Relu", self.graph.dense("x", 32, 32)))
        for each in self.outcomes(self.graph.dense(gated, 32, 8), {"x": spiky}):
            self.assertTrue(each.saturated or decibels(each.theirs, each.ours) >= LEAST_DECIBELS)

    def test_scenes_unlike_calibration_are_right_or_flagged(self):
        def flat(random):
            return np.full((1, 3, 16, 16), random.random(), np.float32) + grain(random)

        def busy(random):
            return random.random((1, 3, 16, 16), np.float32)

        grain, edges = normal(1, 3, 16, 16, spread=0.002), self.graph.weights(8, 3, 3, 3)
        found = self.op("Relu", self.op("Conv", "x", edges - edges.mean((1, 2, 3), keepdims=True)))
        output = self.op("Conv", found, self.graph.weights(2, 8, 1, 1))
        for each in self.outcomes(output, {"x": flat}, {"x": busy}):
            self.assertTrue(each.saturated or decibels(each.theirs, each.ours) >= LEAST_DECIBELS)


if __name__ == "__main__":
    unittest.main()

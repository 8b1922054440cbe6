"""A decoder of one seeded layer with Optimum's inputs and outputs, and the same in NumPy."""

import numpy as np
from samples import onnx_writer

VOCABULARY, LONGEST, HEADS, GROUPS, FEATURES = 40, 64, 4, 2, 8
INT32, INT64, FLOAT = 6, 7, 1
RANDOM = np.random.default_rng(3)
WEIGHTS = {
    name: RANDOM.normal(0, size, shape).astype("f4")
    for name, size, shape in [
        ("words", 1, (VOCABULARY, 16)),
        ("places", 0.5, (LONGEST, 16)),
        ("query", 0.3, (16, HEADS * FEATURES)),
        ("key", 0.3, (16, GROUPS * FEATURES)),
        ("value", 0.3, (16, GROUPS * FEATURES)),
        ("out", 0.3, (HEADS * FEATURES, VOCABULARY)),
    ]
}


def logits(tokens):
    """For all tokens at once, with no cache."""
    x = WEIGHTS["words"][tokens] + WEIGHTS["places"][: len(tokens)]
    query, key, value = (
        (x @ WEIGHTS[name]).reshape(len(tokens), -1, FEATURES) for name in ["query", "key", "value"]
    )
    key, value = (np.repeat(part, HEADS // GROUPS, 1) for part in [key, value])
    shares = np.tril(np.exp(np.einsum("qhf,khf->hqk", query, key) / np.sqrt(FEATURES)))
    mixed = np.einsum("hqk,khf->qhf", shares / shares.sum(2, keepdims=True), value)
    return mixed.reshape(len(tokens), -1) @ WEIGHTS["out"]


def plain_attention(model, projections):
    node, integers = model.node, model.integers
    query, key, value = (
        node("Transpose", node("Reshape", x, integers(1, 1, -1, FEATURES)), perm=[0, 2, 1, 3])
        for x in projections
    )
    shared = []
    for kind, fresh in ("key", key), ("value", value):
        x = node("Concat", f"past_key_values.0.{kind}", fresh, axis=2, name=f"present.0.{kind}")
        x = node("Expand", node("Unsqueeze", x, integers(2)), integers(HEADS // GROUPS, 1, 1))
        shared.append(node("Reshape", x, integers(1, HEADS, -1, FEATURES)))
    keys = node("Transpose", shared[0], perm=[0, 1, 3, 2])
    scores = node("MatMul", query, node("Mul", keys, model.constant([], [FEATURES**-0.5])))
    hidden = node("Sub", model.constant([], [1]), node("Cast", "attention_mask", to=FLOAT))
    scores = node("Add", scores, node("Mul", hidden, model.constant([], [-3.4e38])))
    mixed = node("MatMul", node("Softmax", scores, axis=3), shared[1])
    return node("Reshape", mixed, integers(1, 1, -1))


def fused_attention(model, projections):
    """As ONNX Runtime's own builder writes it."""
    node, encode, repeat = model.node, onnx_writer.encode, onnx_writer.repeat
    seen = node("ReduceSum", "attention_mask", model.integers(1), keepdims=0)
    last = node("Cast", node("Sub", seen, model.integers(1)), to=INT32)
    total = node("Gather", node("Shape", "attention_mask"), model.constant([], [1], INT64))
    inputs = *projections, "past_key_values.0.key", "past_key_values.0.value", last
    fields = repeat(1, [*inputs, node("Cast", total, to=INT32)])
    fields += repeat(2, ["mixed", "present.0.key", "present.0.value"])
    fields += encode(4, "GroupQueryAttention") + encode(7, "com.microsoft")
    for setting in ("num_heads", HEADS), ("kv_num_heads", GROUPS):
        fields += encode(5, onnx_writer.attribute(*setting))
    model.graph.append(encode(1, fields))
    model.domains.add("com.microsoft")
    return "mixed"


def decoder(attention=plain_attention, takes_positions=True):
    model = onnx_writer.Model()
    node = model.node
    for name, values in WEIGHTS.items():
        model.constant(values.shape, values.ravel(), name=name)
    model.input("input_ids", ["batch", "tokens"], INT64)
    model.input("attention_mask", ["batch", "past + tokens"], INT64)
    model.output("logits", ["batch", "tokens", VOCABULARY])
    for kind in "key", "value":
        model.input(f"past_key_values.0.{kind}", ["batch", GROUPS, "past", FEATURES])
        model.output(f"present.0.{kind}", ["batch", GROUPS, "past + tokens", FEATURES])
    if takes_positions:
        positions = model.input("position_ids", ["batch", "tokens"], INT64)
    else:
        positions = node("Gather", node("Shape", "past_key_values.0.key"), model.integers(2))
    x = node("Add", node("Gather", "words", "input_ids"), node("Gather", "places", positions))
    mixed = attention(model, [node("MatMul", x, name) for name in ["query", "key", "value"]])
    node("MatMul", mixed, "out", name="logits")
    return model.to_bytes()


def compile_decoder(test, model, context, *options):
    """Makes decoder.elf in the test's folder."""
    np.save(test.folder / "seen.npy", np.random.default_rng(4).integers(0, VOCABULARY, 128))
    words = "--stream", f"--context={context}", "--calibrate=seen.npy", "--output=decoder.elf"
    test.gpnpu("compile", test.write("decoder.onnx", model), *words, "--precision=high", *options)

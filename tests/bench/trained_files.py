"""Makes the files that trained.py measures, from the published weights on Hugging Face.

Each model gets a folder with model.onnx, and inputs in calibration/ and test/ that have nothing in
common. This needs optimum-onnx[onnxruntime], onnx-ir and timm.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
from onnx import numpy_helper, parser

SENTENCE_TOKENS, CONTEXT_TOKENS = 128, 256
WHISPER, DECODER = "openai/whisper-tiny", "HuggingFaceTB/SmolLM2-135M"


def save_sets(folder, runs):
    """Each run maps the model's inputs, in order, to arrays."""
    for number, run in enumerate(runs):
        (own := folder / f"test_data_set_{number}").mkdir(parents=True, exist_ok=True)
        for index, (name, array) in enumerate(run.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), own / f"input_{index}.pb")


def paragraphs():
    """English prose that every Python has: its language reference, less tables and code."""
    blocks = (" ".join(block.split()) for text in topics.values() for block in text.split("\n\n"))
    prose = (block for block in blocks if re.fullmatch(r"[A-Z][\w\s,.;:()’'-]{60,}\.", block))
    return list(dict.fromkeys(prose))


def export(name, task, folder):
    from optimum.exporters.onnx import main_export

    main_export(name, folder, task=task, do_validation=False, no_post_process=True)


def make_minilm(folder, _):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenise = AutoTokenizer.from_pretrained(name)
    form = {"padding": "max_length", "truncation": True, "max_length": SENTENCE_TOKENS}
    runs = [tokenise(text, return_tensors="np", **form) for text in paragraphs()[::2][:66]]
    runs = [{x: run[x] for x in ["input_ids", "attention_mask", "token_type_ids"]} for run in runs]
    save_sets(folder / "calibration", runs[:16])
    save_sets(folder / "test", runs[16:])
    shutil.copy(hf_hub_download(name, "onnx/model.onnx"), folder / "model.onnx")


def make_whisper(folder, shared):
    from transformers import WhisperFeatureExtractor

    extract = WhisperFeatureExtractor.from_pretrained(WHISPER)

    def spectrogram(clip):
        command = ["ffmpeg", "-v", "error", "-i", clip, "-f", "f32le", "-ar", "16000", "-ac", "1"]
        samples = np.frombuffer(subprocess.check_output([*command, "-"]), np.float32)
        return dict(extract(samples, sampling_rate=16000, return_tensors="np"))

    for part, source, count in ("calibration", "calibration", 4), ("test", "clips", 20):
        clips = sorted((shared / "asvspoof" / source).rglob("*.flac"))
        save_sets(folder / part, map(spectrogram, clips[:: len(clips) // count][:count]))
    export(WHISPER, "automatic-speech-recognition", folder)
    (folder / "encoder_model.onnx").rename(folder / "model.onnx")


def make_resnet(folder, _):
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(
        model, torch.zeros(1, 3, 224, 224), folder / "model.onnx", dynamo=False, **names
    )


def make_smollm(folder, _):
    """Optimum's export with a cache, with ONNX Runtime's weights of 4 bits in blocks of 32."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as scratch:
        export(DECODER, "text-generation-with-past", scratch)
        quantiser = MatMulNBitsQuantizer(f"{scratch}/model.onnx", block_size=32, is_symmetric=True)
        quantiser.process()
    tokenise = AutoTokenizer.from_pretrained(DECODER)
    tokenise.save_pretrained(folder)
    tokens = np.array(tokenise("\n\n".join(paragraphs()[:100]))["input_ids"])
    np.save(folder / "calibration.npy", tokens[:CONTEXT_TOKENS])
    np.save(folder / "test.npy", tokens[-CONTEXT_TOKENS - 1 :])
    onnx.save(quantiser.model.model, folder / "model.onnx")


YOLOX_TAIL = """<ir_version: 8, opset_import: ["" : 11]>
tail (float[1, 3549, 85] raw) => (float[N, 6] detections)
    <int64[1] most = {20}, float[1] overlap = {0.45}, float[1] least = {0.3}, float half = {0.5},
        int64 two = {2}, int64[1] second = {1}> {
    moves, logarithms, presence, classes = Split <axis = 2, split = [2, 2, 1, 80]> (raw)
    places = Add (moves, cells)
    centres = Mul (places, strides)
    growth = Exp (logarithms)
    sizes = Mul (growth, strides)
    halves = Mul (sizes, half)
    low = Sub (centres, halves)
    high = Add (centres, halves)
    boxes = Concat <axis = 2> (low, high)
    products = Mul (presence, classes)
    scores = Transpose <perm = [0, 2, 1]> (products)
    kept = NonMaxSuppression (boxes, scores, most, overlap, least)
    which = Gather <axis = 1> (kept, two)
    listed = Squeeze <axes = [0]> (boxes)
    corners = Gather (listed, which)
    found = GatherND (scores, kept)
    score = Unsqueeze <axes = [1]> (found)
    number = Gather <axis = 1> (kept, second)
    kind = Cast <to = 1> (number)
    detections = Concat <axis = 1> (corners, score, kind)
}"""


def make_yolox(folder, shared):
    """Appends the decoding, and suppression in each of the 80 classes. A row is a box's corners,
    its score and its class."""
    model, tail = onnx.load(shared / "pictures/yolox_nano.onnx"), parser.parse_model(YOLOX_TAIL)
    sides = {stride: 416 // stride for stride in [8, 16, 32]}
    cells = np.vstack([np.indices((x, x)).reshape(2, -1)[::-1].T for x in sides.values()])
    strides = np.repeat(list(sides), [x * x for x in sides.values()])[:, np.newaxis]
    tail.graph.node[0].input[0] = model.graph.output.pop().name
    model.graph.node.extend(tail.graph.node)
    model.graph.output.extend(tail.graph.output)
    model.graph.initializer.extend(tail.graph.initializer)
    for name, array in ("cells", cells), ("strides", strides):
        model.graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), name))
    onnx.save(model, folder / "model.onnx")


def make(name: str, root: Path, shared: Path) -> Path:
    """The model's folder, which is made unless it is there already."""
    folder = root / name
    if not (folder / "model.onnx").exists():
        folder.mkdir(parents=True, exist_ok=True)
        globals()[f"make_{name}"](folder, shared)
    return folder

"""Compose a pipeline of ONNX or TFLite models, custom kernels and arithmetic; run it on the CPU, or
compile it into one program for the simulated GPNPU. The manual's python.md is the guide."""

from ._native import Error
from .media import read_audio, read_pictures
from .pipelines import Pipeline, pipeline
from .profiles import Profile, Table
from .programs import Program, Result, load
from .stages import Kernel, Model, kernel, op
from .streams import Step, Stream
from .tracing import Tensor

__all__ = [
    "Error",
    "Kernel",
    "Model",
    "Pipeline",
    "Profile",
    "Program",
    "Result",
    "Step",
    "Stream",
    "Table",
    "Tensor",
    "kernel",
    "load",
    "op",
    "pipeline",
    "read_audio",
    "read_pictures",
]

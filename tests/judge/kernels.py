"""The integer kernels that onnxruntime really gives a file's layers, beside those that regraft reported."""

import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # on by default, and read when onnxruntime loads

import onnxruntime as ort

import onnx

# Each kernel, and the input that is its weight. A product of two activations is no layer.
WEIGHT_SLOTS = {
    "DynamicQuantizeMatMul": 1,
    "MatMulIntegerToFloat": 1,
    "MatMulNBits": 1,
    "QGemm": 3,
    "QLinearConv": 3,
    "QLinearMatMul": 3,
}


def fused(path: Path) -> Counter[str]:
    """How many layers get each integer kernel."""
    with tempfile.TemporaryDirectory() as folder:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        # The last level only changes layouts, and renames ops for that.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(Path(folder, "fused.onnx"))
        ort.InferenceSession(path, options, ["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    stored = {tensor.name for tensor in graph.initializer}
    kernels = (node for node in graph.node if node.op_type in WEIGHT_SLOTS)
    return Counter(node.op_type for node in kernels if node.input[WEIGHT_SLOTS[node.op_type]] in stored)


def reported(report: dict[str, Any]) -> Counter[str]:
    """The same count, from a job's JSON."""
    layers = (layer for layer in report["layers"] if layer["op"] != "Gather")
    return Counter(layer["kernel"] for layer in layers if layer["float_because"] is None)

"""Fold, prune and quantize ONNX models, and check each result by running it.

    small = regraft.compress(regraft.load("model.onnx"), data="images.npz", sparsity=0.3)
    print(small.report)
    regraft.save(small, "small.onnx")

Keyword arguments are the flags of the `regraft` command. `regraft.torch` trains graphs with PyTorch.
"""

from . import _native
from ._commands import compare, compress, evaluate, inspect, optimize, prune, quantize, rewrite, run
from ._files import copy, load, save
from ._native import CheckError, Graph, Interpreter, Node, Value
from ._report import Comparison, RegraftWarning, Report
from ._training import calibrate, create_eval_graph, create_training_graph, gradients

__version__ = _native.VERSION
__all__ = [
    "CheckError",
    "Comparison",
    "Graph",
    "Interpreter",
    "Node",
    "RegraftWarning",
    "Report",
    "Value",
    "calibrate",
    "compare",
    "compress",
    "copy",
    "create_eval_graph",
    "create_training_graph",
    "evaluate",
    "gradients",
    "inspect",
    "load",
    "optimize",
    "prune",
    "quantize",
    "rewrite",
    "run",
    "save",
]

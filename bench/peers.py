"""One job of one peer: `peers.py JOB PATH PATH`. Each job imports only what it needs, as its time counts."""

import json
import os
import sys

from harness import NO_TELEMETRY, THREADS, timed


def infer(model: str, inputs: str) -> None:
    """Print onnxruntime's time for one run."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = dict(np.load(inputs))
    print(json.dumps({"median_ms": timed(lambda: session.run(None, feeds))}))


def with_onnxsim(model: str, out: str) -> None:
    """Optimize with onnxsim, which checks nothing by default."""
    import onnxsim

    import onnx

    onnx.save(onnxsim.simplify(model)[0], out)


def with_onnxslim(model: str, out: str) -> None:
    """Optimize with onnxslim. Given an output path it would also print a report."""
    import onnxslim

    import onnx

    onnx.save(onnxslim.slim(model), out)


def with_onnxscript(model: str, out: str) -> None:
    """Optimize with onnxscript, on its own IR, which spares it a round trip through protobuf."""
    import onnx_ir
    import onnxscript.optimizer

    onnx_ir.save(onnxscript.optimizer.optimize(onnx_ir.load(model)), out)


def with_onnxruntime(model: str, out: str) -> None:
    """Optimize with onnxruntime, at the one level whose result is still standard ONNX."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = out
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


OPTIMIZERS = {
    "onnxsim": with_onnxsim,
    "onnxslim": with_onnxslim,
    "onnxscript": with_onnxscript,
    "onnxruntime": with_onnxruntime,
}

if __name__ == "__main__":
    os.environ.update(NO_TELEMETRY)
    job, first, second = sys.argv[1:]
    {"infer": infer, **OPTIMIZERS}[job](first, second)

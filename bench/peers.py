"""One job of one peer: `peers.py JOB PATH PATH`. Each job imports only what it needs, as its time counts."""

import json
import os
import statistics
import sys
import time

from harness import NO_TELEMETRY, THREADS


def infer(model: str, inputs: str) -> None:
    """Print onnxruntime's time for one run after warm-up, as `regraft bench --json` does."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feeds = dict(np.load(inputs))

    def milliseconds() -> float:
        started = time.perf_counter()
        session.run(None, feeds)
        return 1000 * (time.perf_counter() - started)

    warm_up, runs = 5, 40
    times = [milliseconds() for _ in range(warm_up + runs)]
    print(json.dumps({"median_ms": statistics.median(times[warm_up:])}))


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

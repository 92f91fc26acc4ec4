"""Time regraft beside onnxruntime at running a model."""

import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from harness import MODELS, THREADS, Command, interleaved, optimize, parser, peer, print_table, run


def inference(regraft: Path, model: Path, scratch: Path, rounds: int) -> list[str]:
    """Return the row that compares both runtimes on the optimized model."""
    optimized, inputs = scratch / "optimized.onnx", scratch / "inputs.npz"
    run(optimize(regraft, model, optimized))
    np.savez(inputs, image=np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))
    commands: dict[str, Command] = {
        "regraft": [regraft, "bench", optimized, "--inputs", inputs, "--threads", str(THREADS), "--json"],
        "onnxruntime": peer("infer", optimized, inputs),
    }
    ours, theirs = (
        median(each.figure("median_ms") for each in runs) for runs in interleaved(commands, rounds).values()
    )
    return [model.stem, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]


def main() -> None:
    """Print the table."""
    args = parser(__doc__).parse_args()
    regraft, models = args.bin.resolve(), [args.zoo / f"{name}.onnx" for name in MODELS]
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"One run at batch 1, on {THREADS} threads",
            ["Model", "regraft, ms", "onnxruntime, ms", "regraft / onnxruntime"],
            (inference(regraft, model, Path(folder), args.rounds) for model in models),
        )


if __name__ == "__main__":
    main()

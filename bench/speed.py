"""Time regraft beside its peers, at running a model and at optimizing one."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from harness import MODELS, THREADS, Command, interleaved, parser, peer, print_table, run
from peers import OPTIMIZERS


def optimize(regraft: Path, model: Path, out: Path) -> Command:
    """Return the command that optimizes a model with regraft."""
    return [regraft, "optimize", model, "-o", out, "--no-verify", "--json", "--quiet"]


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


def optimization(regraft: Path, model: Path, scratch: Path, rounds: int) -> Iterator[list[str]]:
    """Yield a row for each optimizer."""
    out = scratch / "out.onnx"
    commands = {"regraft": optimize(regraft, model, out)}
    commands |= {name: peer(name, model, out) for name in OPTIMIZERS}
    medians = {
        name: (median(each.seconds for each in runs), median(each.peak_mib for each in runs))
        for name, runs in interleaved(commands, rounds).items()
    }
    our_seconds, our_peak = medians["regraft"]
    for name, (seconds, peak) in medians.items():
        time = [f"{seconds:.2f}", f"{our_seconds / seconds:.2f}"]
        yield [model.stem, name, *time, f"{peak:.0f}", f"{our_peak / peak:.2f}"]


def main() -> None:
    """Print both tables."""
    args = parser(__doc__).parse_args()
    regraft, models = args.bin.resolve(), [args.zoo / f"{name}.onnx" for name in MODELS]
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"One run at batch 1, on {THREADS} threads",
            ["Model", "regraft, ms", "onnxruntime, ms", "regraft / onnxruntime"],
            (inference(regraft, model, Path(folder), args.rounds) for model in models),
        )
        print_table(
            "Optimizing, whole process",
            ["Model", "Tool", "Seconds", "regraft / tool", "Peak MiB", "regraft / tool"],
            (row for model in models for row in optimization(regraft, model, Path(folder), args.rounds)),
        )


if __name__ == "__main__":
    main()

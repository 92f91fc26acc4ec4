"""Time a training step beside PyTorch's, and hold the gradient of a real model's input to PyTorch's."""

import tempfile
from pathlib import Path

import numpy as np
from harness import THREADS, bench, interleaved, median_ms, parser, print_table, pytorch, run
from workloads import FASHION, Workload

WORKLOADS = [*(Workload(name, 128) for name in FASHION), Workload("resnet18", 16)]
JOBS = {"train": "float", "qat": "quantization-aware"}


def step(regraft: Path, zoo: Path, workload: Workload, job: str, scratch: Path, rounds: int) -> list[str]:
    """Return the row for one kind of step."""
    inputs = workload.inputs(scratch)
    commands = {
        "regraft": bench(regraft, workload.model(zoo), inputs, f"--{job}"),
        "PyTorch": pytorch(job, workload.name, inputs),
        "alone": bench(regraft, workload.model(zoo), inputs, f"--{job}", threads=1),
    }
    runs = interleaved(commands, rounds)
    ours, theirs, alone = map(median_ms, runs.values())
    peaks = (f"{max(each.peak_mib for each in runs[name]):.0f}" for name in ("regraft", "PyTorch"))
    return [str(workload), JOBS[job], f"{ours:.0f}", f"{ours / theirs:.2f}", *peaks, f"{alone / ours:.2f}"]


def gradient(regraft: Path, model: Path, scratch: Path) -> list[str]:
    """Return the row that compares both gradients, for random images and a random upstream gradient."""
    inputs, ours, theirs = (scratch / f"{name}.npz" for name in ("inputs", "ours", "theirs"))
    random = np.random.default_rng(0)
    shapes = {"image": (2, 3, 224, 224), "logits.grad": (2, 1000)}
    arrays = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    np.savez(inputs, allow_pickle=False, **arrays)
    run([regraft, "run", model, "--inputs", inputs, "--grad", "image", "-o", ours, "--quiet"])
    run(pytorch("gradient", model.stem, inputs, theirs))
    got, want = (np.load(path)["image.grad"].astype(np.float64) for path in (ours, theirs))
    return [model.stem, f"{10 * np.log10(np.sum(want**2) / np.sum((got - want) ** 2)):.1f}"]


def main() -> None:
    """Print both tables."""
    args = parser(__doc__).parse_args()
    regraft = args.bin.resolve()
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"One AdamW step on {THREADS} threads",
            ["Workload", "Step", "regraft, ms", "/ PyTorch", "MiB", "PyTorch's MiB", "1 thread / 2"],
            (
                step(regraft, args.zoo, each, job, Path(folder), args.rounds)
                for job in JOBS
                for each in WORKLOADS
            ),
        )
        print_table(
            "The gradient of the input, against PyTorch's",
            ["Model", "SQNR, dB"],
            [gradient(regraft, args.zoo / "resnet18.onnx", Path(folder))],
        )


if __name__ == "__main__":
    main()

"""Time a training step beside PyTorch's, and hold the gradient of a real model's input to PyTorch's."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from harness import BATCH, THREADS, Command, interleaved, parser, print_table, run

FASHION = Path(__file__).resolve().parents[1] / "examples/fashion/model.onnx"
MEMORY_FORMATS = ("contiguous_format", "channels_last")

# Otherwise glibc hands each large tensor's pages back, and PyTorch spends much of a step on page faults.
KEEP_PAGES = ["env", f"MALLOC_MMAP_THRESHOLD_={2**25}", f"MALLOC_TRIM_THRESHOLD_={2**31}"]


def pytorch(*arguments: str | Path) -> Command:
    """Return the command for one of the jobs in pytorch.py."""
    return [*KEEP_PAGES, sys.executable, Path(__file__).with_name("pytorch.py"), *arguments]


def steps(regraft: Path, rounds: int) -> Iterator[list[str]]:
    """Yield a row for regraft, and one for PyTorch in each memory format."""
    options = ["--train", "--batch-size", str(BATCH), "--threads", str(THREADS), "--json"]
    commands: dict[str, Command] = {"regraft": [regraft, "bench", FASHION, *options]}
    commands |= {f"PyTorch, {layout}": pytorch("step", layout) for layout in MEMORY_FORMATS}
    medians = {
        name: median(each.figure("median_ms") for each in runs)
        for name, runs in interleaved(commands, rounds).items()
    }
    best = min(time for name, time in medians.items() if name != "regraft")
    for name, time in medians.items():
        yield [name, f"{time:.1f}", f"{time / best:.2f}"]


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
    print_table(
        f"One AdamW step of the Fashion-MNIST example at batch {BATCH}, on {THREADS} threads",
        ["Tool", "ms", "Tool / faster PyTorch"],
        steps(regraft, args.rounds),
    )
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "The gradient of the input, against PyTorch's",
            ["Model", "SQNR, dB"],
            [gradient(regraft, args.zoo / "resnet18.onnx", Path(folder))],
        )


if __name__ == "__main__":
    main()

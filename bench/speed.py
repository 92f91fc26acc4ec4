"""Time inference in regraft beside onnxruntime, rten and PyTorch, all on the optimized model."""

import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from harness import (
    THREADS,
    Command,
    Finished,
    bench,
    interleaved,
    median_ms,
    optimize,
    parser,
    peer,
    print_table,
    pytorch,
    run,
)
from safetensors.numpy import save_file
from workloads import Workload

WORKLOADS = [
    Workload("resnet18", 1),
    Workload("resnet18", 16),
    Workload("resnet50", 1),
    Workload("minilm", 8),
    Workload("ocr-det", 1),
    Workload("ocr-rec", 2),
    Workload("fashion-resnet", 128),
    Workload("fashion-mobilenet", 128),
]
COLUMNS = ["Workload", "regraft, ms", "/ onnxruntime", "/ rten", "/ PyTorch", "Share of peak"]
COLUMNS += ["MiB", "onnxruntime's MiB", "1 thread / 2"]


def peak_gflops(scratch: Path) -> float:
    """Build and run peak.rs for this CPU."""
    native = ["-C", "target-cpu=native", "-C", "target-feature=-prefer-256-bit", "-A", "warnings"]
    run(
        [
            "rustc",
            "--edition=2024",
            "-O",
            *native,
            Path(__file__).with_name("peak.rs"),
            "-o",
            scratch / "peak",
        ]
    )
    return max(float(run([scratch / "peak", str(THREADS)]).stdout) for _ in range(3))


def in_rten(rten: Path, model: Path, workload: Workload, scratch: Path) -> Command:
    """Return the command for rten, whose integers have 32 bits."""
    arrays = {name: x.astype(np.int32) if x.dtype == np.int64 else x for name, x in workload.arrays().items()}
    save_file(arrays, inputs := scratch / "inputs.safetensors")
    return [rten, model, "--inputs", inputs, "--prepack", "--n-iters", "10", "--num-threads", str(THREADS)]


def rten_ms(finished: Finished) -> float:
    """Return the median of its runs after the first two."""
    return median(map(float, re.findall(r"outputs in ([\d.]+)ms", finished.stdout)[2:]))


def macs(regraft: Path, model: Path, workload: Workload) -> int:
    """Count the multiply-adds of the direct computation."""
    shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in workload.arrays().items()]
    return int(json.loads(run([regraft, "inspect", model, *shapes, "--json"]).stdout)["macs"])


def rows(regraft: Path, rten: Path, zoo: Path, scratch: Path, rounds: int) -> Iterator[list[str]]:
    """Yield a row for each workload, and one for the mean."""
    peak, model, ratios = peak_gflops(scratch), scratch / "optimized.onnx", []
    for workload in WORKLOADS:
        run(optimize(regraft, workload.model(zoo), model))
        inputs = workload.inputs(scratch)
        commands = {
            "regraft": bench(regraft, model, inputs),
            "onnxruntime": peer("infer", model, inputs),
            "alone": bench(regraft, model, inputs, threads=1),
            "rten": in_rten(rten, model, workload, scratch),
        }
        if "image" in workload.arrays():
            commands["PyTorch"] = pytorch("infer", workload.name, inputs)
        runs = interleaved(commands, rounds)
        ours = median_ms(runs["regraft"])
        ratios.append(ours / median_ms(runs["onnxruntime"]))
        yield [
            str(workload),
            f"{ours:.1f}",
            f"{ratios[-1]:.2f}",
            f"{ours / median(map(rten_ms, runs['rten'])):.2f}",
            f"{ours / median_ms(runs['PyTorch']):.2f}" if "PyTorch" in runs else "",
            f"{2e-6 * macs(regraft, model, workload) / ours / peak:.0%}",
            *(f"{max(each.peak_mib for each in runs[name]):.0f}" for name in ("regraft", "onnxruntime")),
            f"{median_ms(runs['alone']) / ours:.2f}",
        ]
    yield [
        "Geometric mean",
        "",
        f"{geometric_mean(ratios):.2f}",
        "",
        "",
        f"of {peak:.0f} GFLOP/s",
        "",
        "",
        "",
    ]


def main() -> None:
    """Print the table."""
    arguments = parser(__doc__)
    arguments.add_argument("--rten", type=Path, default="rten", help="the program of the crate rten-cli")
    args = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        table = rows(args.bin.resolve(), args.rten, args.zoo, Path(folder), args.rounds)
        print_table(f"One run on {THREADS} threads", COLUMNS, table)


if __name__ == "__main__":
    main()

"""How regraft's time grows with the batch, and how near whole commands come to what `bench` predicts."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import THREADS, Command, bench, interleaved, median_ms, optimize, parser, print_table, run
from workloads import FASHION, Workload

BATCH = 128
GROWING = [
    (Workload("resnet18", 2), ""),
    (Workload("minilm", 2), ""),
    (Workload("ocr-rec", 2), ""),
    *((Workload(name, BATCH), flag) for flag in ("", "--train") for name in FASHION),
]


def growth(regraft: Path, zoo: Path, scratch: Path, rounds: int) -> Iterator[list[str]]:
    """Yield for each workload the time of ten times its batch over its own."""
    for workload, flag in GROWING:
        model = workload.model(zoo)
        if not flag:
            run(optimize(regraft, model, model := scratch / "optimized.onnx"))
        sizes = (workload, Workload(workload.name, 10 * workload.batch))
        commands = {str(size): bench(regraft, model, size.inputs(scratch), *flag.split()) for size in sizes}
        small, large = map(median_ms, interleaved(commands, rounds).values())
        yield [str(workload), "training" if flag else "inference", f"{large / small:.1f}"]


def whole_commands(regraft: Path, data: Path, scratch: Path) -> Iterator[list[str]]:
    """Yield the time of `eval` and of an epoch on the 60,000 training images, start to end."""
    images: list[str | Path] = [
        "--data",
        data / "train-images-idx3-ubyte.gz",
        "--threads",
        str(THREADS),
        "--quiet",
    ]
    epoch: list[str | Path] = ["--epochs", "1", "--validate", data / "t10k-images-idx3-ubyte.gz"]
    for name, model in FASHION.items():
        jobs: dict[str, tuple[Command, list[str]]] = {
            "`eval`": ([regraft, "eval", model, *images], []),
            "an epoch of `quantize`": (
                [regraft, "quantize", model, "-o", scratch / "out.onnx", *images, *epoch],
                ["--qat"],
            ),
        }
        for job, (command, flags) in jobs.items():
            step = run(bench(regraft, model, Workload(name, BATCH).inputs(scratch), *flags)).figure(
                "median_ms"
            )
            seconds = run(command).seconds
            yield [name, job, f"{seconds:.1f}", f"{seconds / (60 * step / BATCH):.2f}"]


def main() -> None:
    """Print both tables."""
    arguments = parser(__doc__)
    arguments.add_argument("data", type=Path, help="the folder of Fashion-MNIST's gzipped IDX files")
    args = arguments.parse_args()
    regraft = args.bin.resolve()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print_table(
            "Ten times the batch",
            ["Workload", "Job", "Time"],
            growth(regraft, args.zoo, scratch, args.rounds),
        )
        print_table(
            "Whole commands",
            ["Model", "Job", "Seconds", "Against `bench`"],
            whole_commands(regraft, args.data, scratch),
        )


if __name__ == "__main__":
    main()

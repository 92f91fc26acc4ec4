"""Time `regraft optimize` beside the ONNX optimizers, on real models and on long chains."""

import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median

from harness import Command, interleaved, optimize, parser, peer, print_table, run
from peers import OPTIMIZERS

MODELS = ("resnet50", "minilm")


def medians(commands: Mapping[str, Command], out: Path, rounds: int) -> dict[str, tuple[float, float]]:
    """Return each command's seconds and peak MiB. None pays for freeing the last one's file."""
    results = interleaved(commands, rounds, lambda: out.unlink(missing_ok=True))
    return {
        name: (median(each.seconds for each in runs), median(each.peak_mib for each in runs))
        for name, runs in results.items()
    }


def real_model(regraft: Path, model: Path, out: Path, rounds: int) -> Iterator[list[str]]:
    """Yield a row for each tool."""
    commands: dict[str, Command] = {
        "regraft --no-verify": optimize(regraft, model, out),
        "regraft": [regraft, "optimize", model, "-o", out, "--quiet"],
        **{name: peer(name, model, out) for name in OPTIMIZERS},
        "copying the file": ["cp", model, out],
    }
    figures = medians(commands, out, rounds)
    ours, _ = figures["regraft --no-verify"]
    for name, (seconds, peak) in figures.items():
        yield [model.stem, name, f"{seconds:.2f}", f"{seconds / ours:.1f}", f"{peak:.0f}"]


def chains(regraft: Path, kind: str, scratch: Path, rounds: int) -> list[str]:
    """Return the row for chains of 10,000 and 100,000 blocks."""
    short, long, out = (scratch / f"{name}.onnx" for name in ("short", "long", "out"))
    for path, blocks in ((short, 10_000), (long, 100_000)):
        run([sys.executable, Path(__file__).with_name("chain.py"), str(blocks), kind, path])
    commands = {path.stem: optimize(regraft, path, out) for path in (short, long)}
    commands["summed up"] = [regraft, "optimize", short, "-o", out, "--no-verify"]
    commands["theirs"] = peer("onnxruntime", short, out)
    first, second, summed_up, theirs = (seconds for seconds, _ in medians(commands, out, rounds).values())
    return [
        kind,
        f"{first:.2f}",
        f"{summed_up:.2f}",
        f"{theirs:.1f}",
        f"{theirs / first:.0f}",
        f"{second:.2f}",
        f"{second / first:.1f}",
    ]


def main() -> None:
    """Print both tables."""
    args = parser(__doc__).parse_args()
    regraft = args.bin.resolve()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        models = [args.zoo / f"{name}.onnx" for name in MODELS]
        print_table(
            "Optimizing, whole process",
            ["Model", "Tool", "Seconds", "Against `--no-verify`", "Peak MiB"],
            (
                row
                for model in models
                for row in real_model(regraft, model, scratch / "out.onnx", args.rounds)
            ),
        )
        print_table(
            "Chains of Conv, batch norm and Relu, in seconds",
            [
                "Constants",
                "10,000 blocks",
                "With a summary",
                "onnxruntime",
                "Ratio",
                "100,000 blocks",
                "Against 10,000",
            ],
            (chains(regraft, kind, scratch, args.rounds) for kind in ("own", "shared")),
        )


if __name__ == "__main__":
    main()

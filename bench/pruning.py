"""Prune a model in each way without data, and measure what that buys in bytes and in onnxruntime's time."""

import json
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from harness import interleaved, optimize, parser, peer, print_table, run

KINDS = ("--sparsity 0", "--sparsity 0.9", "--m-by-n 2:4", "--channels 0.25", "--channels 0.5")


def rows(regraft: Path, model: Path, scratch: Path, rounds: int) -> Iterator[list[str]]:
    """Yield each kind's figures as shares of those of the first, which prunes nothing."""
    inputs, files = scratch / "inputs.npz", {kind: scratch / f"{i}.onnx" for i, kind in enumerate(KINDS)}
    np.savez(inputs, image=np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))
    for kind, file in files.items():
        run([regraft, "prune", model, *kind.split(), "-o", file, "--quiet"])
        run(optimize(regraft, file, file))
    times = interleaved({kind: peer("infer", file, inputs) for kind, file in files.items()}, rounds)

    def figures(kind: str) -> list[float]:
        data = files[kind].read_bytes()
        macs = json.loads(run([regraft, "inspect", files[kind], "--json"]).stdout)["macs"]
        return [
            len(data),
            len(zlib.compress(data, 1)),
            macs,
            median(x.figure("median_ms") for x in times[kind]),
        ]

    whole = figures(KINDS[0])
    for kind in KINDS[1:]:
        yield [f"`{kind}`", *(f"{own / first:.2f}" for own, first in zip(figures(kind), whole, strict=True))]


def main() -> None:
    """Print the table."""
    args = parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "ResNet-18, as shares of the unpruned model",
            ["Flags", "File", "Zipped", "MACs", "Time in onnxruntime"],
            rows(args.bin.resolve(), args.zoo / "resnet18.onnx", Path(folder), args.rounds),
        )


if __name__ == "__main__":
    main()

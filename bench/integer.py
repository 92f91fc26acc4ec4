"""Time quantized models in regraft beside onnxruntime, and the job that makes them beside a float pass."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from harness import THREADS, bench, interleaved, median_ms, parser, peer, print_table, run
from language import PAST, feeds  # which turns the telemetry off
from numpy.typing import NDArray
from workloads import Workload

WORKLOADS = [Workload("resnet18", 1), Workload("resnet50", 1), Workload("minilm", 8)]
SAMPLES = 256
PASS_BATCH = 16


def row(regraft: Path, name: str, model: Path, inputs: Path, rounds: int) -> list[str]:
    """Return the times of one run."""
    runs = interleaved(
        {"ours": bench(regraft, model, inputs), "theirs": peer("infer", model, inputs)}, rounds
    )
    ours, theirs = median_ms(runs["ours"]), median_ms(runs["theirs"])
    return [name, f"{ours:.1f}", f"{ours / theirs:.2f}"]


def cost(regraft: Path, model: Path, arrays: Mapping[str, NDArray[np.generic]], small: Path) -> list[str]:
    """Quantize `model` into `small`, and return the time of that in seconds and in float passes."""
    data, batch = small.with_name("data.npz"), small.with_name("batch.npz")
    for path, size in ((data, SAMPLES), (batch, PASS_BATCH)):
        np.savez(path, allow_pickle=False, **{name: x[:size] for name, x in arrays.items()})
    before = run(peer("infer", model, batch))
    job = run([regraft, "quantize", model, "--data", data, "-o", small, "--threads", str(THREADS), "-q"])
    float_pass = median_ms([before, run(peer("infer", model, batch))]) / 1000 * SAMPLES / PASS_BATCH
    return [f"{job.seconds:.1f}", f"{job.seconds / float_pass:.1f}"]


def rows(regraft: Path, zoo: Path, scratch: Path, rounds: int) -> Iterator[list[str]]:
    small = scratch / "small.onnx"
    for workload in WORKLOADS:
        spent = cost(regraft, workload.model(zoo), Workload(workload.name, SAMPLES).arrays(), small)
        yield row(regraft, str(workload), small, workload.inputs(scratch), rounds) + spent


def own(regraft: Path, model: Path, samples: Path, scratch: Path, rounds: int) -> list[str]:
    """Return the row for a model with samples of its own."""
    arrays = {name: x for name, x in np.load(samples).items() if name != "labels"}
    spent = cost(regraft, model, arrays, small := scratch / "small.onnx")
    return row(regraft, f"{model.stem}, batch {PASS_BATCH}", small, scratch / "batch.npz", rounds) + spent


def token(regraft: Path, decoder: Path, scratch: Path, rounds: int) -> list[str]:
    """Return the row for one token after 64 others."""
    import onnxruntime

    small, inputs = scratch / "small.onnx", scratch / "token.npz"
    run([regraft, "quantize", decoder, "--weight-only", "--weight-bits=4", "--group-size=32", "-qo", small])
    np.savez(inputs, **feeds(onnxruntime.InferenceSession(small), np.array([5]), PAST))
    return [*row(regraft, f"{decoder.stem} at 4 bits, one token", small, inputs, rounds), "", ""]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--decoder", type=Path, help="a language model with a cache")
    arguments.add_argument("--also", type=Path, nargs=2, metavar=("MODEL", "NPZ"), help="one more model")
    args = arguments.parse_args()
    header = ["Workload", "regraft, ms", "/ onnxruntime", "Seconds to quantize", "In float passes"]
    with tempfile.TemporaryDirectory() as folder:
        table = list(rows(args.bin.resolve(), args.zoo, Path(folder), args.rounds))
        if args.also:
            model, samples = args.also
            table.append(own(args.bin.resolve(), model, samples, Path(folder), args.rounds))
        if args.decoder:
            table.append(token(args.bin.resolve(), args.decoder, Path(folder), args.rounds))
        print_table(f"Quantized models on {THREADS} threads", header, table)


if __name__ == "__main__":
    main()

"""Run regraft on seeded corruptions of files, and list each that panics, hangs or runs out of memory."""

import argparse
import random
import re
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/fashion/model.onnx"
MOST_BYTES, MOST_SECONDS = 4 << 30, 20
MODEL_COMMANDS = ["inspect {0}", "optimize {0} -o {1}", "compare {0} {0}", "prune {0} --sparsity 0.5 -o {1}"]
DATA_COMMANDS = ["eval {2} --data {0}", "quantize {2} --data {0} --fast -o {1}"]


def place(data: bytearray, rng: random.Random) -> int:
    """Pick a byte, mostly at an end or near a name, since a damaged weight or pixel is still a valid file."""
    at = rng.choice([rng.randrange(len(data)), rng.randrange(200), len(data) - 1 - rng.randrange(200)]) % len(
        data
    )
    name = re.compile(rb"[\w/.]{8}").search(data, at) if rng.random() < 0.6 else None
    return (name.start() + rng.randrange(-12, 60)) % len(data) if name else at


def corrupted(data: bytearray, rng: random.Random) -> bytearray:
    """Cut the file, flip some bytes, or inflate a size."""
    match rng.choice(["cut", "flip", "flip", "varint", "word", "digits"]):
        case "cut":
            del data[place(data, rng) :]
        case "flip":
            for _ in range(rng.choice([1, 1, 2, 8])):
                data[place(data, rng)] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
        case "varint":
            at, size = place(data, rng), rng.randrange(1, 10)
            data[at : at + size] = b"\xff" * (size - 1) + b"\x7f"
        case "word":
            at = place(data, rng)
            data[at : at + 4] = rng.choice(
                [b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"\0\0\0\x40", b"\0\x10\0\0"]
            )
        case _ if number := re.compile(rb"\d+").search(data, place(data, rng)):
            data[number.start() : number.end() + rng.choice([0, 6])] = number[0] + b"000000"
    return data


def cap_memory() -> None:
    """Make allocations beyond the cap fail."""
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))


def attempt(regraft: Path, files: list[Path], seed: int) -> str:
    """Return the exit status, or what went wrong."""
    rng = random.Random(seed)
    file = rng.choice(files)
    command = rng.choice(MODEL_COMMANDS if file.suffix in (".onnx", ".ron") else DATA_COMMANDS)
    with tempfile.TemporaryDirectory() as folder:
        (damaged := Path(folder, file.name)).write_bytes(corrupted(bytearray(file.read_bytes()), rng))
        for companion in file.parent.glob(f"{file.name}.*"):
            Path(folder, companion.name).write_bytes(companion.read_bytes())
        words = [word.format(damaged, Path(folder, "out.onnx"), EXAMPLE) for word in command.split()]
        try:
            done = subprocess.run(
                [regraft, *words, "--threads", "1"],
                capture_output=True,
                timeout=MOST_SECONDS,
                preexec_fn=cap_memory,
            )
        except subprocess.TimeoutExpired:
            return f"seed {seed}: {words[0]} hangs on {file.name}"
    if done.returncode in (0, 1, 2):
        return f"exit {done.returncode}"
    return f"seed {seed}: {words[0]} dies on {file.name}: {done.stderr[:300]!r}"


def main() -> None:
    """Count the outcomes, and fail unless each is an exit status that regraft documents."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="a release build of regraft")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 2000), metavar=("FIRST", "END"))
    parser.add_argument("files", type=Path, nargs="+", help="models, and data for the Fashion-MNIST example")
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        outcomes = Counter(pool.map(partial(attempt, args.bin.resolve(), args.files), range(*args.seeds)))
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:5} {outcome}")
    sys.exit(not all(outcome.startswith("exit") for outcome in outcomes))


if __name__ == "__main__":
    main()

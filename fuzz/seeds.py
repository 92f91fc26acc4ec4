"""Fill `corpus/` with a start for each target: the project's fixtures, and ONNX's own cases for each op."""

import argparse
import gzip
import json
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from onnx.backend.test.case.node import collect_testcases

from onnx import ModelProto, numpy_helper

HERE = Path(__file__).resolve().parent
MOST_BYTES = 4096


def fixtures(*patterns: str) -> Iterator[bytes]:
    """Yield the project's files that match."""
    return (path.read_bytes() for pattern in patterns for path in sorted(HERE.parent.glob(pattern)))


def op_cases() -> Iterator[bytes]:
    """Yield each case with all its inputs but the first as constants, so that shapes are known."""
    for case in collect_testcases():
        model: ModelProto = case.model
        for value, array in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
            if isinstance(array, np.ndarray | np.generic):
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
                model.graph.input.remove(value)
        yield model.SerializeToString()


def write(target: str, seeds: list[bytes]) -> list[Path]:
    """Save the seeds that are short enough."""
    (folder := HERE / "corpus" / target).mkdir(parents=True, exist_ok=True)
    paths = {folder / f"seed{index}": seed for index, seed in enumerate(seeds) if len(seed) <= MOST_BYTES}
    for path, seed in paths.items():
        path.write_bytes(seed)
    return list(paths)


def main() -> None:
    """Write the seeds of all targets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=shutil.which("regraft"), help="converts models to RON")
    regraft = parser.parse_args().bin
    warnings.simplefilter("ignore")
    models = [*fixtures("onnx/tests/fixtures/*.onnx", "tests/fixtures/*/*.onnx"), *op_cases()]
    write("onnx", models)
    write("ron", list(fixtures("*/tests/fixtures/*.ron", "tests/fixtures/*.ron", "examples/recipes/*.ron")))
    for path in write("pipeline", models)[::5]:
        subprocess.run(
            [regraft, "convert", path, "-o", HERE / f"corpus/ron/{path.name}.ron", "--quiet"], check=False
        )
    cases = json.loads((HERE.parent / "tests/fixtures/hparams.json").read_text())["cases"]
    write("hparams", [case["text"].encode() for case in cases])
    idx = bytes([0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2, 0, 0, 0, 3, *range(12)])
    write(
        "data",
        [
            idx,
            gzip.compress(idx),
            *fixtures("train/tests/fixtures/*.np?", "train/tests/fixtures/*.safetensors"),
        ],
    )


if __name__ == "__main__":
    main()

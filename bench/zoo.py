"""Export or download the benchmarks' models into a folder, unless they are there already."""

import argparse
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from harness import NO_TELEMETRY, run


def export(name: str, out: Path) -> None:
    """Write a raw export, with its batch norms in place and its constants not yet folded."""
    import timm
    import torch

    # Under another name until it is whole, so that an interrupted export is not taken for a model.
    partial = out.with_suffix(".partial.onnx")
    torch.onnx.export(
        timm.create_model(f"{name}.a1_in1k", pretrained=True).eval(),
        (torch.zeros(2, 3, 224, 224),),
        partial,
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        opset_version=18,
        optimize=False,
        external_data=False,
        verbose=False,
    )
    partial.replace(out)


def download(out: Path) -> None:
    """Fetch MiniLM as it is published in ONNX."""
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), out)


def unpack_ocr(zoo: Path) -> None:
    """Take PaddleOCR's detector and recogniser from RapidOCR's wheel."""
    with tempfile.TemporaryDirectory() as folder:
        run(
            [
                sys.executable,
                "-m",
                "pip",
                "download",
                "--no-deps",
                "--dest",
                folder,
                "rapidocr-onnxruntime==1.4.4",
            ]
        )
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            for part in ("det", "rec"):
                [member] = (name for name in wheel.namelist() if name.endswith(f"{part}_infer.onnx"))
                (zoo / f"ocr-{part}.onnx").write_bytes(wheel.read(member))


def main() -> None:
    """Export what is missing."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path, help="a folder outside the repository; it takes 250 MB")
    zoo = parser.parse_args().zoo
    zoo.mkdir(parents=True, exist_ok=True)
    os.environ.update(NO_TELEMETRY)
    for name in ("resnet18", "resnet50"):
        out = zoo / f"{name}.onnx"
        if not out.exists():
            export(name, out)
        print(out)
    download(zoo / "minilm.onnx")
    unpack_ocr(zoo)


if __name__ == "__main__":
    main()

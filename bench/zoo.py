"""Export the benchmarks' models from timm into a folder, unless they are there already."""

import argparse
import os
import shutil
from pathlib import Path

from harness import MODELS, NO_TELEMETRY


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


def main() -> None:
    """Export what is missing."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path, help="a folder outside the repository; it takes 250 MB")
    zoo = parser.parse_args().zoo
    zoo.mkdir(parents=True, exist_ok=True)
    os.environ.update(NO_TELEMETRY)
    for name in MODELS:
        out = zoo / f"{name}.onnx"
        if not out.exists():
            export(name, out)
        print(out)
    download(zoo / "minilm.onnx")


if __name__ == "__main__":
    main()

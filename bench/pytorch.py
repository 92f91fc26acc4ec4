"""One job of PyTorch: `pytorch.py infer|train|qat MODEL INPUTS` or `pytorch.py gradient MODEL INPUTS OUT`.

A time is that of the better memory format. Start it through `harness.pytorch`, which sets the
environment before anything is imported.
"""

import json
import sys
import warnings

import numpy as np
import torch
from harness import THREADS, timed
from networks import network
from torch import nn


def loaded(name: str, inputs: str, layout: torch.memory_format) -> tuple[nn.Module, torch.Tensor]:
    """Return a network and its batch, both in a memory format."""
    images = torch.from_numpy(np.load(inputs)["image"])
    return network(name).to(memory_format=layout), images.to(memory_format=layout)


def infer(model: nn.Module, images: torch.Tensor) -> float:
    """Time the network with its batch norms folded, as the other tools get it."""
    from torch.fx.experimental.optimization import fuse

    folded = fuse(model.eval())
    with torch.inference_mode():
        return timed(lambda: folded(images))


def train(model: nn.Module, images: torch.Tensor) -> float:
    """Time an AdamW step."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)
    labels = torch.arange(len(images)) % 10

    def step() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(model(images), labels))
        optimizer.step()

    return timed(step)


def qat(model: nn.Module, images: torch.Tensor) -> float:
    """Time a step of FX quantization-aware training, with its fused observers."""
    from torch.ao.quantization import get_default_qat_qconfig_mapping, quantize_fx

    warnings.simplefilter("ignore")
    return train(quantize_fx.prepare_qat_fx(model, get_default_qat_qconfig_mapping("x86"), (images,)), images)


def gradient(model: str, inputs: str, out: str) -> None:
    """Save the gradient of a pretrained model's input, as `regraft run --grad image` does."""
    import timm

    arrays = np.load(inputs)
    image = torch.from_numpy(arrays["image"]).requires_grad_()
    frozen = timm.create_model(f"{model}.a1_in1k", pretrained=True).eval().requires_grad_(requires_grad=False)
    frozen(image).backward(torch.from_numpy(arrays["logits.grad"]))
    np.savez(out, allow_pickle=False, **{"image.grad": np.asarray(image.grad)})


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    job, *arguments = sys.argv[1:]
    if job == "gradient":
        gradient(*arguments)
    else:
        measure = {"infer": infer, "train": train, "qat": qat}[job]
        layouts = (torch.channels_last, torch.contiguous_format)
        print(
            json.dumps(
                {"median_ms": min(measure(*loaded(arguments[0], arguments[1], layout)) for layout in layouts)}
            )
        )

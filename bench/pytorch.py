"""One job of PyTorch: `pytorch.py step FORMAT` or `pytorch.py gradient MODEL INPUTS OUT`.

Start it through `harness.run`, which turns telemetry off before anything is imported.
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
from harness import BATCH, THREADS
from torch import nn


def normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    """Return a convolution with its batch norm."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class Block(nn.Module):
    """A residual block."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            normalised(inputs, outputs, 3, stride), nn.ReLU(inplace=True), normalised(outputs, outputs, 3)
        )
        self.skip = nn.Identity() if stride == 1 else normalised(inputs, outputs, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.body(x) + self.skip(x))


def fashion_resnet() -> nn.Module:
    """Return the network of examples/fashion/model.onnx, with random weights."""
    stem = [normalised(1, 16, 3), nn.ReLU(inplace=True)]
    blocks = [Block(16, 16, 1), Block(16, 32, 2), Block(32, 64, 2)]
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def step(memory_format: str) -> None:
    """Print the time of one AdamW step after warm-up, as `regraft bench --train --json` does."""
    layout = getattr(torch, memory_format)
    network = fashion_resnet().to(memory_format=layout)
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-6, fused=True)
    images = (255 * torch.rand(BATCH, 1, 28, 28)).to(memory_format=layout)
    labels = torch.arange(BATCH) % 10

    def milliseconds() -> float:
        started = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(network(images / 255), labels))
        optimizer.step()
        return 1000 * (time.perf_counter() - started)

    warm_up, runs = 4, 12
    times = [milliseconds() for _ in range(warm_up + runs)]
    print(json.dumps({"median_ms": statistics.median(times[warm_up:])}))


def gradient(model: str, inputs: str, out: str) -> None:
    """Save the gradient of a pretrained model's input, as `regraft run --grad image` does."""
    import timm

    arrays = np.load(inputs)
    image = torch.from_numpy(arrays["image"]).requires_grad_()
    network = (
        timm.create_model(f"{model}.a1_in1k", pretrained=True).eval().requires_grad_(requires_grad=False)
    )
    network(image).backward(torch.from_numpy(arrays["logits.grad"]))
    np.savez(out, allow_pickle=False, **{"image.grad": np.asarray(image.grad)})


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    match sys.argv[1:]:
        case ["step", memory_format]:
            step(memory_format)
        case ["gradient", model, inputs, out]:
            gradient(model, inputs, out)
        case _:
            sys.exit(__doc__)

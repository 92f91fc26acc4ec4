"""The benchmarks' networks in PyTorch, with random weights, which time as trained ones do."""

import torch
from torch import nn


def normalised(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    """Return a convolution and its batch norm."""
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    """The sum of two paths."""

    def __init__(self, body: list[nn.Module], skip: list[nn.Module]) -> None:
        super().__init__()
        self.body, self.skip = nn.Sequential(*body), nn.Sequential(*skip)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.add(self.body(x), self.skip(x))


def classifier(body: list[nn.Module], width: int) -> nn.Module:
    """Return `body` with a head for ten classes."""
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


def fashion_resnet() -> nn.Module:
    """Return the network of examples/fashion/model.onnx."""
    layers = [*normalised(1, 16, 3), nn.ReLU(inplace=True)]
    for inputs, outputs, stride in ((16, 16, 1), (16, 32, 2), (32, 64, 2)):
        body = [
            *normalised(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            *normalised(outputs, outputs, 3),
        ]
        skip = [] if stride == 1 else normalised(inputs, outputs, 1, stride)
        layers += [Residual(body, skip), nn.ReLU(inplace=True)]
    return classifier(layers, 64)


def fashion_mobilenet() -> nn.Module:
    """Return the network of examples/fashion/mobilenet.onnx."""
    layers = [*normalised(1, 16, 3, 2), nn.ReLU6(inplace=True)]
    blocks = ((16, 16, 1), (16, 24, 1), (24, 24, 1), (24, 48, 2), (48, 48, 1), (48, 48, 1))
    for inputs, outputs, stride in blocks:
        wide = 4 * inputs
        body = [*normalised(inputs, wide, 1), nn.ReLU6(inplace=True)]
        body += [
            *normalised(wide, wide, 3, stride, wide),
            nn.ReLU6(inplace=True),
            *normalised(wide, outputs, 1),
        ]
        layers += [Residual(body, [])] if inputs == outputs else body
    return classifier([*layers, *normalised(48, 128, 1), nn.ReLU6(inplace=True)], 128)


def network(name: str) -> nn.Module:
    """Return a Fashion-MNIST network, or one of timm's."""
    if name.startswith("fashion"):
        return {"fashion-resnet": fashion_resnet, "fashion-mobilenet": fashion_mobilenet}[name]()
    import timm

    model: nn.Module = timm.create_model(name, zero_init_last=False)
    return model

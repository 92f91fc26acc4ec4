"""Convolution, pooling, products and normalisation."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import _native
from ._call import Call

_cached_window = functools.lru_cache(maxsize=1024)(_native.window)


def _window(call: Call) -> tuple[dict[str, list[int]], list[int]]:
    """Each setting of the window with an entry for every axis, and what an average divides by."""
    axes, divisors = _cached_window(call.node, tuple(tensor.shape for tensor in call.given()[:2]))
    return {setting: [axis[setting] for axis in axes] for setting in axes[0]}, divisors


def _spatial(name: str, x: Tensor) -> Any:
    if x.dim() > 5:
        raise ValueError("torch slides windows over at most three axes")
    return getattr(functional, f"{name}{x.dim() - 2}d")


def _pad(x: Tensor, before: list[int], after: list[int], value: float = 0) -> Tensor:
    amounts = [amount for pair in zip(before[::-1], after[::-1], strict=True) for amount in pair]
    return functional.pad(x, amounts, value=value) if any(amounts) else x


def _overhang(window: dict[str, list[int]]) -> list[int]:
    """How far the window's last place reaches beyond the input."""
    columns = (window[name] for name in ("input", "output", "kernel", "stride", "dilation", "before"))
    return [
        (places - 1) * stride + (kernel - 1) * dilation + 1 - before - size
        for size, places, kernel, stride, dilation, before in zip(*columns, strict=True)
    ]


def conv(call: Call) -> Any:
    window, _ = _window(call)
    x, padding = call.x, window["before"]
    if padding != window["after"]:
        x, padding = _pad(x, padding, window["after"]), [0] * len(padding)
    settings = window["stride"], padding, window["dilation"], call.attr("group", 1)
    return _spatial("conv", x)(x, call[1], call.optional(2), *settings)


def conv_transpose(call: Call) -> Tensor:
    window, _ = _window(call)
    settings = {"stride": window["stride"], "dilation": window["dilation"], "groups": call.attr("group", 1)}
    full = _spatial("conv_transpose", call.x)(call.x, call[1], **settings)
    y = _pad(full, [-amount for amount in window["before"]], [-amount for amount in _overhang(window)])
    return y if call.optional(2) is None else y + call.along(call[2])


def max_pool(call: Call) -> list[Tensor]:
    window, _ = _window(call)
    x = _pad(call.x, window["before"], _overhang(window), -math.inf)
    y = _spatial("max_pool", x)(x, window["kernel"], window["stride"], dilation=window["dilation"])
    return [y, call.by_regraft()[1]] if any(call.node.outputs[1:]) else [y]


def average_pool(call: Call) -> Tensor:
    window, divisors = _window(call)
    x, rank = _pad(call.x, window["before"], _overhang(window)), call.x.dim() - 2
    for axis, (kernel, stride, dilation) in enumerate(
        zip(window["kernel"], window["stride"], window["dilation"], strict=True)
    ):
        x = x.unfold(axis - rank, (kernel - 1) * dilation + 1, stride)[..., ::dilation].sum(-1)
    return x / x.new_tensor(divisors).reshape(x.shape[2:])


def gemm(call: Call) -> Tensor:
    a, b = (
        call[slot].mT if call.attr(name) else call[slot] for slot, name in enumerate(["transA", "transB"])
    )
    y: Tensor = a @ b * call.attr("alpha", 1)
    return y if call.optional(2) is None else y + call[2] * call.attr("beta", 1)


def moments(call: Call) -> Tensor:
    variance, mean = torch.var_mean(call.x, [0, *range(2, call.x.dim())], correction=0)
    return torch.stack([mean, variance])


def scale_shift(call: Call) -> Tensor:
    center, scale, shift = (call.along(vector) for vector in call.given()[1:])
    return (call.x - center) * scale + shift


def batch_norm(call: Call) -> list[Tensor]:
    x, gamma, beta, mean, variance = call.given()
    epsilon, rate = call.attr("epsilon", 1e-5), 1 - call.attr("momentum", 0.9)
    if not (call.attr("training_mode") if call.opset >= 14 else len(call.node.outputs) > 1):
        scale = gamma / (variance + epsilon).sqrt()
        return [((x - call.along(mean)) * call.along(scale) + call.along(beta)).to(x.dtype)]
    y, seen_mean, factor = torch.native_batch_norm(x, gamma, beta, None, None, True, 0.0, epsilon)
    count = x.numel() / x.shape[1]
    seen_variance = (factor**-2 - epsilon).clamp(min=0) * (
        count / max(count - 1, 1) if call.attr("bessel") else 1
    )
    return [y, mean - (mean - seen_mean) * rate, variance - (variance - seen_variance) * rate]


def _affine(y: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    return y * scale if bias is None else y * scale + bias


def layer_norm(call: Call) -> list[Tensor]:
    x, epsilon = call.x, call.attr("epsilon", 1e-5)
    y, mean, factor = torch.native_layer_norm(x, x.shape[call.axis(-1) :], None, None, epsilon)
    return [_affine(y, call[1], call.optional(2)), mean, factor]


def rms_norm(call: Call) -> Tensor:
    x = call.x
    return functional.rms_norm(x, list(x.shape[call.axis(-1) :]), eps=call.attr("epsilon", 1e-5)) * call[1]


def group_norm(call: Call) -> Tensor:
    x, epsilon = call.x, call.attr("epsilon", 1e-5)
    rows = x.reshape(len(x), call.attr("num_groups", x.shape[1]), -1)
    # The scale has an entry for each channel, or before opset 21 perhaps for each group.
    y = functional.layer_norm(rows, rows.shape[2:], eps=epsilon).reshape(len(x), len(call[1]), -1)
    bias = call.optional(2)
    return _affine(y, call[1][:, None], None if bias is None else bias[:, None]).reshape(x.shape)


def lrn(call: Call) -> Any:
    size = call.attr("size")
    squares = functional.pad(call.x.square().movedim(1, -1), [(size - 1) // 2, size // 2])
    energy = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
    return call.x / (call.attr("bias", 1) + call.attr("alpha", 1e-4) * energy) ** call.attr("beta", 0.75)

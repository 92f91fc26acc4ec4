"""Elementwise ops and reductions. At a tie or a bound, the gradient goes where regraft's does."""

import functools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ._call import Call


def maximum(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((b > a) | b.isnan(), b, a)


def minimum(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((b < a) | b.isnan(), b, a)


def clip(call: Call) -> Tensor:
    y = call.x
    for name, slot, choose in (("min", 1, maximum), ("max", 2, minimum)):
        if (bound := call.optional(slot)) is not None:
            y = choose(bound.reshape(()), y)
        elif name in call.attrs:
            y = choose(y.new_tensor(call.attr(name)), y)
    return y


def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc")


def dropout(call: Call) -> list[Tensor]:
    ratio, training = call.optional(1), call.optional(2)
    if training is not None and training and (ratio is None or ratio):
        raise ValueError("training mode is not supported")
    return [call.x, torch.ones_like(call.x, dtype=torch.bool)]


def dropout_mask(call: Call) -> Tensor:
    """Drawn by torch's generator, so that each rank has its own."""
    return torch.nn.functional.dropout(torch.ones_like(call.x), call.attr("rate", 0.5))


def reduction(reduce: Callable[[Tensor, int], Tensor]) -> Callable[[Call], Tensor]:
    """The op whose result, along one axis, is that of `reduce`."""

    def run(call: Call) -> Tensor:
        x, listed = call.x, call.ints("axes", 1)
        if not x.numel():
            # torch has no greatest of no elements.
            return call.by_regraft()[0]
        if not listed and not call.attr("noop_with_empty_axes"):
            listed = list(range(x.dim()))
        axes = sorted(axis % x.dim() for axis in listed)
        kept = [axis for axis in range(x.dim()) if axis not in axes]
        rows = x.permute(kept + axes).reshape(
            *(x.shape[a] for a in kept), math.prod(x.shape[a] for a in axes)
        )
        y = reduce(rows, -1).to(x.dtype)
        return functools.reduce(torch.unsqueeze, axes, y) if call.attr("keepdims", 1) else y

    return run


def mean(x: Tensor, axis: int) -> Tensor:
    return (x if x.is_floating_point() else x.double()).mean(axis)


def global_pool(reduce: Callable[[Tensor, int], Tensor]) -> Callable[[Call], Tensor]:
    return lambda call: reduce(call.x.unsqueeze(-1).flatten(2), 2)[(..., *[None] * (call.x.dim() - 2))]


def cum_sum(call: Call) -> Tensor:
    axis = int(call[1])
    flipped = [axis] if call.attr("reverse") else []
    y = call.x.flip(flipped).cumsum(axis, dtype=call.x.dtype)
    if call.attr("exclusive"):
        y = torch.cat([torch.zeros_like(y.narrow(axis, 0, 1)), y.narrow(axis, 0, y.shape[axis] - 1)], axis)
    return y.flip(flipped)


def softmax(normalize: Callable[[Tensor, int], Tensor]) -> Callable[[Call], Tensor]:
    def run(call: Call) -> Tensor:
        if call.opset >= 13:
            return normalize(call.x, call.axis(-1))
        return normalize(call.x.flatten(call.axis(1)), -1).reshape(call.x.shape)

    return run


def top_k(call: Call) -> list[Tensor]:
    axis, [count] = call.axis(-1), call.ints("k", 1) if call.opset >= 10 else [call.attr("k")]
    # Only a stable sort puts the first of equal elements first.
    order = call.x.sort(dim=axis, descending=bool(call.attr("largest", 1)), stable=True)
    return [part.narrow(axis, 0, count) for part in order]

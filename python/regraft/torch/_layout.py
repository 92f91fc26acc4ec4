"""Ops that move elements."""

import functools
import math

import torch
from torch import Tensor

from .. import _native
from ._call import Call, to_numpy


def shape(call: Call) -> Tensor:
    return call.x.new_tensor(call.x.shape[call.attr("start") : call.attr("end")], dtype=torch.int64)


def constant_of_shape(call: Call) -> Tensor:
    value = call.attrs["value"].item() if "value" in call.attrs else 0
    return call.x.new_full(call.x.tolist(), value, dtype=call.dtype)


def arange(call: Call) -> Tensor:
    start, limit, step = (tensor.reshape(()) for tensor in call.given())
    count = math.ceil((limit.item() - start.item()) / step.item())
    return start + torch.arange(max(count, 0), dtype=start.dtype, device=start.device) * step


def reshape(call: Call) -> Tensor:
    sizes = call.ints("shape", 1)
    if not call.attr("allowzero"):
        sizes = [size or call.x.shape[axis] for axis, size in enumerate(sizes)]
    return call.x.reshape(sizes)


def flatten(call: Call) -> Tensor:
    sizes, axis = call.x.shape, call.attr("axis", 1)
    return call.x.reshape(math.prod(sizes[:axis]), math.prod(sizes[axis:]))


def squeeze(call: Call) -> Tensor:
    return call.x.squeeze(call.ints("axes", 1) or list(range(call.x.dim())))


def unsqueeze(call: Call) -> Tensor:
    axes = call.ints("axes", 1)
    return functools.reduce(torch.unsqueeze, sorted(a % (call.x.dim() + len(axes)) for a in axes), call.x)


def split(call: Call) -> list[Tensor]:
    axis, parts = call.axis(0), len(call.node.outputs)
    each = -(-call.x.shape[axis] // parts)
    sizes = call.ints("split", 1)
    if sizes:
        return list(call.x.split_with_sizes(sizes, axis))
    return list(call.x.tensor_split([each * part for part in range(1, parts)], axis))


def cut(call: Call) -> Tensor:
    x, starts, ends = call.x, call.ints("starts", 1), call.ints("ends", 2)
    axes, steps = call.ints("axes", 3) or range(len(starts)), call.ints("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = x.shape[axis]
        # Going backwards, ONNX moves a start before the front to the first element, and Python does not.
        picked = range(size)[max(start, -size) : end : step]
        if step < 0:
            x, picked = x.flip(axis), range(size - 1 - picked.start, size - 1 - picked.stop, -step)
        x = x[
            (*[slice(None)] * (axis % x.dim()), slice(picked.start, picked.stop, min(picked.step, size + 1)))
        ]
    return x


def pad(call: Call) -> Tensor:
    x, amounts, mode = call.x, call.ints("pads", 1), call.attr("mode", "constant")
    axes = call.ints("axes", 3) or range(x.dim())
    value = x.new_tensor(call.attr("value", 0)) if call.optional(2) is None else call[2].reshape(())
    for axis, before, after in zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True):
        if before or after:
            x = _pad_last(x.movedim(axis, -1), before, after, mode, value).movedim(-1, axis)
    return x


def _pad_last(x: Tensor, before: int, after: int, mode: str, value: Tensor) -> Tensor:
    if mode == "constant":
        inside = torch.constant_pad_nd(
            x.new_ones(x.shape[-1], dtype=torch.bool), [max(before, 0), max(after, 0)]
        )
        y = torch.where(inside, torch.constant_pad_nd(x, [max(before, 0), max(after, 0)]), value)
        return y[..., max(-before, 0) : len(inside) + min(after, 0)]
    x = x[..., max(-before, 0) : x.shape[-1] + min(after, 0)]
    size = x.shape[-1]
    index = torch.arange(-max(before, 0), size + max(after, 0), device=x.device)
    mirrored = size - 1 - (index % max(2 * size - 2, 1) - (size - 1)).abs()
    return x.index_select(
        -1, {"reflect": mirrored, "edge": index.clamp(0, size - 1), "wrap": index % size}[mode]
    )


def depth_to_space(call: Call) -> Tensor:
    x, side = call.x, call.attr("blocksize")
    if call.attr("mode", "DCR") == "DCR":
        x = torch.unflatten(x, 1, (side * side, -1)).transpose(1, 2).flatten(1, 2)
    return torch.pixel_shuffle(x, side)


def space_to_depth(call: Call) -> Tensor:
    side = call.attr("blocksize")
    y = torch.pixel_unshuffle(call.x, side)
    if call.attr("mode", "DCR") == "DCR":
        y = torch.unflatten(y, 1, (-1, side * side)).transpose(1, 2).flatten(1, 2)
    return y


def trilu(call: Call) -> Tensor:
    [diagonal] = call.ints("k", 1) or [0]
    return call.x.triu(diagonal) if call.attr("upper", 1) else call.x.tril(diagonal)


def resize(call: Call) -> Tensor:
    x, others = call.x, [None if tensor is None else to_numpy(tensor) for tensor in call.inputs[1:]]
    outside = x.new_zeros((), dtype=torch.bool)
    for axis, taps in enumerate(_native.resize_taps(call.node, x.shape, others)):
        if taps == [[(index, 1.0)] for index in range(x.shape[axis])]:
            continue
        outside = outside | call.along(outside.new_tensor([not own for own in taps]), axis)
        most = max(1, *map(len, taps))
        terms = []
        for column in zip(*(own + [(0, 0.0)] * (most - len(own)) for own in taps), strict=True):
            indices, weights = zip(*column, strict=True)
            picked = x.index_select(axis, x.new_tensor(indices, dtype=torch.int64))
            terms.append(picked * call.along(x.new_tensor(weights), axis))
        x = functools.reduce(torch.add, terms)
    return x.masked_fill(outside, call.attr("extrapolation_value", 0))

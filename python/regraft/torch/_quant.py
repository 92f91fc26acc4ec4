"""Quantizers, with the arithmetic of regraft's kernels in their order, so that values round the same way."""

from typing import Any

import torch
from torch import Tensor

from ._call import Call


class _FakeQuant(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, least: Tensor, greatest: Tensor, attrs: dict[str, Any]) -> Tensor:
        first, last = attrs.get("narrow_range", 0), 2 ** attrs.get("bits", 8) - 1
        scale = (greatest - least) / (last - first)
        # The range [0, 0] has one level, at 0.
        divisor = torch.where(scale == 0, 1, scale)
        zero = ((first - least / divisor).clamp(first, last).double() + 0.5).floor().float()
        if first:
            zero = torch.where(least == -greatest, (first + last) / 2, zero)
        low, high = (first - zero) * scale, (last - zero) * scale
        ctx.learns_step = attrs.get("rounding", "half_even") == "half_even"
        if ctx.learns_step:
            y = (x / divisor).round_().clamp_(first - zero, last - zero).mul_(scale)
        else:
            y = ((x.clamp(low, high) - low) / divisor + 0.5).floor() * scale + low
        ctx.save_for_backward(x, y, low, high)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None, None]:
        """Straight through inside the range, and to its ends outside. They also set the step size (LSQ)."""
        x, y, low, high = ctx.saved_tensors
        spread = low < high
        # The scale's own rounding can leave the value that set it just past the last level.
        slack = 1 + 2 * torch.finfo(torch.float32).eps if ctx.learns_step else 1
        below, above = (x < low * slack) & spread, (x > high * slack) & spread
        dx = dy.masked_fill(below | above, 0)
        if not any(ctx.needs_input_grad[1:]):
            return dx, None, None, None
        by_step = torch.where(spread & ctx.learns_step, dx * (y - x) / (high - low), 0)
        return (
            dx,
            (dy * below - by_step).sum_to_size(low.shape),
            (dy * above + by_step).sum_to_size(low.shape),
            None,
        )


def fake_quant(call: Call) -> Any:
    ends = [
        call.along(end, call.axis(0)) if "axis" in call.attrs else end.reshape(()) for end in call.given()[1:]
    ]
    apply: Any = _FakeQuant.apply
    return apply(call.x.float(), *(end.float() for end in ends), call.attrs).to(call.x.dtype)


def dequantize(call: Call) -> Tensor:
    def spread(parameter: Tensor) -> Tensor:
        if parameter.numel() == 1:
            return parameter.reshape(())
        axis, block = call.axis(1), call.attr("block_size")
        if block:
            return parameter.repeat_interleave(block, axis).narrow(axis, 0, call.x.shape[axis])
        return call.along(parameter, axis)

    levels = call.x.long() if call.optional(2) is None else call.x.long() - spread(call[2].long())
    return (levels * spread(call[1])).to(call.dtype)

"""Ops that read or write at indices."""

import math

import torch
from torch import Tensor

from ._call import Call

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _from_front(indices: Tensor, size: int | Tensor) -> Tensor:
    indices = indices.long()
    return torch.where(indices < 0, indices + size, indices)


def gather(call: Call) -> Tensor:
    x, axis = call.x, call.axis(0)
    picked = x.index_select(axis, _from_front(call[1], x.shape[axis]).flatten())
    return picked.reshape(x.shape[:axis] + call[1].shape + x.shape[axis + 1 :])


def gather_elements(call: Call) -> Tensor:
    axis = call.axis(0)
    return call.x.gather(axis, _from_front(call[1], call.x.shape[axis]))


def _coordinates(call: Call) -> tuple[Tensor, ...]:
    """The indices along each leading axis of the data, batch axes included."""
    indices = call[1].long()
    batches = [
        torch.arange(indices.shape[axis], device=indices.device).reshape(
            -1, *[1] * (indices.dim() - 2 - axis)
        )
        for axis in range(call.attr("batch_dims", 0))
    ]
    return (*batches, *indices.unbind(-1))


def gather_nd(call: Call) -> Tensor:
    return call.x[_coordinates(call)]


def _scatter(call: Call, x: Tensor, axis: int, indices: Tensor, updates: Tensor) -> Tensor:
    reduction = call.attr("reduction", "none")
    if reduction == "none":
        return x.scatter(axis, indices, updates)
    return x.scatter_reduce(axis, indices, updates, _REDUCTIONS[reduction])


def scatter_elements(call: Call) -> Tensor:
    axis = call.axis(0)
    return _scatter(call, call.x, axis, _from_front(call[1], call.x.shape[axis]), call[2])


def scatter_nd(call: Call) -> Tensor:
    x = call.x
    places = torch.arange(math.prod(x.shape), device=x.device).reshape(x.shape)[_coordinates(call)]
    return _scatter(call, x.flatten(), 0, places.flatten(), call[2].flatten()).reshape(x.shape)


def one_hot(call: Call) -> Tensor:
    depth, (off, on) = int(call[1]), call[2]
    hot = _from_front(call.x, depth).unsqueeze(-1) == torch.arange(depth, device=call.x.device)
    return torch.where(hot, on, off).movedim(-1, call.attr("axis", -1))

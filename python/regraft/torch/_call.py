"""A node with its inputs: what an entry of the table is given."""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import _native
from .._native import Node, Value

_DTYPES: dict[str, torch.dtype] = {
    "bool": torch.bool,
    "bf16": torch.bfloat16,
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def dtype_of(value: Value) -> torch.dtype:
    if value.dtype not in _DTYPES:
        raise ValueError(f"`{value.name}` is of type {value.dtype}, which torch cannot compute")
    return _DTYPES[value.dtype]


def to_torch(value: Value) -> Tensor:
    tensor = torch.as_tensor(value.tensor)
    return tensor.bfloat16() if value.dtype == "bf16" else tensor


def to_numpy(tensor: Tensor) -> NDArray[Any]:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


@dataclass(slots=True)
class Call:
    node: Node
    attrs: dict[str, Any]
    opset: int
    inputs: list[Tensor | None]

    @property
    def x(self) -> Tensor:
        return self[0]

    @property
    def dtype(self) -> torch.dtype:
        """The type of the first output."""
        return dtype_of(next(value for value in self.node.outputs if value is not None))

    def __getitem__(self, slot: int) -> Tensor:
        tensor = self.optional(slot)
        if tensor is None:
            raise ValueError(f"input {slot} is missing")
        return tensor

    def optional(self, slot: int) -> Tensor | None:
        return self.inputs[slot] if slot < len(self.inputs) else None

    def given(self) -> list[Tensor]:
        return [tensor for tensor in self.inputs if tensor is not None]

    def attr(self, name: str, default: Any = None) -> Any:
        return self.attrs.get(name, default)

    def axis(self, default: int) -> int:
        return int(self.attr("axis", default)) % self.x.dim()

    def ints(self, name: str, slot: int) -> list[int]:
        """A list that older opsets write as an attribute and newer ones as an input."""
        tensor = self.optional(slot)
        return list(self.attr(name, [])) if tensor is None else tensor.flatten().tolist()

    def along(self, vector: Tensor, axis: int = 1) -> Tensor:
        """`vector` in the shape that broadcasts along this axis of the first input."""
        return vector.reshape(-1, *[1] * (self.x.dim() - 1 - axis))

    def by_regraft(self) -> list[Tensor]:
        """The outputs by regraft's own kernel, for what is rare and passes no gradient on, such as a mask."""
        arrays = [None if tensor is None else to_numpy(tensor) for tensor in self.inputs]
        return [torch.from_numpy(array).to(self.x.device) for array in _native.evaluate(self.node, arrays)]

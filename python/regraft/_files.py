"""Models in and out."""

import os
from typing import Protocol, TypeAlias, overload, runtime_checkable

from . import _native
from ._native import Graph


@runtime_checkable
class Message(Protocol):
    """An `onnx.ModelProto`, known by its methods so that onnx need not be installed."""

    def SerializeToString(self) -> bytes: ...
    def ParseFromString(self, serialized: bytes, /) -> object: ...


Path: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = Graph | Path | bytes | bytearray | memoryview | Message


def load(model: Model) -> Graph:
    """Reads an .onnx or .ron file, the bytes of an ONNX model, or an `onnx.ModelProto`.

    A file's weights are mapped, so it must not be changed in place while the graph is in use.
    """
    match model:
        case Graph():
            return model
        case str() | os.PathLike():
            return _native.load(model)
        case bytes() | bytearray() | memoryview():
            return _native.from_bytes(bytes(model))
        case Message():
            return _native.from_bytes(model.SerializeToString())
    raise TypeError(f"expected a graph, a path, bytes or an onnx.ModelProto, found {type(model).__name__}")


@overload
def save(model: Model) -> bytes: ...
@overload
def save(model: Model, out: Path | Message) -> None: ...
def save(model: Model, out: Path | Message | None = None) -> bytes | None:
    """Writes a model to a file or into an `onnx.ModelProto`. Without `out`, returns it as ONNX bytes.

    The extension picks the format: .onnx, .ron, .dot or .txt. The file is complete or untouched.
    """
    if out is None:
        return _native.to_bytes(load(model))
    if isinstance(out, Message):
        out.ParseFromString(_native.to_bytes(load(model)))
    else:
        _native.save(load(model), out)
    return None


def copy(model: Model) -> Graph:
    """A graph with the same names, nodes and values. Weights are shared, not copied."""
    return load(model).__copy__()

"""Data in the forms that Python users have, as the forms that the library reads."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Graph

Batch: TypeAlias = Mapping[str, ArrayLike] | ArrayLike
Data: TypeAlias = str | os.PathLike[str] | Batch | Iterable[Batch]
Arrays: TypeAlias = dict[str, NDArray[Any]]


@contextmanager
def opened(data: Data | None, graph: Graph, one_batch: bool = False) -> Iterator[str | Arrays | None]:
    """A path, arrays by name, or None for no data.

    Batches go through a temporary folder: an iterator can be read only once and may not fit into memory,
    and samples are needed many times and in any order.
    """
    if data is None:
        yield None
    elif isinstance(data, str | os.PathLike):
        yield os.fspath(data)
    elif one_batch or isinstance(data, Mapping) or hasattr(data, "__array__"):
        yield _named(data, graph)
    elif isinstance(data, tuple):
        raise TypeError("a tuple may be one batch or several; put the batches into a list")
    elif isinstance(data, Iterable):
        with tempfile.TemporaryDirectory(prefix="regraft-") as folder:
            for index, batch in enumerate(data):
                arrays: dict[str, Any] = _named(batch, graph)
                np.savez(Path(folder, f"batch-{index:09}.npz"), **arrays)
            if not any(Path(folder).iterdir()):
                raise ValueError("the data has no batches")
            yield folder
    else:
        raise TypeError(f"expected a path, arrays or an iterable of batches, found {type(data).__name__}")


def _named(batch: object, graph: Graph) -> Arrays:
    """A batch without names holds the inputs in order, and then perhaps the labels."""
    if isinstance(batch, Mapping):
        return {name: _array(name, array) for name, array in batch.items()}
    arrays = batch if isinstance(batch, tuple | list) else [batch]
    names = [value.name for value in graph.inputs if value.tensor is None]
    if len(arrays) not in (len(names), len(names) + 1):
        raise ValueError(f"a batch has {len(arrays)} arrays, but the model takes {names} and perhaps labels")
    return {name: _array(name, array) for name, array in zip([*names, "labels"], arrays, strict=False)}


def _array(name: str, values: Any) -> NDArray[Any]:
    # A torch tensor may be on a GPU, or part of an autograd graph.
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"`{name}` is an array of {array.dtype}, not of numbers")
    return array

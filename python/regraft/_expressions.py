"""New parts of a graph, written down as expressions. The library builds them once they are whole."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._files import Model, load
from ._native import Graph, Value

Operand: TypeAlias = "Expr | Value | ArrayLike"
Place: TypeAlias = tuple[int, int]


@dataclass(eq=False)
class _Term:
    """An input, a constant, a node or a call, in the fields that the library reads."""

    fields: dict[str, Any]
    age: int = field(default_factory=itertools.count().__next__)

    def reads(self) -> list["Expr"]:
        inputs = self.fields.get("inputs", [])
        return [
            each for each in (inputs.values() if "model" in self.fields else inputs) if isinstance(each, Expr)
        ]


class Expr:
    """A value to be computed. `+ - * / @` on it add nodes, and `op` adds any other.

    `Expr(x)` makes one of a graph's `Value`, or a constant of an array. A list of floats is f32.
    """

    __array_ufunc__ = None

    def __init__(self, value: Operand) -> None:
        self._term: _Term
        self._output: int
        match value:
            case Expr():
                self._term, self._output = value._term, value._output
            case Value():
                self._term, self._output = _Term({"value": value}), 0
            case _:
                array = np.array(value)
                if array.dtype.kind in "OSU":
                    raise TypeError(f"expected an Expr, a Value or numbers, not a {type(value).__name__}")
                is_untyped = array.dtype == np.float64 and not hasattr(value, "dtype")
                self._term, self._output = _Term({"tensor": array.astype("f") if is_untyped else array}), 0

    def __add__(self, other: Operand) -> "Expr":
        return op("Add", self, other)

    def __radd__(self, other: Operand) -> "Expr":
        return op("Add", other, self)

    def __sub__(self, other: Operand) -> "Expr":
        return op("Sub", self, other)

    def __rsub__(self, other: Operand) -> "Expr":
        return op("Sub", other, self)

    def __mul__(self, other: Operand) -> "Expr":
        return op("Mul", self, other)

    def __rmul__(self, other: Operand) -> "Expr":
        return op("Mul", other, self)

    def __truediv__(self, other: Operand) -> "Expr":
        return op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> "Expr":
        return op("Div", other, self)

    def __matmul__(self, other: Operand) -> "Expr":
        return op("MatMul", self, other)

    def __rmatmul__(self, other: Operand) -> "Expr":
        return op("MatMul", other, self)

    def __neg__(self) -> "Expr":
        return op("Neg", self)


def _outputs(count: int, **fields: object) -> list[Expr]:
    term, outputs = _Term(fields), [Expr.__new__(Expr) for _ in range(count)]
    for index, output in enumerate(outputs):
        output._term, output._output = term, index
    return outputs


def placeholder(name: str, dtype: str, shape: Sequence[int | str | None]) -> Expr:
    """An input of a new graph, such as `placeholder("image", "f32", ["batch", 3, 224, 224])`."""
    if not isinstance(dtype, str):
        raise TypeError(f"the type of `{name}` must be a name such as 'f32' or 'i64', not {dtype!r}")
    sizes = [None if size == -1 else size for size in shape]
    if not all(size is None or isinstance(size, str) or operator.index(size) >= 0 for size in sizes):
        raise ValueError(f"the shape of `{name}` has a negative size")
    return _outputs(1, input=name, dtype=dtype, shape=sizes)[0]


def op(name: str, /, *inputs: "Operand | None", **attrs: object) -> Expr:
    """A node with one output, such as `op("Softmax", x, axis=-1)`. None leaves an input out.

    A plain number takes the type of the op's data. A whole one is i64 where the op is not elementwise.
    """
    return op_with_outputs(name, 1, *inputs, **attrs)[0]


def op_with_outputs(name: str, count: int, /, *inputs: "Operand | None", **attrs: object) -> list[Expr]:
    """As `op`, with `count` outputs."""
    operands = [each if each is None or type(each) in (int, float) else Expr(each) for each in inputs]
    attrs = {key: {"tensor": each} if isinstance(each, np.ndarray) else each for key, each in attrs.items()}
    return _outputs(count, op=name, attrs=attrs, inputs=operands, outputs=count)


def call(model: Model, inputs: Mapping[str, Operand], *, scope: str = "model") -> dict[str, Expr]:
    """The outputs of a copy of `model` that reads these inputs. Its names get `scope/` in front."""
    graph, operands = load(model), {name: Expr(each) for name, each in inputs.items()}
    outputs = _outputs(len(graph.outputs), model=graph, scope=scope, inputs=operands)
    return dict(zip(graph.outputs, outputs, strict=True))


def build(outputs: Mapping[str, Operand], *, opset: int | None = None) -> Graph:
    """The graph with these outputs. Its inputs are the placeholders that they need, in the order made."""
    terms, places = listed(list(outputs.values()))
    return _native.build(terms, list(zip(outputs, places, strict=True)), opset)


def listed(results: Sequence[Operand]) -> tuple[list[dict[str, Any]], list[Place]]:
    """The terms that these need, each after those that it reads, and where the results are among them."""
    exprs = [Expr(result) for result in results]
    needed, waiting = set[_Term](), [expr._term for expr in exprs]
    while waiting:
        if (term := waiting.pop()) not in needed:
            needed.add(term)
            waiting += [each._term for each in term.reads()]
    places = {term: place for place, term in enumerate(sorted(needed, key=lambda term: term.age))}

    def placed(each: Any) -> Any:
        match each:
            case Expr():
                return places[each._term], each._output
            case list():
                return [placed(item) for item in each]
            case dict():
                return {key: placed(item) for key, item in each.items()}
        return each

    return [placed(term.fields) for term in places], placed(exprs)

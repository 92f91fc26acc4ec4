"""Rules that are Python functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from . import _native
from ._expressions import Expr, Place, listed
from ._files import Model, load
from ._native import Graph, Node, Value

Replacement: TypeAlias = Expr | Value | Sequence[Expr | Value] | None


class Skip(Exception):
    """Raised by a rule to leave a node alone, with a reason that the report shows."""


class Rule:
    """A function that is tried on every node. It returns None, or what takes the place of the node's outputs.

    A result that reads the output which it stands for is put after that output.
    With `once`, the rule is not tried on the nodes that it makes.
    A `lossy` one may change the model's outputs.
    """

    def __init__(
        self,
        function: Callable[[Node], Replacement],
        *,
        name: str | None = None,
        once: bool = False,
        lossy: bool = False,
    ) -> None:
        self.function, self.once, self.lossy = function, once, lossy
        self.name: str = name or getattr(function, "__name__", "rule")

    def _answer(self, node: Node) -> str | tuple[list[dict[str, Any]], list[Place]] | None:
        try:
            result = self.function(node)
        except Skip as skip:
            return str(skip) or None
        if result is None:
            return None
        results: Sequence[Any] = result if isinstance(result, list | tuple) else [result]
        if not all(isinstance(each, Expr | Value) for each in results):
            raise TypeError(f"the rule `{self.name}` must return an Expr or a Value, not {result!r}")
        if len(results) > len(node.outputs):
            raise ValueError(f"the rule `{self.name}` returned more values than `{node.name}` has outputs")
        return listed(results)


Rules: TypeAlias = Sequence[Rule | Callable[[Node], Replacement]]


def as_rules(rules: Rules) -> list[Rule]:
    return [rule if isinstance(rule, Rule) else Rule(rule) for rule in rules]


def check(
    model: Model,
    rules: Rules,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    atol: float | None = None,
    rtol: float | None = None,
) -> Graph:
    """Applies only these rules, and raises unless one fires and the outputs stay the same.

    It tries made-up inputs of several scales and sizes, or else `inputs` within `atol` and `rtol`.
    """
    if inputs is None and (atol, rtol) != (None, None):
        raise ValueError("atol and rtol must be used with inputs")
    arrays = None if inputs is None else dict(inputs)
    return _native.check(load(model), as_rules(rules), arrays, atol, rtol)

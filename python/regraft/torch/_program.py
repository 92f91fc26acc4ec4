"""Running a graph with torch's ops: which nodes, in which order, and what each may free."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from .._native import Graph, Node, Value
from ._call import Call
from ._ops import OPS

Read: TypeAlias = Callable[[Value], Tensor]


@dataclass(slots=True)
class _Step:
    node: Node
    op: str
    attrs: dict[str, Any]
    inputs: list[Value | None]
    outputs: list[Value | None]
    device: torch.device | None
    last_reads: list[Value]


class Program:
    """A graph's outputs and updates, with a plan for each way in which its conditions have turned out."""

    def __init__(self, graph: Graph, outputs: Sequence[str], devices: Mapping[str, torch.device]) -> None:
        self.graph, self.devices = graph, devices
        self.outputs = [graph.value(name) for name in outputs]
        self.updates = {group: graph.updates(group) for group in ("prune", "train")}
        self.plans: dict[object, list[_Step]] = {}

        updated = [value for group in self.updates.values() for update in group for value in update[1:]]
        wanted = [value for value in (*self.outputs, *updated) if value is not None]
        steps = self._plan(wanted, {})
        if missing := sorted({step.op for step in steps} - OPS.keys()):
            raise ValueError(f"regraft.torch cannot compute {', '.join(missing)}")
        read = [value for step in steps for value in step.inputs if value is not None]
        computed = {value for step in steps for value in step.outputs}
        self.sources = [value for value in dict.fromkeys(read + wanted) if value not in computed]

        # As in the interpreter, a condition that no input affects is decided first.
        flowing: set[Value | None] = set(graph.inputs)
        for step in steps:
            if flowing.intersection(step.inputs):
                flowing.update(filter(None, step.outputs))
        conditions = (step.inputs[0] for step in steps if step.op == "Switch")
        self.switches = [value for value in dict.fromkeys(conditions) if value and value not in flowing]

    def run(
        self, outputs: Sequence[Value], group: str, read: Read, home: torch.device
    ) -> tuple[list[Tensor], dict[Value, Tensor]]:
        """The outputs, and the new tensors of the variables that `group` updates."""
        updates = self.updates[group]
        conditions = [*self.switches, *(condition for *_, condition in updates if condition is not None)]
        decided = dict(zip(conditions, map(bool, self._compute(conditions, {}, read, home)), strict=True))
        due = {
            variable: new for variable, new, condition in updates if condition is None or decided[condition]
        }
        results = self._compute([*outputs, *due.values()], decided, read, home)
        return results[: len(outputs)], dict(zip(due, results[len(outputs) :], strict=True))

    def _compute(
        self, wanted: list[Value], decided: dict[Value, bool], read: Read, home: torch.device
    ) -> list[Tensor]:
        key = tuple(wanted), tuple(decided.items())
        if key not in self.plans:
            self.plans[key] = self._plan(wanted, decided)
        known: dict[Value | None, Tensor] = {}

        def get(value: Value) -> Tensor:
            return known[value] if value in known else read(value)

        for step in self.plans[key]:
            inputs = [None if value is None else get(value).to(step.device or home) for value in step.inputs]
            try:
                results = OPS[step.op](Call(step.node, step.attrs, self.graph.opset, inputs))
            except Exception as error:
                error.add_note(f"in node `{step.node.name}` ({step.op})")
                raise
            known.update(
                zip(step.outputs, [results] if isinstance(results, Tensor) else results, strict=False)
            )
            for value in step.last_reads:
                known.pop(value, None)
        return [get(value) for value in wanted]

    def _plan(self, wanted: Iterable[Value], decided: Mapping[Value, bool]) -> list[_Step]:
        needed, steps = set(wanted), []
        for node in reversed(self.graph.nodes):
            op, inputs, outputs = node.op, node.inputs, node.outputs
            # A Constant node's output has a tensor, as a stored value has.
            if needed.isdisjoint(outputs) or op == "Constant":
                continue
            if op == "Switch" and (condition := inputs[0]) and condition in decided:
                op, inputs = "Identity", [inputs[1 if decided[condition] else 2]]
            last_reads = [value for value in inputs if value is not None and value not in needed]
            needed.update(last_reads)
            device = self.devices[node.device] if node.device else None
            steps.append(_Step(node, op, node.attrs, inputs, outputs, device, last_reads))
        return steps[::-1]

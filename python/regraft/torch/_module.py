"""A graph as a module, and the module's state as a graph."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from .. import _native
from .._files import Model, load
from .._native import Graph, Value
from ._call import to_numpy, to_torch
from ._program import Program


class GraphModule(nn.Module):
    """What `to_module` returns.

    It takes the graph's inputs in order or by name, and returns its output, or a tuple if there are several.
    In training mode each call is one step: masks are selected if that is due, and statistics, ranges and
    counters move. In evaluation mode it computes what the finalized graph will, and changes nothing.
    """

    _home: Tensor

    def __init__(
        self, graph: Graph, outputs: Sequence[str], devices: Mapping[str, str | torch.device]
    ) -> None:
        super().__init__()
        self._graph, evaluation = _native.both_modes(graph)
        named = {node.device for node in self._graph.nodes if node.device}
        places = {name: _device(name, devices) for name in sorted(named)}
        self._programs = {
            True: Program(self._graph, outputs, places),
            False: Program(evaluation, outputs, places),
        }
        self._inputs = {value.name: value for value in self._graph.inputs}
        # It follows `to`, and so tells where the nodes without a device of their own run.
        self.register_buffer("_home", torch.zeros(()), persistent=False)

        learning = {*self._graph.collection("trainable"), *self._graph.collection("ranges")}
        sources = dict.fromkeys(value for program in self._programs.values() for value in program.sources)
        self._attributes: dict[Value, str] = {}
        for value in dict.fromkeys(self._graph.variables) | sources:
            if value.tensor is not None:
                device = next((places[node.device] for node in value.consumers if node.device), None)
                # DistributedDataParallel waits for the gradient of every parameter.
                self._register(value, to_torch(value).to(device), value in learning and value in sources)

    def _register(self, value: Value, tensor: Tensor, learns: bool) -> None:
        # To torch, a dot separates modules.
        name = value.name.replace(".", "/")
        while hasattr(self, name):
            name += "_"
        self._attributes[value] = name
        if learns:
            self.register_parameter(name, nn.Parameter(tensor))
        else:
            self.register_buffer(name, tensor, persistent=value.source == "variable")

    def variable(self, name: str) -> Tensor:
        """The parameter or buffer that holds the graph's variable of this name now."""
        value = self._graph.value(name)
        if value.source != "variable":
            raise ValueError(f"`{name}` is not a variable")
        return self._read(value)

    def collection(self, name: str) -> dict[str, Tensor]:
        """The variables of a collection, such as "trainable", "ranges" or "masks", by their names."""
        members = self._graph.collection(name)
        return {value.name: self._read(value) for value in members if value.source == "variable"}

    def _read(self, value: Value) -> Tensor:
        if value not in self._attributes:
            raise TypeError(f"the input `{value.name}` was not given")
        tensor: Tensor = getattr(self, self._attributes[value])
        return tensor

    def forward(self, /, *inputs: Tensor, **named: Tensor) -> Tensor | tuple[Tensor, ...]:
        by_name = dict(zip(self._inputs, inputs, strict=False)) | named
        if len(by_name) != len(inputs) + len(named) or by_name.keys() - self._inputs.keys():
            raise TypeError(f"the inputs are {list(self._inputs)}, each given once")
        fed = {self._inputs[name]: tensor for name, tensor in by_name.items()}

        def read(value: Value) -> Tensor:
            return fed[value] if value in fed else self._read(value)

        program = self._programs[self.training]
        if program.updates["prune"]:
            with torch.no_grad():
                self._commit(program.run([], "prune", read, self._home.device)[1])
        outputs, updates = program.run(program.outputs, "train", read, self._home.device)
        self._commit(updates)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _commit(self, updates: Mapping[Value, Tensor]) -> None:
        for variable, new in updates.items():
            old = self._read(variable)
            if isinstance(old, nn.Parameter):
                old.detach().copy_(new.detach())
            else:
                # Not in place, since the backward pass may still need the old one.
                setattr(self, self._attributes[variable], new.detach().to(old, copy=True))


def _device(name: str, devices: Mapping[str, str | torch.device]) -> torch.device:
    try:
        return torch.device(devices.get(name, name))
    except RuntimeError:
        raise ValueError(f"torch has no device `{name}`; say which to take in `devices`") from None


def to_module(
    model: Model,
    *,
    output: str | Sequence[str] | None = None,
    devices: Mapping[str, str | torch.device] | None = None,
) -> GraphModule:
    """A module that computes the graph, or the values named in `output`.

    Weights and learned ranges become parameters; masks, statistics and tracked ranges become buffers.
    A node with a device runs there, and `devices` translates names that are not torch's. All ops that
    cannot be computed are named in one ValueError.
    """
    graph = load(model)
    outputs = [output] if isinstance(output, str) else list(output or graph.outputs)
    return GraphModule(graph, outputs, devices or {})


def from_module(module: nn.Module) -> Graph:
    """The graph of a module from `to_module`, with the module's state. The pass "finalize" makes it ONNX.

    The module may be wrapped, for instance in DistributedDataParallel.
    """
    found = [inner for inner in module.modules() if isinstance(inner, GraphModule)]
    if len(found) != 1:
        raise ValueError(f"expected one module from `to_module`, found {len(found)}")
    [own] = found
    state = {value.name: own._read(value) for value in own._graph.variables}
    if diverged := [name for name, tensor in state.items() if tensor.isnan().any()]:
        raise ValueError(f"training diverged: `{diverged[0]}` holds NaN")
    return own._graph.with_state({name: to_numpy(tensor) for name, tensor in state.items()})

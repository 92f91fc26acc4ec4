"""The table of ops, on ONNX's own test cases: outputs as ONNX says, and gradients as the interpreter does."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import regraft
import torch
from onnx.backend.test.case.node import collect_testcases
from onnx.numpy_helper import to_array
from regraft.torch import to_module
from regraft.torch._ops import OPS

from onnx import TensorProto

TYPES = {"f32", "f64", "i32", "i64", "bool"}


def cases():
    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    for case in collected:
        if {node.op_type for node in case.model.graph.node} <= {*OPS, "Constant"}:
            graph = regraft.load(case.model)
            if {value.dtype for value in (*graph.inputs, *graph.outputs.values())} <= TYPES:
                yield pytest.param(graph, case, id=case.name)


def test_every_op_with_a_gradient_is_in_the_table():
    rows = (Path(__file__).parents[2] / "docs" / "ops.md").read_text().splitlines()
    cells = [row.split("|")[1] for row in rows if re.search(r"\| (yes[^|]*|zero) \|$", row)]
    documented = set(re.findall(r"`(\w+)`", "".join(cells)))
    assert "Conv" in documented
    assert documented <= OPS.keys()


@pytest.mark.parametrize(("graph", "case"), list(cases()))
def test_op(graph, case):
    given, expected = (
        [to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in part]
        for part in case.data_sets[0]
    )
    inputs = {value.name: array for value, array in zip(graph.inputs, given, strict=True)}
    try:
        interpreted = regraft.Interpreter(graph).run(inputs)
    except ValueError as error:
        pytest.skip(str(error))
    for name, wanted in zip(graph.outputs, expected, strict=True):
        np.testing.assert_allclose(interpreted[name], wanted, case.rtol, 1e-6, err_msg=name, strict=True)
    tensors = {name: torch.tensor(x, requires_grad=x.dtype.kind == "f") for name, x in inputs.items()}
    outputs = to_module(graph)(**tensors)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    for found, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(found.detach().numpy(), wanted, case.rtol, 1e-6, strict=True)

    name, y = next(iter(graph.outputs)), outputs[0]
    if not (y.requires_grad and y.isfinite().all()):
        return
    seed = np.random.default_rng(0).normal(size=y.shape).astype(y.detach().numpy().dtype)
    y.backward(torch.tensor(seed))
    for source, x in tensors.items():
        try:
            backward = regraft.Interpreter(regraft.gradients(graph, name, source))
        except ValueError:
            continue
        wanted = backward.run({**inputs, f"{name}.seed": seed})[f"{source}.grad"]
        found = torch.zeros_like(x) if x.grad is None else x.grad
        scale = np.abs(wanted).max(initial=1, where=np.isfinite(wanted))
        np.testing.assert_allclose(found, wanted, 1e-3, 1e-5 * scale, err_msg=source)

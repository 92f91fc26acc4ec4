import os

import numpy as np
import pytest
import regraft
from regraft import Expr, Rule, op

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def run(graph, **feeds):
    return onnxruntime.InferenceSession(regraft.save(graph)).run(None, feeds)


@pytest.fixture
def quarter():
    x = regraft.placeholder("x", "f32", [1, 2, 3])
    return regraft.build({"y": op("Reshape", op("Relu", x) / 4, [1, 6])})


def divide_once(node):
    if node.op == "Div" and node.inputs[1].tensor is not None:
        return Expr(node.inputs[0]) * (1 / node.inputs[1].tensor)
    return None


def test_edits_are_made_and_seen_by_diff(quarter):
    edited = regraft.edit(quarter, rename={"x": "image"}, dynamic_axis={"image": {0: "batch"}})
    image = np.arange(18, dtype="f").reshape(3, 2, 3)
    np.testing.assert_array_equal(run(edited, image=image)[0], image.reshape(3, 6) / 4)
    assert len(edited.report["checks"]) == 3
    assert regraft.diff(quarter, edited) and not regraft.diff(quarter, regraft.copy(quarter))
    assert "+ input  image: f32[batch, 2, 3]" in str(regraft.diff(quarter, edited))


def test_a_constant_and_an_input_can_be_replaced():
    graph = regraft.build({"y": regraft.placeholder("x", "f32", [1, 2]) @ np.eye(2, dtype="f")})
    weight = graph.nodes[0].inputs[1].name
    graph = graph.with_constant(weight, np.ones((2, 5), "f")).with_input("x", "f32", ["n", 2])
    assert graph.outputs["y"].shape == ("n", 5)
    assert "0% zeros, 1 to 1, 1 level" in graph.listing_with_weights()
    with pytest.raises(ValueError, match="`float` is no element type"):
        graph.with_input("x", "float", [1, 2])


def test_a_model_is_called_from_a_new_graph(model, data):
    pixels = regraft.placeholder("pixels", "f32", ["batch", 1, 28, 28])
    plain = regraft.call(model, {"image": pixels}, scope="plain")
    inverted = regraft.call(model, {"image": 255 - pixels}, scope="inverted")
    both = regraft.build({"y": op("Softmax", plain["logits"] + inverted["logits"], axis=-1)})
    image = data["image"][:3].astype("f").reshape(3, 1, 28, 28)
    scores = np.exp(run(model, image=image)[0] + run(model, image=255 - image)[0])
    np.testing.assert_allclose(run(both, pixels=image)[0], scores / scores.sum(1, keepdims=True), atol=1e-5)


def test_numbers_take_the_types_that_their_ops_want():
    x = regraft.placeholder("x", "f64", [2, 2])
    top, bottom = regraft.op_with_outputs("Split", 2, op("Clip", x, None, 2), num_outputs=2)
    graph = regraft.build({"y": op("Gather", op("Where", op("Less", top, 1), 0.5, bottom), 0)})
    assert run(graph, x=np.array([[0.0, 1], [2, 3]]))[0].tolist() == [0.5, 2]


def test_a_long_chain_is_built_without_recursion():
    y = regraft.placeholder("x", "f32", [1])
    for _ in range(1500):
        y = -y
    assert len(regraft.build({"y": y}).nodes) == 1500


def test_a_function_is_a_rule(quarter):
    assert [node.op for node in regraft.check(quarter, [divide_once]).nodes] == ["Relu", "Mul", "Reshape"]
    assert regraft.optimize(quarter, rules=[divide_once]).report["log"]["applied"]["divide_once"] == 1


def test_a_wrong_rule_is_named(quarter):
    wrong = Rule(lambda node: node.inputs[0] if node.op == "Relu" else None, name="no-relu")
    with pytest.raises(regraft.CheckError, match="`no-relu`"):
        regraft.optimize(quarter, rules=[wrong])
    positive = {"x": np.ones((1, 2, 3), "f")}
    assert len(regraft.check(quarter, [wrong], positive, atol=0, rtol=0).nodes) == 2


def test_a_lossy_rule_is_measured_and_its_reasons_are_kept(model, data):
    def clip(node):
        if node.op == "Gemm":
            raise regraft.Skip("scores stay as they are")
        return op("Clip", node.outputs[0], -50, 50) if node.op == "Conv" else None

    result = regraft.prune(model, data, sparsity=0.01, rules=[Rule(clip, once=True, lossy=True)])
    assert result.report["log"]["applied"]["clip"] == sum(node.op == "Conv" for node in model.nodes)
    assert "scores stay as they are" in str(result.report["log"]["skipped"])
    assert result.report["fidelity"]["samples"] == 64


@pytest.mark.parametrize(
    ("rule", "error", "words"),
    [
        (lambda node: 1 / 0, ZeroDivisionError, "division"),
        (lambda node: "Relu", TypeError, "must return an Expr"),
        (lambda node: op("Softmax", node.inputs[0], axes=0), ValueError, "axes"),
        (lambda node: op("Relu", node.outputs[0]) if node.op == "Relu" else None, ValueError, "once=True"),
        (lambda node: op("Concat", [Expr(node.inputs[0])] * 2, axis=0), TypeError, "not a list"),
        (lambda node: None, ValueError, "no rule fired"),
    ],
)
def test_a_fault_in_a_rule_is_raised(quarter, rule, error, words):
    with pytest.raises(error, match=words):
        regraft.check(quarter, [rule])

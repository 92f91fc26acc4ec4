import numpy as np
import regraft


def test_a_graph_can_be_listed_and_walked(model):
    [image] = model.inputs
    assert (image.name, image.dtype, image.shape) == ("image", "f32", ("batch", 1, 28, 28))
    conv = next(node for node in model.nodes if node.op == "Conv")
    weight = conv.inputs[1]
    assert (weight.source, weight.tensor.shape, weight.consumers) == ("constant", weight.shape, [conv])
    assert conv.attrs["kernel_shape"] == [3, 3]
    assert conv.outputs[0].producer == model.node(conv.name) == regraft.copy(model).node(conv.name)
    assert model.outputs["logits"].producer == model.nodes[-1]
    assert f"{conv.outputs[0].name}: f32" in str(model)


def test_a_pass_returns_a_new_graph(model):
    listing, folded = str(model), regraft.rewrite(model, "fold-batch-norms")
    assert folded.report["applied"]["fold-batch-norm"] == listing.count("= BatchNormalization(")
    assert "BatchNormalization" not in {node.op for node in folded.nodes}
    assert str(model) == listing


def test_state_moves_from_the_training_graph_to_the_evaluation_graph(model, data):
    options = {"scheme": "contrib", "quant_delay": 1}
    step, state = regraft.Interpreter(regraft.create_training_graph(model, **options)), {}
    for _ in range(2):
        step.run({"image": data["image"]}, state=state, commit=["train"])
    assert state["quantization_step"] == 2
    trained = regraft.rewrite(regraft.create_eval_graph(model, **options).with_state(state), "finalize")
    assert regraft.evaluate(trained, data)["top1"] > 80


def test_calibrating_sets_the_ranges(model, data):
    graph = regraft.rewrite(model, "fold-batch-norms", "insert-fake-quant")
    scores = [regraft.run(g, data["image"])["logits"] for g in (model, graph, regraft.calibrate(graph, data))]
    assert np.abs(scores[2] - scores[0]).mean() < np.abs(scores[1] - scores[0]).mean()

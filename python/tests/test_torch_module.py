import copy
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import regraft
import torch
from regraft.torch import from_module, to_module

STEPS = 4


def assert_close(found, wanted, name, floor=0.0):
    error = np.abs(np.asarray(found.detach(), float) - wanted).max()
    assert error <= 1e-3 * max(np.abs(wanted).max(), floor), name


def masked(model, **pruning):
    return regraft.rewrite(model, "insert-masks", steps=STEPS, **pruning)


GRAPHS = {
    "pruned": lambda model: regraft.rewrite(masked(model, sparsity=0.5), "train-mode"),
    "folded": lambda model: regraft.create_training_graph(
        masked(model, sparsity=0.5), freeze_batch_norm_delay=3
    ),
    "learned ranges": lambda model: regraft.rewrite(
        model, "train-mode", "insert-fake-quant", weight_bits=4, activation_bits=4
    ),
    "contrib": lambda model: regraft.create_training_graph(
        model, scheme="contrib", quant_delay=2, bessel=True
    ),
}


@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("file", ["model.onnx", "mobilenet.onnx"])
def test_training_steps_match_the_interpreter(fashion, images, file, kind):
    """One value that rounds the other way changes everything after it. So the interpreter starts each
    step from torch's state, and is fed what torch's quantizers and activations saw. Each of those values is
    compared on its own."""
    graph = GRAPHS[kind](regraft.load(fashion / file))
    jumps = [node.inputs[0] for node in graph.nodes if node.op in ("FakeQuant", "Relu", "Clip")]
    inner = [value.name for value in dict.fromkeys(jumps) if value.producer and "batch" in value.shape]
    module = to_module(graph, output=["logits", *inner])
    learning = module.collection("trainable") | module.collection("ranges")
    interpreter = regraft.Interpreter(regraft.gradients(graph, "logits", list(learning)))
    optimizer = torch.optim.SGD(module.parameters(), 1e-3)
    state = {variable.name: variable.tensor for variable in graph.variables}

    for step, image in enumerate(np.split(images["image"][: 8 * STEPS], STEPS)):
        optimizer.zero_grad()
        logits, *seen = module(torch.from_numpy(image))
        seed = np.random.default_rng(step).normal(size=logits.shape).astype("f4")
        logits.backward(torch.from_numpy(seed))
        optimizer.step()

        feeds = {"image": image, "logits.seed": seed}
        feeds |= {name: value.detach().numpy() for name, value in zip(inner, seen, strict=True)}
        interpreter.run(feeds, output=[], state=state, commit=["prune"])
        for name, value in zip(inner, seen, strict=True):
            others = {other: array for other, array in feeds.items() if other != name}
            assert_close(value, interpreter.run(others, output=[name], state=state)[name], name)
        results = interpreter.run(feeds, state=state, commit=["train"])
        assert_close(logits, results["logits"], "logits")
        largest = max(np.abs(results[f"{name}.grad"]).max() for name in learning)
        for name, parameter in learning.items():
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            assert_close(gradient, results[f"{name}.grad"], name, 1e-2 * largest)
            state[name] = parameter.detach().numpy()
        for name, array in state.items():
            assert_close(module.variable(name), array, name, 1e-3)
            state[name] = module.variable(name).detach().numpy().copy()


def test_evaluation_computes_the_finalized_graph_and_changes_nothing(model, data):
    module, image = to_module(GRAPHS["pruned"](model)), torch.from_numpy(data["image"])
    for _ in range(STEPS):
        module(image)
    before = copy.deepcopy(module.state_dict())
    logits, final = module.eval()(image), regraft.rewrite(from_module(module), "finalize")
    assert_close(logits, regraft.run(final, image)["logits"], "logits")
    assert regraft.inspect(final)["sparsity"] == pytest.approx(0.5, abs=0.01)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_state_dicts_and_copies_carry_the_state(model, data):
    graph, image = GRAPHS["folded"](model), torch.from_numpy(data["image"][:8])
    trained, fresh = to_module(graph), to_module(graph)
    trained(image)
    fresh.load_state_dict(trained.state_dict())
    assert torch.equal(copy.deepcopy(trained)(image), fresh(image=image))


def test_a_plain_model_has_its_weights_as_parameters(model):
    assert to_module(model).variable("head.weight").requires_grad


def test_nodes_run_on_their_devices(model, data):
    graph = regraft.create_training_graph(regraft.optimize(model), device="/job:worker")
    with pytest.raises(ValueError, match="/job:worker"):
        to_module(graph)
    quantizer = next(
        node for node in graph.nodes if node.op == "FakeQuant" and node.inputs[0].source == "variable"
    )
    module = to_module(graph, output=quantizer.outputs[0].name, devices={"/job:worker": "meta"})
    assert module.eval()().is_meta


def test_missing_ops_are_named_at_once():
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] z) { y = Tan(x) z = Atan(y) }'
    with pytest.raises(ValueError, match="Atan, Tan"):
        to_module(onnx.parser.parse_model(text))


def test_two_ranks_end_with_equal_state(fashion, images, tmp_path):
    data, out = tmp_path / "data.npz", tmp_path / "small.onnx"
    np.savez(data, **{name: array[:256] for name, array in images.items()})
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    script = [
        Path(__file__).parents[1] / "examples" / "distributed.py",
        fashion / "model.onnx",
        data,
        data,
        out,
    ]
    args = [
        *launch,
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        *script,
        "--epochs=2",
        "--batch-size=32",
    ]
    run = subprocess.run([sys.executable, *args], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    first, second = re.findall(r"top-1 ([\d.]+)%, state (\S+)", run.stdout)
    assert first == second
    assert regraft.evaluate(out, data)["top1"] == pytest.approx(float(first[0]), abs=1)
    assert regraft.inspect(out)["sparsity"] > 0.49

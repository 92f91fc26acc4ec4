import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import regraft
import torch
from torch.utils.data import DataLoader, TensorDataset

import onnx


def command(*args):
    program = Path(sys.executable).with_name("regraft")
    return subprocess.run([program, *map(str, args)], capture_output=True, text=True)


def test_the_main_job_gives_the_bytes_and_the_report_of_the_command(fashion, data, tmp_path):
    model, samples, out = fashion / "model.onnx", tmp_path / "data.npz", tmp_path / "small.onnx"
    np.savez(samples, **data)
    printed = command("compress", model, "--data", samples, "--sparsity", 0.3, "-o", out, "--json").stdout
    small = regraft.compress(regraft.load(model), data=samples, sparsity=0.3)
    regraft.save(small, tmp_path / "own.onnx")
    assert (tmp_path / "own.onnx").read_bytes() == out.read_bytes()
    assert small.report == json.loads(printed)
    assert "sparsity" in str(small.report)


def test_the_command_has_its_exit_status():
    failed = command("inspect", "absent.onnx")
    assert (failed.returncode, "absent.onnx" in failed.stderr) == (2, True)


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"sparsity": 0.5, "global_": True, "like_tensorflow": False}, "--sparsity 0.5 --global"),
        ({"sparsity": 0.5, "block": (4, -1), "pool": None}, "--sparsity 0.5 --block 4x-1"),
        ({"m_by_n": (2, 4), "skip": ["stem", "head"]}, "--m-by-n 2:4 --skip stem --skip head"),
        ({"m_by_n": "2:4", "shape": {"image": (1, 1, 28, 28)}}, "--m-by-n 2:4 --shape image=1x1x28x28"),
    ],
)
def test_keywords_are_flags(fashion, model, tmp_path, keywords, flags):
    command("prune", fashion / "model.onnx", "-o", tmp_path / "pruned.onnx", *flags.split())
    assert regraft.save(regraft.prune(model, **keywords)) == regraft.save(tmp_path / "pruned.onnx")


def test_docstrings_list_the_flags():
    assert "m_by_n: " in regraft.prune.__doc__
    assert "weight_bits: " not in regraft.prune.__doc__


def test_every_form_of_data_gives_the_same_model(model, data):
    image, labels = data["image"], data["labels"]
    forms = [
        image,
        np.asfortranarray(image).astype(">f8"),
        torch.tensor(image, requires_grad=True),
        DataLoader(TensorDataset(torch.from_numpy(image), torch.from_numpy(labels)), batch_size=5),
        ({"image": part} for part in np.split(image, 4)),
    ]
    expected = regraft.save(regraft.quantize(model, data, fast=True))
    for form in forms:
        assert regraft.save(regraft.quantize(model, form, fast=True)) == expected


def test_labels_come_after_the_inputs(model, data):
    assert regraft.evaluate(model, [(data["image"], data["labels"])]) == regraft.evaluate(model, data)


def test_a_metric_decides_the_budget(model, data):
    def punishing(graph):
        return -sum(node.op == "DequantizeLinear" for node in graph.nodes)

    assert regraft.quantize(model, data, fast=True, max_drop=0, metric=lambda graph: 1).report["verdict"]
    with pytest.raises(regraft.CheckError, match="metric"):
        regraft.quantize(model, data, fast=True, max_drop=0, metric=punishing)
    with pytest.raises(ZeroDivisionError):
        regraft.quantize(model, data, fast=True, max_drop=0, metric=lambda graph: 1 / 0)
    with pytest.raises(ValueError, match="max_drop"):
        regraft.quantize(model, data, metric=punishing)


def test_a_comparison_is_true_if_the_models_agree(model):
    assert regraft.compare(model, regraft.optimize(model), grad=True)
    differing = regraft.compare(model, regraft.prune(model, sparsity=0.5))
    assert not differing
    assert differing["first"]["name"] in str(differing)


def test_run_and_gradients_agree(model, data):
    image = data["image"][:2]
    results = regraft.run(model, [image], grad="image")
    direct = regraft.Interpreter(regraft.gradients(model, "logits", "image")).run({"image": image})
    assert results.keys() == direct.keys() == {"logits", "image.grad"}
    assert all(np.array_equal(results[name], direct[name]) for name in results)


def test_models_come_and_go_as_paths_bytes_and_messages(fashion, model, tmp_path):
    original, filled = onnx.load(fashion / "model.onnx"), onnx.ModelProto()
    regraft.save(regraft.load(original), filled)
    regraft.save(original.SerializeToString(), tmp_path / "model.ron")
    assert filled == original == onnx.load_from_string(regraft.save(tmp_path / "model.ron"))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda m: regraft.load("absent.onnx"), FileNotFoundError, "absent.onnx"),
        (lambda m: regraft.load(b"no model"), ValueError, "model"),
        (lambda m: regraft.load(3), TypeError, "found int"),
        (lambda m: regraft.save(m, "model.bin"), ValueError, "extension"),
        (lambda m: regraft.prune(m), ValueError, "sparsity"),
        (lambda m: regraft.prune(m, sparsity=2), ValueError, "'sparsity': expected a number from 0"),
        (lambda m: regraft.prune(m, sparsty=None), TypeError, "did you mean `sparsity`"),
        (lambda m: regraft.prune(m, sparsity=0.5, skip="nothing"), ValueError, "nothing"),
        (lambda m: regraft.rewrite(m, "fold"), ValueError, "fold-batch-norms"),
        (lambda m: regraft.quantize(m, "absent.npz"), FileNotFoundError, "absent.npz"),
        (lambda m: regraft.evaluate(m, None), ValueError, "needs data"),
        (lambda m: regraft.quantize(m, []), ValueError, "no batches"),
        (lambda m: regraft.quantize(m, [(1, 2, 3)]), ValueError, "3 arrays"),
        (lambda m: regraft.quantize(m, {"image": ["text"]}), TypeError, "`image`"),
        (lambda m: regraft.quantize(m, np.zeros((4, 3))), ValueError, "the input `image`"),
        (lambda m: regraft.create_training_graph(m, weight_bit=4), ValueError, "weight_bits"),
        (lambda m: m.value("absent"), ValueError, "absent"),
    ],
)
def test_faults_are_named(model, call, kind, words):
    with pytest.raises(kind, match=words):
        call(model)

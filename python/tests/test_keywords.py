import inspect
import json
import re
import warnings

import numpy as np
import pytest
import regraft
from test_commands import command

import onnx

FUNCTIONS = ["compress", "optimize", "prune", "quantize", "rewrite", "run", "compare", "evaluate", "inspect"]
FUNCTIONS += ["edit", "diff"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_flag_is_a_typed_keyword(name):
    text = command("eval" if name == "evaluate" else name, "-h").stdout
    flags = set(re.findall(r"^ {2,6}(?:-\w, )?--([\w-]+)", text, re.MULTILINE)) - {
        "help",
        "json",
        "out",
        "pass",
    }
    parameters = inspect.signature(getattr(regraft, name)).parameters.values()
    typed = {each.name.rstrip("_").replace("_", "-") for each in parameters if each.annotation != each.empty}
    assert typed - {"model", "a", "b", "passes", "metric", "rules", "progress"} == flags


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"sparsity": np.float32(0.3), "skip": "stem", "seed": 0}, "--sparsity 0.3 --skip stem --seed 0"),
        (
            {"sparsity": "0.5", "block": "4x4", "pool": "max", "skip": []},
            "--sparsity .5 --block 4x4 --pool max",
        ),
        (
            {"channels": 0.25, "epochs": False, "shape": "image=2x1x28x28"},
            "--channels .25 --shape image=2x1x28x28",
        ),
        (
            {"weight_bits": np.int64(4), "keep_float": ("a", "b"), "ranges": "min-max", "min_sqnr": 3},
            "--weight-bits 4 --keep-float a --keep-float b --ranges min-max --min-sqnr 3",
        ),
        (
            {"epochs": 2, "lr": 1e-3, "optimizer": "sgd", "batch_size": 8, "no_labels": True, "threads": 1},
            "--epochs 2 --lr 1e-3 --optimizer sgd --batch-size 8 --no-labels",
        ),
    ],
)
def test_every_form_of_value_gives_the_recipe_and_the_steps_of_the_command(fashion, keywords, flags):
    model, data = fashion / "model.onnx", fashion / "images.npz"
    printed = command(
        "compress", model, "--data", data, "--dry-run", "--print-recipe", "--json", *flags.split()
    )
    result = regraft.compress(model, data, dry_run=True, print_recipe=True, **keywords)
    assert result.report == json.loads(printed.stdout)
    assert str(result.report) == result.report["recipe"].rstrip()


def test_a_dry_run_changes_and_writes_nothing(model, tmp_path):
    result = regraft.prune(model, sparsity=0.5, dry_run=True, report=tmp_path / "page.html")
    assert "lossy" in [step["promise"] for step in result.report["steps"]]
    assert regraft.save(result) == regraft.save(model)
    assert list(tmp_path.iterdir()) == []


def test_a_page_is_written(model, tmp_path):
    regraft.rewrite(model, "simplify,fold-batch-norms", report=tmp_path / "page.html")
    assert "model → result" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"m_by_n": (2, 4), "global_": True}, "m_by_n cannot be used with global_"),
        ({"weight_only": True, "activation_bits": 4}, "weight_only cannot be used with activation_bits"),
        ({"batch_size": 8}, "batch_size must be used with epochs"),
        ({"weight_bits": 1}, "'weight_bits': expected a number from 2"),
        ({"epochs": 1.5}, "'1.5' for 'epochs'"),
        ({"epochs": 1, "checkpoint": True}, "'checkpoint': expected one value"),
        ({"fast": "yes"}, "'fast': expected True or False"),
        ({"keep_float": True}, "'keep_float'"),
        ({"ranges": "widest"}, "least-error"),
        ({"threads": 0}, "'threads'"),
    ],
)
def test_bad_settings_are_named_by_keyword_before_the_data_is_read(model, data, keywords, words):
    batches = iter([data])
    with pytest.raises(ValueError, match=words):
        regraft.compress(model, batches, **keywords)
    assert next(batches) is data


@pytest.fixture(scope="module")
def spoiled(fashion):
    """The model with a NaN in its last bias."""
    message = onnx.load(fashion / "model.onnx")
    name = next(node for node in message.graph.node if node.op_type == "Gemm").input[2]
    bias = next(tensor for tensor in message.graph.initializer if tensor.name == name)
    bias.CopyFrom(onnx.numpy_helper.from_array(np.float32([np.nan, *range(9)]), name))
    return regraft.load(message)


@pytest.mark.parametrize(
    "call",
    [
        lambda good, bad, data: regraft.run(bad, data),
        lambda good, bad, data: regraft.run(good, data["image"] * np.nan),
        lambda good, bad, data: regraft.compare(good, bad),
        lambda good, bad, data: regraft.evaluate(bad, data),
        lambda good, bad, data: regraft.inspect(bad, quiet=True),
        lambda good, bad, data: regraft.rewrite(bad, "simplify"),
        lambda good, bad, data: regraft.optimize(bad),
    ],
)
def test_a_nan_is_warned_of_at_the_line_of_the_call(model, spoiled, data, call):
    with pytest.warns(regraft.RegraftWarning, match="is NaN at") as caught:
        call(model, spoiled, data)
    assert (caught[0].filename, caught[0].lineno) == (__file__, call.__code__.co_firstlineno)


def test_a_warning_can_be_made_an_error(model, data):
    with warnings.catch_warnings(action="error", category=UserWarning):
        regraft.prune(model, data, sparsity=0.01)
        with pytest.raises(regraft.RegraftWarning, match="poor"):
            regraft.prune(model, data, sparsity=0.95)

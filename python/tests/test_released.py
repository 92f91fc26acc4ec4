"""The released functions, classes and keywords stay. The listing only grows."""

import inspect
import pkgutil
from pathlib import Path

import pytest
import regraft

LISTING = Path(__file__).parents[2] / "tests" / "released" / "python.txt"


@pytest.mark.parametrize("line", LISTING.read_text().splitlines(), ids=lambda line: line.partition("(")[0])
def test_a_released_name_takes_its_arguments(line):
    """A line is a name, and for a function `(positional arguments; keywords)`. Optional ones end in `=`."""
    name, is_function, arguments = line.removesuffix(")").partition("(")
    found = pkgutil.resolve_name(name)
    if not is_function:
        return
    positional, _, keywords = (part.split() for part in arguments.partition(";"))
    signature = inspect.signature(found)
    names = [argument.strip("*=") for argument in positional]
    assert list(signature.bind_partial(*names).arguments) == names
    signature.bind(*(argument for argument in positional if not argument.endswith("=")))
    assert set(keywords) <= signature.parameters.keys()


@pytest.mark.parametrize("create", [regraft.create_training_graph, regraft.create_eval_graph])
def test_the_graphs_of_training_keep_their_options(model, create):
    own = {"scheme": "contrib", "freeze_batch_norm_delay": None, "bessel": True, "device": "cpu"}
    graph = create(model, **own, weight_bits=8, activation_bits=8, keep_float="stem", quant_delay=0)
    assert {node.device for node in graph.nodes if node.op == "FakeQuant"} == {"cpu"}

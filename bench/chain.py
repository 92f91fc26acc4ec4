"""Write a chain of Conv, batch norm and Relu blocks: `chain.py BLOCKS own|shared OUT`."""

import sys

import numpy as np

import onnx
from onnx import helper, numpy_helper

SHAPES = {"weight": (4, 4, 1, 1), "gamma": (4,), "beta": (4,), "mean": (4,), "variance": (4,)}


def chain(blocks: int, shared: bool) -> onnx.ModelProto:
    """Return the model, whose blocks have constants of their own or all read the first one's."""
    random = np.random.default_rng(0)
    nodes, constants = [], []
    for block in range(blocks):
        names = [f"{name}{0 if shared else block}" for name in SHAPES]
        if block == 0 or not shared:
            arrays = (random.uniform(0.1, 0.5, shape).astype(np.float32) for shape in SHAPES.values())
            constants += [numpy_helper.from_array(*pair) for pair in zip(arrays, names, strict=True)]
        nodes += [
            helper.make_node("Conv", [f"x{block}", names[0]], [f"conv{block}"]),
            helper.make_node("BatchNormalization", [f"conv{block}", *names[1:]], [f"norm{block}"]),
            helper.make_node("Relu", [f"norm{block}"], [f"x{block + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, (1, 4, 4, 4)) for i in (0, blocks)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])


if __name__ == "__main__":
    count, kind, out = sys.argv[1:]
    onnx.save(chain(int(count), kind == "shared"), out)

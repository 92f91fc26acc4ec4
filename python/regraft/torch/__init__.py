"""Graphs as PyTorch modules, to train them on any device and on many machines.

    module = regraft.torch.to_module(regraft.create_training_graph(model))
    ...  # any training loop
    small = regraft.rewrite(regraft.torch.from_module(module), "finalize")

It needs the extra `regraft[torch]`.
"""

from ._module import GraphModule, from_module, to_module

__all__ = ["GraphModule", "from_module", "to_module"]

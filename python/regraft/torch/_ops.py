"""The table from regraft's ops to torch's."""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from . import _arithmetic as arithmetic
from . import _gather as gather
from . import _layers as layers
from . import _layout as layout
from . import _quant as quant
from ._call import Call

Op: TypeAlias = Callable[[Call], Tensor | Sequence[Tensor]]


def _plain(function: Callable[..., Tensor]) -> Op:
    return lambda call: function(*call.inputs)


def _folding(function: Callable[[Tensor, Tensor], Tensor]) -> Op:
    return lambda call: functools.reduce(function, call.given())


def _namesakes(module: ModuleType, names: str) -> dict[str, Op]:
    """The ops that `module` has under the same name in lower case, with the same inputs."""
    return {name: _plain(getattr(module, name.lower())) for name in names.split()}


OPS: dict[str, Op] = {
    **_namesakes(torch, "Abs Add Ceil Cos Erf Exp Floor IsNaN Log MatMul Mul Neg Reciprocal"),
    **_namesakes(torch, "Relu Round Sigmoid Sign Sin Sqrt Sub Tanh Where"),
    **_namesakes(functional, "HardSwish Mish Softplus Softsign"),
    "And": _plain(torch.logical_and),
    "ApplyMask": _plain(torch.mul),
    "ArgMax": Call.by_regraft,
    "ArgMin": Call.by_regraft,
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_norm,
    "Cast": lambda c: c.x.to(c.dtype),
    "CastLike": lambda c: c.x.to(c[1].dtype),
    "Clip": arithmetic.clip,
    "Concat": lambda c: torch.cat(c.given(), c.axis(1)),
    "ConstantOfShape": layout.constant_of_shape,
    "Conv": layers.conv,
    "ConvTranspose": layers.conv_transpose,
    "CumSum": arithmetic.cum_sum,
    "DepthToSpace": layout.depth_to_space,
    "DequantizeLinear": quant.dequantize,
    "Div": _plain(arithmetic.divide),
    "Dropout": arithmetic.dropout,
    "DropoutMask": arithmetic.dropout_mask,
    "Einsum": lambda c: torch.einsum(c.attr("equation"), *c.given()),
    "Elu": lambda c: functional.elu(c.x, c.attr("alpha", 1.0)),
    "Equal": _plain(torch.eq),
    "Expand": lambda c: c.x.expand(np.broadcast_shapes(c.x.shape, c[1].tolist())),
    "FakeQuant": quant.fake_quant,
    "Flatten": layout.flatten,
    "Gather": gather.gather,
    "GatherElements": gather.gather_elements,
    "GatherND": gather.gather_nd,
    "Gelu": lambda c: functional.gelu(c.x, approximate=c.attr("approximate", "none")),
    "Gemm": layers.gemm,
    "GlobalAveragePool": arithmetic.global_pool(torch.mean),
    "GlobalMaxPool": arithmetic.global_pool(torch.amax),
    "Greater": _plain(torch.gt),
    "GreaterOrEqual": _plain(torch.ge),
    "GroupNormalization": layers.group_norm,
    "HardSigmoid": lambda c: functional.hardtanh(c.x * c.attr("alpha", 0.2) + c.attr("beta", 0.5), 0, 1),
    "Identity": lambda c: c.x,
    "InstanceNormalization": layers.group_norm,
    "IsInf": Call.by_regraft,
    "LRN": layers.lrn,
    "LayerNormalization": layers.layer_norm,
    "LeakyRelu": lambda c: functional.leaky_relu(c.x, c.attr("alpha", 0.01)),
    "Less": _plain(torch.lt),
    "LessOrEqual": _plain(torch.le),
    "LogSoftmax": arithmetic.softmax(torch.log_softmax),
    "Max": _folding(arithmetic.maximum),
    "MaxPool": layers.max_pool,
    "Mean": lambda c: functools.reduce(torch.add, c.given()) / len(c.inputs),
    "Min": _folding(arithmetic.minimum),
    "Mod": lambda c: c.x.fmod(c[1]) if c.attr("fmod") else c.x.remainder(c[1]),
    "Moments": layers.moments,
    "NonZero": Call.by_regraft,
    "Not": _plain(torch.logical_not),
    "OneHot": gather.one_hot,
    "Or": _plain(torch.logical_or),
    "PRelu": lambda c: torch.where(c.x > 0, c.x, c.x * c[1]),
    "Pad": layout.pad,
    "Pow": lambda c: c.x.pow(c[1]).to(c.x.dtype),
    "RMSNormalization": layers.rms_norm,
    "Range": layout.arange,
    "ReduceL1": arithmetic.reduction(lambda x, axis: x.abs().sum(axis)),
    "ReduceL2": arithmetic.reduction(lambda x, axis: torch.linalg.vector_norm(x, dim=axis)),
    "ReduceLogSumExp": arithmetic.reduction(torch.logsumexp),
    "ReduceMax": arithmetic.reduction(torch.amax),
    "ReduceMean": arithmetic.reduction(arithmetic.mean),
    "ReduceMin": arithmetic.reduction(torch.amin),
    "ReduceProd": arithmetic.reduction(torch.prod),
    "ReduceSum": arithmetic.reduction(torch.sum),
    "ReduceSumSquare": arithmetic.reduction(lambda x, axis: x.square().sum(axis)),
    "Reshape": layout.reshape,
    "Resize": layout.resize,
    "ScaleShift": layers.scale_shift,
    "ScatterElements": gather.scatter_elements,
    "ScatterND": gather.scatter_nd,
    "SelectMByN": Call.by_regraft,
    "SelectMask": Call.by_regraft,
    "Selu": lambda c: functional.elu(c.x, c.attr("alpha", 1.6732632)) * c.attr("gamma", 1.050701),
    "Shape": layout.shape,
    "Size": lambda c: c.x.new_tensor(c.x.numel(), dtype=torch.int64),
    "Slice": layout.cut,
    "Softmax": arithmetic.softmax(torch.softmax),
    "SpaceToDepth": layout.space_to_depth,
    "Split": layout.split,
    "Squeeze": layout.squeeze,
    "StopGradient": _plain(torch.detach),
    "Sum": _folding(torch.add),
    "Switch": _plain(torch.where),
    "Tile": lambda c: c.x.repeat(c[1].tolist()),
    "TopK": arithmetic.top_k,
    "Transpose": lambda c: c.x.permute(c.attr("perm", [*reversed(range(c.x.dim()))])),
    "Trilu": layout.trilu,
    "Unsqueeze": layout.unsqueeze,
    "Upsample": layout.resize,
    "Xor": _plain(torch.logical_xor),
    "ZeroFraction": Call.by_regraft,
}

"""The table from regraft's ops to torch's."""

import functools
from collections.abc import Callable, Sequence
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


OPS: dict[str, Op] = {
    "Abs": _plain(torch.abs),
    "Add": _plain(torch.add),
    "And": _plain(torch.logical_and),
    "ApplyMask": _plain(torch.mul),
    "ArgMax": Call.by_regraft,
    "ArgMin": Call.by_regraft,
    "AveragePool": layers.average_pool,
    "BatchNormalization": layers.batch_norm,
    "Cast": lambda c: c.x.to(c.dtype),
    "CastLike": lambda c: c.x.to(c[1].dtype),
    "Ceil": _plain(torch.ceil),
    "Clip": arithmetic.clip,
    "Concat": lambda c: torch.cat(c.given(), c.axis(1)),
    "ConstantOfShape": layout.constant_of_shape,
    "Conv": layers.conv,
    "ConvTranspose": layers.conv_transpose,
    "Cos": _plain(torch.cos),
    "CumSum": arithmetic.cum_sum,
    "DepthToSpace": layout.depth_to_space,
    "DequantizeLinear": quant.dequantize,
    "Div": _plain(arithmetic.divide),
    "Dropout": arithmetic.dropout,
    "DropoutMask": arithmetic.dropout_mask,
    "Einsum": lambda c: torch.einsum(c.attr("equation"), *c.given()),
    "Elu": lambda c: functional.elu(c.x, c.attr("alpha", 1.0)),
    "Equal": _plain(torch.eq),
    "Erf": _plain(torch.erf),
    "Exp": _plain(torch.exp),
    "Expand": lambda c: c.x.expand(np.broadcast_shapes(c.x.shape, c[1].tolist())),
    "FakeQuant": quant.fake_quant,
    "Flatten": layout.flatten,
    "Floor": _plain(torch.floor),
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
    "HardSwish": _plain(functional.hardswish),
    "Identity": lambda c: c.x,
    "InstanceNormalization": layers.group_norm,
    "IsInf": Call.by_regraft,
    "IsNaN": _plain(torch.isnan),
    "LRN": layers.lrn,
    "LayerNormalization": layers.layer_norm,
    "LeakyRelu": lambda c: functional.leaky_relu(c.x, c.attr("alpha", 0.01)),
    "Less": _plain(torch.lt),
    "LessOrEqual": _plain(torch.le),
    "Log": _plain(torch.log),
    "LogSoftmax": arithmetic.softmax(torch.log_softmax),
    "MatMul": _plain(torch.matmul),
    "Max": _folding(arithmetic.maximum),
    "MaxPool": layers.max_pool,
    "Mean": lambda c: functools.reduce(torch.add, c.given()) / len(c.inputs),
    "Min": _folding(arithmetic.minimum),
    "Mish": _plain(functional.mish),
    "Mod": lambda c: c.x.fmod(c[1]) if c.attr("fmod") else c.x.remainder(c[1]),
    "Moments": layers.moments,
    "Mul": _plain(torch.mul),
    "Neg": _plain(torch.neg),
    "NonZero": Call.by_regraft,
    "Not": _plain(torch.logical_not),
    "OneHot": gather.one_hot,
    "Or": _plain(torch.logical_or),
    "PRelu": lambda c: torch.where(c.x > 0, c.x, c.x * c[1]),
    "Pad": layout.pad,
    "Pow": lambda c: c.x.pow(c[1]).to(c.x.dtype),
    "RMSNormalization": layers.rms_norm,
    "Range": layout.arange,
    "Reciprocal": _plain(torch.reciprocal),
    "ReduceL1": arithmetic.reduction(lambda x, axis: x.abs().sum(axis)),
    "ReduceL2": arithmetic.reduction(lambda x, axis: torch.linalg.vector_norm(x, dim=axis)),
    "ReduceLogSumExp": arithmetic.reduction(torch.logsumexp),
    "ReduceMax": arithmetic.reduction(torch.amax),
    "ReduceMean": arithmetic.reduction(arithmetic.mean),
    "ReduceMin": arithmetic.reduction(torch.amin),
    "ReduceProd": arithmetic.reduction(torch.prod),
    "ReduceSum": arithmetic.reduction(torch.sum),
    "ReduceSumSquare": arithmetic.reduction(lambda x, axis: x.square().sum(axis)),
    "Relu": _plain(torch.relu),
    "Reshape": layout.reshape,
    "Resize": layout.resize,
    "Round": _plain(torch.round),
    "ScaleShift": layers.scale_shift,
    "ScatterElements": gather.scatter_elements,
    "ScatterND": gather.scatter_nd,
    "SelectMByN": Call.by_regraft,
    "SelectMask": Call.by_regraft,
    "Selu": lambda c: functional.elu(c.x, c.attr("alpha", 1.6732632)) * c.attr("gamma", 1.050701),
    "Shape": layout.shape,
    "Sigmoid": _plain(torch.sigmoid),
    "Sign": _plain(torch.sign),
    "Sin": _plain(torch.sin),
    "Size": lambda c: c.x.new_tensor(c.x.numel(), dtype=torch.int64),
    "Slice": layout.cut,
    "Softmax": arithmetic.softmax(torch.softmax),
    "Softplus": _plain(functional.softplus),
    "Softsign": _plain(functional.softsign),
    "SpaceToDepth": layout.space_to_depth,
    "Split": layout.split,
    "Sqrt": _plain(torch.sqrt),
    "Squeeze": layout.squeeze,
    "StopGradient": _plain(torch.detach),
    "Sub": _plain(torch.sub),
    "Sum": _folding(torch.add),
    "Switch": _plain(torch.where),
    "Tanh": _plain(torch.tanh),
    "Tile": lambda c: c.x.repeat(c[1].tolist()),
    "TopK": arithmetic.top_k,
    "Transpose": lambda c: c.x.permute(c.attr("perm", [*reversed(range(c.x.dim()))])),
    "Trilu": layout.trilu,
    "Unsqueeze": layout.unsqueeze,
    "Upsample": layout.resize,
    "Where": _plain(torch.where),
    "Xor": _plain(torch.logical_xor),
    "ZeroFraction": Call.by_regraft,
}

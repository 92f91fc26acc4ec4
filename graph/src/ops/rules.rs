//! Which shape rule each kind of op has.

use super::{
    Call, OpKind, Result, View, conv, einsum, elementwise, gather, grad, grid, index, linear, mask, norm,
    pool, quant, recurrent, reduce, reshape, resize, search,
};
use crate::fact::MOST_AXES;
use crate::{DType, Dim, Fact, OpError};

/// The facts of an op's outputs. For constant inputs, success means that a kernel can trust their shapes.
pub fn infer(call: &Call) -> Result<Vec<Fact>> {
    use OpKind::*;
    let one = |fact: Result<Fact>| fact.map(|fact| vec![fact]);
    let facts = match call.op.kind() {
        Abs | Neg | Sqrt | Exp | Log | Reciprocal | Erf | Tanh | Sigmoid | Relu | LeakyRelu | HardSigmoid
        | HardSwish | Floor | Ceil | Round | Sign | Not | Sin | Cos | Elu | Selu | Gelu | Mish | Softplus
        | IsInf | IsNaN => one(elementwise::unary(call)),
        Clip => one(elementwise::clip(call)),
        PRelu => one(elementwise::prelu(call)),
        Identity => one(call.input(0).cloned()),
        Switch => one(elementwise::switch(call)),
        StopGradient => one(call.input(0).map(Fact::without_contents)),
        Dropout => elementwise::dropout(call),
        Cast | CastLike => one(elementwise::cast(call)),
        Add | Sub | Mul | Div | Pow | Mod | Min | Max | Sum | Mean | Equal | Less | LessOrEqual | Greater
        | GreaterOrEqual | And | Or | Xor | Where | ApplyMask => one(elementwise::broadcasting(call)),
        Constant => one(reshape::constant(call)),
        ConstantOfShape => one(reshape::constant_of_shape(call)),
        Shape => one(reshape::shape(call)),
        Size => one(reshape::size(call)),
        Reshape => one(reshape::reshape(call)),
        Flatten => one(reshape::flatten(call)),
        Squeeze => one(reshape::squeeze(call)),
        Unsqueeze => one(reshape::unsqueeze(call)),
        Expand => one(reshape::expand(call)),
        Transpose => one(index::transpose(call)),
        Concat => one(index::concat(call)),
        Slice => one(index::slice(call)),
        Split => index::split(call),
        Range => one(reshape::range(call)),
        Gather => one(gather::gather(call)),
        GatherElements => one(gather::gather_elements(call)),
        GatherND => one(gather::gather_nd(call)),
        ScatterElements | ScatterND => one(gather::scatter(call)),
        OneHot => one(gather::one_hot(call)),
        Pad => one(grid::pad(call)),
        Tile => one(grid::tile(call)),
        Trilu => one(grid::trilu(call)),
        DepthToSpace | SpaceToDepth => one(grid::blocks(call)),
        Resize | Upsample => one(resize::resize(call)),
        ArgMax | ArgMin => one(search::arg_extreme(call)),
        TopK => search::top_k(call),
        NonZero => one(search::non_zero(call)),
        ReduceSum | ReduceMean | ReduceMax | ReduceMin | ReduceProd | ReduceL1 | ReduceL2
        | ReduceSumSquare | ReduceLogSumExp | GlobalAveragePool | GlobalMaxPool => one(reduce::reduce(call)),
        CumSum => one(reduce::cum_sum(call)),
        LayerNormalization | RMSNormalization | InstanceNormalization | GroupNormalization => {
            norm::norm(call)
        }
        LRN => one(norm::lrn(call)),
        LSTM | GRU => recurrent::recurrent(call),
        Einsum => one(einsum::einsum(call)),
        Softmax | LogSoftmax => one(reduce::softmax(call)),
        Conv | ConvInteger => one(conv::conv(call)),
        ConvTranspose => one(conv::conv_transpose(call)),
        MaxPool | AveragePool => pool::pool(call),
        Gemm => one(linear::gemm(call)),
        MatMul | MatMulInteger => one(linear::matmul(call)),
        BatchNormalization => linear::batch_norm(call),
        Moments => one(linear::moments(call)),
        ScaleShift => one(linear::scale_shift(call)),
        Grad => one(grad::grad(call)),
        QuantizeLinear | DequantizeLinear => one(quant::quantize(call)),
        DynamicQuantizeLinear => quant::dynamic(call),
        FakeQuant => one(quant::fake_quant(call)),
        SelectMask => mask::select_mask(call),
        SelectMByN => one(mask::select_m_by_n(call)),
        DropoutMask => one(mask::dropout_mask(call)),
        ZeroFraction => one(mask::zero_fraction(call)),
        If | Loop => Err(OpError::Unsupported("a subgraph apart from its graph".into())),
        Custom { definition } => return definition.infer(call),
        Other { .. } => Err(OpError::Unsupported("this op".into())),
    };
    match facts {
        Err(OpError::Unknown(_)) => Ok((0..call.outputs.max(1)).map(|slot| vague(call, slot)).collect()),
        Ok(facts) if facts.iter().any(|fact| fact.rank() > Some(MOST_AXES)) => {
            Err(OpError::Invalid(format!("its result would have more than {MOST_AXES} axes")))
        }
        facts => facts,
    }
}

/// What can be said of an output when its shape rule lacks something.
fn vague(call: &Call, slot: usize) -> Fact {
    use OpKind::*;
    let keeps_rank = match call.op.kind() {
        Slice | Split | Pad | Tile | Resize | Upsample | CumSum | Conv | ConvTranspose | ConvInteger => true,
        kind => super::Reduce::KINDS.contains(kind) && call.op.int("keepdims") != Some(0),
    };
    let rank = call.optional(0).and_then(Fact::rank).filter(|_| keeps_rank);
    Fact::shaped(output_type(call, slot), rank.map(|rank| vec![Dim::Unknown; rank]))
}

/// The element type of an op's output.
pub(super) fn output_type(call: &Call, slot: usize) -> DType {
    use OpKind::*;
    let of_input = |slot| call.optional(slot).map(Fact::dtype);
    let of_attr = |name| call.op.int(name).and_then(DType::from_code);
    let dtype = match (call.op.kind(), slot) {
        (Equal | Less | LessOrEqual | Greater | GreaterOrEqual | IsInf | IsNaN, _) => Some(DType::Bool),
        (Dropout, 1) if call.opset >= 10 => Some(DType::Bool),
        (Shape | Size | ArgMax | ArgMin | NonZero, _) | (TopK | MaxPool, 1) => Some(DType::I64),
        (ConvInteger | MatMulInteger, _) => Some(DType::I32),
        (Cast, _) => of_attr("to"),
        (CastLike | Where | Switch | RMSNormalization, _) => of_input(1),
        (OneHot, _) => of_input(2),
        (BatchNormalization, 1..) => of_input(3),
        (LayerNormalization, 1..) => of_attr("stash_type").or(Some(DType::F32)),
        (ConstantOfShape, _) => Some(call.op.tensor("value").map_or(DType::F32, |value| value.dtype())),
        (QuantizeLinear, _) => of_input(2).or(of_attr("output_dtype")).or(Some(DType::U8)),
        (DequantizeLinear, _) => of_attr("output_dtype").or(of_input(1)),
        (DynamicQuantizeLinear, 0 | 2) => Some(DType::U8),
        _ => of_input(0),
    };
    dtype.unwrap_or_default()
}

//! Ops: their kinds, typed views of their settings, and their shape rules.
//!
//! Each family has a file with its views and rules. A view knows the defaults and the opset, so no other
//! code asks whether `axes` is an attribute or an input.

mod call;
mod elementwise;
mod grad;
mod index;
mod kind;
mod linear;
mod mask;
mod op;
mod quant;
mod reduce;
mod reshape;
mod window;

pub use call::{Call, View};
pub use elementwise::{Activation, Clip};
pub use grad::Grad;
pub use index::{Concat, Gather, Slice, Stride, Transpose};
pub use kind::OpKind;
pub use linear::{BatchNorm, Gemm};
pub use mask::{DropoutMask, SelectMByN, SelectMask};
pub use op::{Attr, Op};
pub use quant::{FakeQuant, Grid, Quantize, Rounding};
pub use reduce::{Reduce, Softmax};
pub use window::{Axis, Conv, ConvTranspose, Pool};

use crate::{DType, Fact, OpError};

type Result<T> = std::result::Result<T, OpError>;

/// The facts of an op's outputs. For constant inputs, success means that a kernel can trust their shapes.
pub fn infer(call: &Call) -> Result<Vec<Fact>> {
    use OpKind::*;
    let one = |fact: Result<Fact>| fact.map(|fact| vec![fact]);
    let facts = match call.op.kind() {
        Abs | Neg | Sqrt | Exp | Log | Reciprocal | Erf | Tanh | Sigmoid | Relu | LeakyRelu | HardSigmoid
        | HardSwish | Floor | Ceil | Round | Sign | Not => one(elementwise::unary(call)),
        Clip => one(elementwise::clip(call)),
        Identity => one(call.input(0).cloned()),
        Switch => one(elementwise::switch(call)),
        StopGradient => one(call.input(0).map(Fact::without_contents)),
        Dropout => elementwise::dropout(call),
        Cast | CastLike => one(elementwise::cast(call)),
        Add | Sub | Mul | Div | Pow | Mod | Min | Max | Sum | Equal | Less | LessOrEqual | Greater
        | GreaterOrEqual | And | Or | Where | ApplyMask => one(elementwise::broadcasting(call)),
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
        Gather => one(index::gather(call)),
        ReduceSum | ReduceMean | ReduceMax | ReduceMin | GlobalAveragePool | GlobalMaxPool => {
            one(reduce::reduce(call))
        }
        Softmax | LogSoftmax => one(reduce::softmax(call)),
        Conv => one(window::conv(call)),
        ConvTranspose => one(window::conv_transpose(call)),
        MaxPool | AveragePool => window::pool(call),
        Gemm => one(linear::gemm(call)),
        MatMul => one(linear::matmul(call)),
        BatchNormalization => linear::batch_norm(call),
        Moments => one(linear::moments(call)),
        ScaleShift => one(linear::scale_shift(call)),
        Grad => one(grad::grad(call)),
        QuantizeLinear | DequantizeLinear => one(quant::quantize(call)),
        FakeQuant => one(quant::fake_quant(call)),
        SelectMask => mask::select_mask(call),
        SelectMByN => one(mask::select_m_by_n(call)),
        DropoutMask => one(mask::dropout_mask(call)),
        ZeroFraction => one(mask::zero_fraction(call)),
        Other { .. } => Err(OpError::Unsupported("this op".into())),
    };
    match facts {
        Err(OpError::Unknown(_)) => Ok(vec![Fact::shaped(result_type(call), None)]),
        facts => facts,
    }
}

/// The element type of an op's first output.
fn result_type(call: &Call) -> DType {
    use OpKind::*;
    let of_input = |slot| call.optional(slot).map(Fact::dtype);
    let of_attr = |name| call.op.int(name).and_then(DType::from_code);
    let dtype = match call.op.kind() {
        Equal | Less | LessOrEqual | Greater | GreaterOrEqual => Some(DType::Bool),
        Shape | Size => Some(DType::I64),
        Cast => of_attr("to"),
        CastLike | Where | Switch => of_input(1),
        ConstantOfShape => Some(call.op.tensor("value").map_or(DType::F32, |value| value.dtype())),
        QuantizeLinear => of_input(2).or(of_attr("output_dtype")).or(Some(DType::U8)),
        DequantizeLinear => of_attr("output_dtype").or(of_input(1)),
        _ => of_input(0),
    };
    dtype.unwrap_or_default()
}

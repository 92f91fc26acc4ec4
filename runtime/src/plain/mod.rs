//! One plain kernel for each op, for every element type.
//!
//! Floats are computed in f64 and integers in i128, and rounded or wrapped once at the end. The op's shape
//! rule has accepted the inputs before a kernel sees them.

mod elementwise;
mod grad;
mod index;
mod linear;
mod mask;
mod quant;
mod reduce;
mod window;

use regraft_graph::ops::Call;
use regraft_graph::{DType, Fact, OpError, OpKind, Tensor};

use crate::checked_shape;

type Result<T> = std::result::Result<T, OpError>;

/// Computes an op whose inputs are constants, and whose outputs have these facts.
pub(crate) fn run(call: &Call, facts: &[Fact]) -> Result<Vec<Tensor>> {
    use OpKind::*;
    if let Some(tensor) = facts[0].constant() {
        return Ok(vec![tensor.clone()]);
    }
    let out = &Out { dtype: facts[0].dtype(), shape: checked_shape(&facts[0])? };
    let tensor = match call.op.kind() {
        BatchNormalization => return linear::batch_norm(call, out),
        Dropout => return elementwise::dropout(call, &facts[1]),
        SelectMask => return mask::select(call, out),
        _ if out.len() == 0 && call.outputs <= 1 => {
            Tensor::full(out.dtype, &out.shape, 0.0).map_err(Into::into)
        }
        Abs | Neg | Sqrt | Exp | Log | Reciprocal | Erf | Tanh | Sigmoid | Floor | Ceil | Round | Sign
        | Not => elementwise::unary(call, out),
        LeakyRelu | HardSigmoid | HardSwish => elementwise::activation(call, out),
        Clip | Relu => elementwise::clip(call, out),
        Cast | CastLike | StopGradient => Ok(call.tensor(0)?.cast(out.dtype)?),
        Add | Sub | Mul | Div | Pow | Mod | Min | Max | Sum | And | Or | ApplyMask => {
            elementwise::arithmetic(call, out)
        }
        Equal | Less | LessOrEqual | Greater | GreaterOrEqual => elementwise::comparison(call, out),
        Where => index::select(call, out),
        ConstantOfShape => index::fill(call, out),
        Expand => index::expand(call.tensor(0)?, &out.shape),
        Transpose => index::transpose(call, out),
        Concat => index::concat(call, out),
        Slice => Ok(call.tensor(0)?.take(&out.shape, &index::sliced(call)?)?),
        Gather => Ok(call.tensor(0)?.take(&out.shape, &index::gathered(call)?)?),
        ReduceSum | ReduceMean | ReduceMax | ReduceMin | GlobalAveragePool | GlobalMaxPool => {
            reduce::reduce(call, out)
        }
        Softmax | LogSoftmax => reduce::softmax(call, out),
        Conv | ConvTranspose => window::conv(call, out),
        MaxPool => return window::max_pool(call, out),
        AveragePool => window::average_pool(call, out),
        Gemm => linear::gemm(call, out),
        MatMul => linear::matmul(call, out),
        Moments => linear::channel_moments(call, out),
        ScaleShift => linear::scale_shift(call, out),
        Grad => grad::grad(call, out),
        QuantizeLinear => quant::quantize(call, out),
        DequantizeLinear => quant::dequantize(call, out),
        FakeQuant => quant::fake_quant(call, out),
        SelectMByN => mask::m_by_n(call, out),
        DropoutMask => mask::dropout(call, out),
        ZeroFraction => mask::zero_fraction(call),
        // Constant, Identity, Switch, Shape and the reshapes are computed by their shape rules.
        _ => Err(OpError::Unsupported("this op".into())),
    };
    Ok(vec![tensor?])
}

/// The type and shape of the tensor that a kernel returns.
struct Out {
    dtype: DType,
    shape: Vec<usize>,
}

impl Out {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn floats(&self, values: impl IntoIterator<Item = f64>) -> Result<Tensor> {
        Ok(Tensor::from_floats(self.dtype, &self.shape, &values.into_iter().collect::<Vec<_>>())?)
    }

    fn ints(&self, values: impl IntoIterator<Item = i128>) -> Result<Tensor> {
        Ok(Tensor::from_ints(self.dtype, &self.shape, &values.into_iter().collect::<Vec<_>>())?)
    }
}

fn floats(call: &Call, slot: usize) -> Result<Vec<f64>> {
    Ok(call.tensor(slot)?.to_floats()?)
}

/// The distance between neighbours along each axis of a row-major tensor.
fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Every sum of one offset from each axis, in row-major order.
fn positions(axes: impl IntoIterator<Item = Vec<usize>>) -> Vec<usize> {
    axes.into_iter().fold(vec![0], |outer, offsets| {
        outer.into_iter().flat_map(|start| offsets.iter().map(move |offset| start + offset)).collect()
    })
}

/// The offsets of `count` indices that lie `stride` apart.
fn steps(count: usize, stride: usize) -> Vec<usize> {
    (0..count).map(|index| index * stride).collect()
}

/// For each element of a tensor of shape `to`, the element of shape `from` that broadcasts to it.
fn broadcast_positions(from: &[usize], to: &[usize]) -> Vec<usize> {
    let from = [&vec![1; to.len() - from.len()], from].concat();
    let strides = strides(&from);
    positions((0..to.len()).map(|axis| steps(to[axis], if from[axis] == 1 { 0 } else { strides[axis] })))
}

/// For each element of `shape`, its index along `axis`; all 0 without one.
fn indices_along(shape: &[usize], axis: Option<usize>) -> impl Iterator<Item = usize> + use<> {
    let (size, stride) = axis.map_or((1, 1), |axis| (shape[axis], strides(shape)[axis]));
    (0..shape.iter().product()).map(move |position: usize| position / stride % size)
}

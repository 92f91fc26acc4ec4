//! Kernels that only move elements. Each works out which position of its input every result comes from.

use regraft_graph::ops::{Call, Concat, Gather, Slice, Transpose, View};
use regraft_graph::{OpError, Tensor};

use super::{Out, Result, broadcast_positions, positions, steps, strides};

pub(super) fn expand(x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if x.shape() == shape {
        Ok(x.clone())
    } else {
        Ok(x.take(shape, &broadcast_positions(x.shape(), shape))?)
    }
}

pub(super) fn fill(call: &Call, out: &Out) -> Result<Tensor> {
    let value = call.op.tensor("value").map_or(Ok(Tensor::scalar(0f32)), |value| value.reshape(&[]))?;
    expand(&value, &out.shape)
}

pub(super) fn transpose(call: &Call, out: &Out) -> Result<Tensor> {
    permute(call.tensor(0)?, &Transpose::of(call)?.perm)?.reshape(&out.shape).map_err(Into::into)
}

pub(super) fn permute(x: &Tensor, perm: &[usize]) -> Result<Tensor> {
    let (strides, shape) = (strides(x.shape()), perm.iter().map(|&axis| x.shape()[axis]).collect::<Vec<_>>());
    Ok(x.take(&shape, &positions(perm.iter().map(|&axis| steps(x.shape()[axis], strides[axis]))))?)
}

/// The positions in `shape` whose index along each axis is one of `indices(axis)`.
fn picked(shape: &[usize], indices: impl Fn(usize) -> Vec<usize>) -> Vec<usize> {
    let strides = strides(shape);
    positions((0..shape.len()).map(|axis| indices(axis).iter().map(|index| index * strides[axis]).collect()))
}

/// The positions of input 0 that a Slice takes.
pub(super) fn sliced(call: &Call) -> Result<Vec<usize>> {
    let (shape, slice) = (call.sizes(0)?, Slice::of(call)?);
    Ok(picked(&shape, |axis| slice.along(axis, shape[axis]).indices().collect()))
}

/// The positions of input 0 that a Gather takes.
pub(super) fn gathered(call: &Call) -> Result<Vec<usize>> {
    let (shape, Gather { axis }) = (call.sizes(0)?, Gather::of(call)?);
    let indices = Gather::indices(call, 1, shape[axis])?;
    Ok(picked(&shape, |each| if each == axis { indices.clone() } else { steps(shape[each], 1) }))
}

/// The elements of all `parts`, one part after the other.
fn chain(parts: &[&Tensor]) -> Result<Tensor> {
    let dtype = parts[0].dtype();
    if dtype.bits() < 8 {
        return Err(OpError::Unsupported(format!("the element type {dtype}")));
    }
    let bytes = parts.iter().map(|part| part.bytes()).collect::<Vec<_>>().concat();
    Ok(Tensor::from_bytes(dtype, &[parts.iter().map(|part| part.len()).sum()], bytes.into())?)
}

pub(super) fn concat(call: &Call, out: &Out) -> Result<Tensor> {
    let parts = (0..call.inputs.len()).map(|slot| call.tensor(slot)).collect::<Result<Vec<_>>>()?;
    let rows: usize = out.shape[..Concat::of(call)?.axis].iter().product();
    let mut order = Vec::with_capacity(out.len());
    for row in 0..rows {
        let mut start = 0;
        for part in &parts {
            let width = part.len() / rows;
            order.extend(start + row * width..start + (row + 1) * width);
            start += part.len();
        }
    }
    Ok(chain(&parts)?.take(&out.shape, &order)?)
}

pub(super) fn select(call: &Call, out: &Out) -> Result<Tensor> {
    let (condition, a, b) = (expand(call.tensor(0)?, &out.shape)?, call.tensor(1)?, call.tensor(2)?);
    let choices = broadcast_positions(a.shape(), &out.shape)
        .into_iter()
        .zip(broadcast_positions(b.shape(), &out.shape));
    let chosen = condition
        .as_slice::<bool>()?
        .iter()
        .zip(choices)
        .map(|(&first, (i, j))| if first { i } else { a.len() + j });
    Ok(chain(&[a, b])?.take(&out.shape, &chosen.collect::<Vec<_>>())?)
}

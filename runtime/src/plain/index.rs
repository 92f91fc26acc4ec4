//! Kernels that fill, join or choose between tensors.

use ndarray::Axis;
use regraft_graph::Tensor;
use regraft_graph::ops::{Call, Concat, OneHot, View};

use super::arrays::along;
use super::moves::expand;
use super::{Out, Result, floats, unsupported};

pub(super) fn fill(call: &Call, out: &Out) -> Result<Tensor> {
    let value = call.op.tensor("value").map_or(Ok(Tensor::scalar(0f32)), |value| value.reshape(&[]))?;
    expand(&value, &out.shape)
}

pub(super) fn range(call: &Call, out: &Out) -> Result<Tensor> {
    if out.dtype.is_float() {
        let (start, step) = (call.tensor(0)?.item()?, call.tensor(2)?.item()?);
        return out.floats((0..out.len()).map(|i| start + i as f64 * step));
    }
    let (start, step) = (call.tensor(0)?.to_ints()?[0], call.tensor(2)?.to_ints()?[0]);
    out.ints((0..out.len() as i128).map(|i| start + i * step))
}

/// Cuts each of `parts` into `rows` pieces, and joins the first pieces, then the second ones, and so on.
pub(crate) fn interleave(parts: &[&Tensor], rows: usize, shape: &[usize]) -> Result<Tensor> {
    let dtype = parts[0].dtype();
    if dtype.bits() < 8 {
        return Err(unsupported(dtype));
    }
    let parts: Vec<_> = parts.iter().map(|part| part.bytes()).collect();
    let mut bytes = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for row in 0..rows {
        for part in &parts {
            let width = part.len() / rows;
            bytes.extend_from_slice(&part[row * width..][..width]);
        }
    }
    Ok(Tensor::from_bytes(dtype, shape, bytes.into())?)
}

/// The elements of `a` and then those of `b`, as one vector.
pub(super) fn chain(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    interleave(&[a, b], 1, &[a.len() + b.len()])
}

pub(super) fn concat(call: &Call, out: &Out) -> Result<Tensor> {
    interleave(&call.tensors()?, out.shape[..Concat::of(call)?.axis].iter().product(), &out.shape)
}

pub(super) fn select(call: &Call, out: &Out) -> Result<Tensor> {
    let [condition, a, b] = [0, 1, 2].map(|slot| expand(call.tensor(slot)?, &out.shape));
    let (condition, len) = (condition?, out.len());
    let chosen =
        condition.as_slice::<bool>()?.iter().zip(0..).map(|(&first, i)| if first { i } else { len + i });
    Ok(chain(&a?, &b?)?.take(&out.shape, &chosen.collect::<Vec<_>>())?)
}

pub(super) fn trilu(call: &Call, out: &Out) -> Result<Tensor> {
    let shift = call.item_or(1, 0.0)?;
    let [rows, cols] = [2, 1].map(|back| out.shape[out.shape.len() - back]);
    let (upper, len) = (call.op.int("upper") != Some(0), out.len());
    let source = |at: usize| {
        let diagonal = (at % cols) as f64 - (at / cols % rows) as f64;
        if diagonal == shift || (diagonal > shift) == upper { at } else { len }
    };
    let with_zero = chain(call.tensor(0)?, &Tensor::full(out.dtype, &[], 0.0)?)?;
    Ok(with_zero.take(&out.shape, &(0..len).map(source).collect::<Vec<_>>())?)
}

/// For each element of a OneHot's result, 1 if it is on and else 0.
pub(super) fn hot(call: &Call, shape: &[usize]) -> Result<Vec<usize>> {
    let OneHot { axis } = OneHot::of(call)?;
    let (depth, mut hot) = (shape[axis] as f64, vec![0; shape.iter().product()]);
    let indices = floats(call, 0)?.into_iter().map(f64::trunc);
    for (index, mut lane) in indices.zip(along(axis..=axis, shape, &mut hot)?.lanes_mut(Axis(1))) {
        let index = if index < 0.0 { index + depth } else { index };
        if (0.0..depth).contains(&index) {
            lane[index as usize] = 1;
        }
    }
    Ok(hot)
}

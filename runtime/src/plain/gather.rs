//! Kernels that read or write single elements, at the positions that a tensor of indices names.

use regraft_graph::ops::{Call, Gather, GatherNd, Scatter, View};
use regraft_graph::{OpKind, Tensor};

use super::elementwise::{max, min};
use super::index::chain;
use super::{Out, Result, floats, positions, steps, strides};

/// The positions in input 0 that the indices in input 1 name.
pub(super) fn named(call: &Call) -> Result<Vec<usize>> {
    let (shape, picks) = (call.sizes(0)?, call.sizes(1)?);
    let strides = strides(&shape);
    if matches!(call.op.kind(), OpKind::GatherElements | OpKind::ScatterElements) {
        let Gather { axis, .. } = Gather::of(call)?;
        let others = (0..shape.len()).map(|i| steps(picks[i], if i == axis { 0 } else { strides[i] }));
        let pairs = positions(others).into_iter().zip(Gather::indices(call, 1, shape[axis])?);
        return Ok(pairs.map(|(start, index)| start + index * strides[axis]).collect());
    }
    let (GatherNd { batch_axes, indexed_axes }, indices) = (GatherNd::of(call)?, call.tensor(1)?.to_ints()?);
    let slice: usize = shape[batch_axes + indexed_axes..].iter().product();
    let batches = (0..picks.len() - 1).map(|i| steps(picks[i], if i < batch_axes { strides[i] } else { 0 }));
    let mut named = Vec::new();
    for (tuple, mut start) in positions(batches).into_iter().enumerate() {
        for (&index, axis) in indices[tuple * indexed_axes..][..indexed_axes].iter().zip(batch_axes..) {
            start += Gather::index(index, shape[axis])? * strides[axis];
        }
        named.extend(start..start + slice);
    }
    Ok(named)
}

pub(super) fn scatter(call: &Call, out: &Out) -> Result<Tensor> {
    fn combine<T: Copy>(mut data: Vec<T>, targets: &[usize], updates: Vec<T>, f: fn(T, T) -> T) -> Vec<T> {
        targets.iter().zip(updates).for_each(|(&at, update)| data[at] = f(data[at], update));
        data
    }
    let (how, targets, data, updates) = (Scatter::of(call)?, named(call)?, call.tensor(0)?, call.tensor(2)?);
    if how == Scatter::Replace {
        let (kept, written) = ((0..data.len()).collect(), (data.len()..data.len() + targets.len()).collect());
        return Ok(chain(data, updates)?.take(&out.shape, &combine(kept, &targets, written, |_, new| new))?);
    }
    let counted = vec![u32::from(how == Scatter::Mean); targets.len()];
    let counts = combine(vec![1; data.len()], &targets, counted, u32::saturating_add);
    if out.dtype.is_float() {
        let f: fn(f64, f64) -> f64 = match how {
            Scatter::Mul => |a, b| a * b,
            Scatter::Max => max,
            Scatter::Min => min,
            _ => |a, b| a + b,
        };
        let totals = combine(floats(call, 0)?, &targets, floats(call, 2)?, f);
        return out.floats(totals.into_iter().zip(counts).map(|(total, count)| total / f64::from(count)));
    }
    let f = match how {
        Scatter::Mul => i128::wrapping_mul,
        Scatter::Max => i128::max,
        Scatter::Min => i128::min,
        _ => i128::wrapping_add,
    };
    let totals = combine(data.to_ints()?, &targets, updates.to_ints()?, f);
    out.ints(totals.into_iter().zip(counts).map(|(total, count)| total.div_euclid(count.into())))
}

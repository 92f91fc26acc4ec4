//! Kernels that find the places of extreme or non-zero elements.

use std::cmp::Ordering;

use regraft_graph::Tensor;
use regraft_graph::ops::{Call, Ranking, View};

use super::{Out, Result, floats, strides};

/// The positions in input 0 of the best elements along the ranking's axis, laid out as a result of `len`.
pub(super) fn best(call: &Call, len: usize) -> Result<Vec<usize>> {
    let (x, Ranking { axis, largest, last_wins }) = (call.tensor(0)?, Ranking::of(call)?);
    let keys =
        if x.dtype().is_float() { x.to_floats()?.into_iter().map(key).collect() } else { x.to_ints()? };
    let flipped = |order: Ordering, flip| if flip { order.reverse() } else { order };
    let order =
        |a: &usize, b: &usize| flipped(keys[*a].cmp(&keys[*b]), largest).then(flipped(a.cmp(b), last_wins));

    let (size, inner) = (x.shape()[axis], strides(x.shape())[axis]);
    let (k, mut best) = (len / (x.len() / size), vec![0; len]);
    for line in 0..len / k {
        let position = |index, size| (line / inner * size + index) * inner + line % inner;
        let mut lane: Vec<_> = (0..size).map(|index| position(index, size)).collect();
        lane.select_nth_unstable_by(k - 1, order);
        lane[..k].sort_unstable_by(order);
        (0..k).for_each(|place| best[position(place, k)] = lane[place]);
    }
    Ok(best)
}

/// An integer that orders as the float does, with both zeros equal and NaN above all.
fn key(x: f64) -> i128 {
    let size = i128::from(x.abs().to_bits());
    if x < 0.0 { -size } else { size }
}

/// The indices of the best elements, and for a TopK those elements before them.
pub(super) fn rank(call: &Call, outs: &[Out]) -> Result<Vec<Tensor>> {
    let (x, Ranking { axis, .. }, out) = (call.tensor(0)?, Ranking::of(call)?, &outs[0]);
    let (best, inner) = (best(call, out.len())?, strides(x.shape())[axis]);
    let indices = Tensor::from_fn(&out.shape, |i| (best[i] / inner % x.shape()[axis]) as i64);
    Ok(if outs.len() == 1 { vec![indices] } else { vec![x.take(&out.shape, &best)?, indices] })
}

pub(super) fn non_zero(call: &Call, out: &Out) -> Result<Tensor> {
    let (x, shape) = (floats(call, 0)?, call.sizes(0)?);
    let (found, strides) = ((0..x.len()).filter(|&at| x[at] != 0.0).collect::<Vec<_>>(), strides(&shape));
    Ok(Tensor::from_fn(&out.shape, |i| {
        let axis = i / found.len();
        (found[i % found.len()] / strides[axis] % shape[axis]) as i64
    }))
}

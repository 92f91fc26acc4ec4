//! Kernels that combine elements along axes.

use regraft_graph::ops::{Call, Reduce, Softmax, View};
use regraft_graph::{OpKind, Tensor};

use super::elementwise::{max, min};
use super::{Out, Result, floats, positions, steps, strides};

/// The positions of each group of elements that differ only along `axes`.
pub(super) fn groups(shape: &[usize], axes: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let strides = strides(shape);
    let over = |inside| {
        positions(
            (0..shape.len())
                .filter(|axis| axes.contains(axis) == inside)
                .map(|axis| steps(shape[axis], strides[axis])),
        )
    };
    let members = over(true);
    over(false).into_iter().map(move |start| members.iter().map(|offset| start + offset).collect())
}

pub(super) fn reduce(call: &Call, out: &Out) -> Result<Tensor> {
    let (x, kind) = (call.tensor(0)?, call.op.kind());
    let groups = groups(x.shape(), &Reduce::of(call)?.axes);
    if out.dtype.is_float() {
        let x = x.to_floats()?;
        return out.floats(groups.map(|group| {
            let values = group.iter().map(|&at| x[at]);
            match kind {
                OpKind::ReduceSum => values.fold(0.0, |a, b| a + b),
                OpKind::ReduceMin => values.fold(f64::INFINITY, min),
                OpKind::ReduceMax | OpKind::GlobalMaxPool => values.fold(f64::NEG_INFINITY, max),
                _ => values.sum::<f64>() / group.len() as f64,
            }
        }));
    }
    let (x, (least, greatest)) = (x.to_ints()?, out.dtype.int_range().unwrap_or((0, 1)));
    out.ints(groups.map(|group| {
        let values = group.iter().map(|&at| x[at]);
        match kind {
            OpKind::ReduceSum => values.sum(),
            OpKind::ReduceMin => values.min().unwrap_or(greatest),
            OpKind::ReduceMax | OpKind::GlobalMaxPool => values.max().unwrap_or(least),
            _ => values.sum::<i128>() / group.len().max(1) as i128,
        }
    }))
}

pub(super) fn softmax(call: &Call, out: &Out) -> Result<Tensor> {
    let mut x = floats(call, 0)?;
    for group in groups(&out.shape, &Softmax::of(call)?.axes) {
        let peak = group.iter().map(|&at| x[at]).fold(f64::NEG_INFINITY, max);
        let log_total = group.iter().map(|&at| (x[at] - peak).exp()).sum::<f64>().ln();
        for at in group {
            let log = x[at] - peak - log_total;
            x[at] = if *call.op.kind() == OpKind::Softmax { log.exp() } else { log };
        }
    }
    out.floats(x)
}

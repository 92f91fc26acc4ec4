//! Kernels that combine elements along axes.

use std::ops::Add;

use regraft_graph::ops::{Call, CumSum, Reduce, Softmax, View};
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
    let is_exact = !matches!(kind, OpKind::ReduceL2 | OpKind::ReduceLogSumExp);
    if out.dtype.is_float() || !is_exact {
        let x = x.to_floats()?;
        return out.floats(groups.map(|group| {
            let values = group.iter().map(|&at| x[at]);
            let sum = |term: &dyn Fn(f64) -> f64| values.clone().fold(0.0, |sum, x| sum + term(x));
            let peak = || values.clone().fold(f64::NEG_INFINITY, max);
            match kind {
                OpKind::ReduceSum => sum(&|x| x),
                OpKind::ReduceL1 => sum(&f64::abs),
                OpKind::ReduceSumSquare => sum(&|x| x * x),
                OpKind::ReduceL2 => sum(&|x| x * x).sqrt(),
                OpKind::ReduceProd => values.product(),
                OpKind::ReduceMin => values.fold(f64::INFINITY, min),
                OpKind::ReduceMax | OpKind::GlobalMaxPool => peak(),
                OpKind::ReduceLogSumExp => match peak() {
                    peak if peak.is_finite() => peak + sum(&|x| (x - peak).exp()).ln(),
                    peak => peak,
                },
                _ => sum(&|x| x) / group.len() as f64,
            }
        }));
    }
    let (x, (least, greatest)) = (x.to_ints()?, out.dtype.int_range().unwrap_or((0, 1)));
    out.ints(groups.map(|group| {
        let values = group.iter().map(|&at| x[at]);
        match kind {
            OpKind::ReduceSum => values.sum(),
            OpKind::ReduceL1 => values.map(i128::abs).sum(),
            OpKind::ReduceSumSquare => values.map(|x| x.wrapping_mul(x)).fold(0, i128::wrapping_add),
            OpKind::ReduceProd => values.fold(1, i128::wrapping_mul),
            OpKind::ReduceMin => values.min().unwrap_or(greatest),
            OpKind::ReduceMax | OpKind::GlobalMaxPool => values.max().unwrap_or(least),
            _ => values.sum::<i128>() / group.len().max(1) as i128,
        }
    }))
}

pub(super) fn cum_sum(call: &Call, out: &Out) -> Result<Tensor> {
    fn sums<T: Copy + Default + Add<Output = T>>(mut x: Vec<T>, shape: &[usize], settings: CumSum) -> Vec<T> {
        for mut line in groups(shape, &[settings.axis]) {
            if settings.reverse {
                line.reverse();
            }
            line.into_iter().fold(T::default(), |before, at| {
                let after = before + x[at];
                x[at] = if settings.exclusive { before } else { after };
                after
            });
        }
        x
    }
    let (x, settings) = (call.tensor(0)?, CumSum::of(call)?);
    match out.dtype.is_float() {
        true => out.floats(sums(x.to_floats()?, &out.shape, settings)),
        false => out.ints(sums(x.to_ints()?, &out.shape, settings)),
    }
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

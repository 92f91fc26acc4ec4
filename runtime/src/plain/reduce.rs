//! Kernels that combine elements along axes.

use std::ops::Add;

use ndarray::{Axis, s};
use regraft_graph::ops::{Call, CumSum, Reduce, Softmax, View};
use regraft_graph::{OpKind, Tensor};

use super::arrays::{along, grouped};
use super::elementwise::{max, min};
use super::{Out, Result, floats};

pub(super) fn reduce(call: &Call, out: &Out) -> Result<Tensor> {
    let (x, kind) = (call.tensor(0)?, call.op.kind());
    let Reduce { axes, .. } = Reduce::of(call)?;
    let is_exact = !matches!(kind, OpKind::ReduceL2 | OpKind::ReduceLogSumExp);
    if out.dtype.is_float() || !is_exact {
        let x = grouped(&axes, x, Tensor::to_floats)?;
        return out.floats(x.lanes(Axis(1)).into_iter().map(|group| {
            let values = group.iter().copied();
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
    let (least, greatest) = out.dtype.int_range().unwrap_or((0, 1));
    out.ints(grouped(&axes, x, Tensor::to_ints)?.lanes(Axis(1)).into_iter().map(|group| {
        let values = group.iter().copied();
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
    fn sums<T: Copy + Default + Add<Output = T>>(call: &Call, mut x: Vec<T>) -> Result<Vec<T>> {
        let CumSum { axis, exclusive, reverse } = CumSum::of(call)?;
        let order = s![..;if reverse { -1 } else { 1 }];
        for mut lane in along(axis..=axis, &call.sizes(0)?, &mut x)?.lanes_mut(Axis(1)) {
            let mut before = T::default();
            for x in lane.slice_mut(order) {
                let after = before + *x;
                *x = if exclusive { before } else { after };
                before = after;
            }
        }
        Ok(x)
    }
    let x = call.tensor(0)?;
    if out.dtype.is_float() {
        out.floats(sums(call, x.to_floats()?)?)
    } else {
        out.ints(sums(call, x.to_ints()?)?)
    }
}

pub(super) fn softmax(call: &Call, out: &Out) -> Result<Tensor> {
    let (Softmax { axes, .. }, mut x) = (Softmax::of(call)?, floats(call, 0)?);
    for mut lane in along(axes[0]..=axes[axes.len() - 1], &out.shape, &mut x)?.lanes_mut(Axis(1)) {
        let peak = lane.iter().copied().fold(f64::NEG_INFINITY, max);
        let log_total = lane.iter().map(|x| (x - peak).exp()).sum::<f64>().ln();
        lane.mapv_inplace(|x| x - peak - log_total);
    }
    if *call.op.kind() == OpKind::Softmax { out.floats(x.into_iter().map(f64::exp)) } else { out.floats(x) }
}

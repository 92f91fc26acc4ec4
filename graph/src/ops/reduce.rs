//! Ops that sum, average or normalise over axes.

use super::call::{axes, axis};
use super::{Call, OpKind, Result, View};
use crate::{Dim, Fact, require};

/// The settings of a reduction or a global pooling.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reduce {
    /// The reduced axes, sorted.
    pub axes: Vec<usize>,
    /// Whether they stay, with size 1.
    pub keep_dims: bool,
}

impl View for Reduce {
    fn of(call: &Call) -> Result<Self> {
        let rank = call.shape(0)?.len();
        if matches!(call.op.kind(), OpKind::GlobalAveragePool | OpKind::GlobalMaxPool) {
            require!(rank >= 2, "its input has no channel axis");
            return Ok(Self { axes: (2..rank).collect(), keep_dims: true });
        }
        let mut axes = axes(&call.list("axes", 1)?.unwrap_or_default(), rank)?;
        if axes.is_empty() && !call.op.flag("noop_with_empty_axes") {
            axes.extend(0..rank);
        }
        axes.sort_unstable();
        Ok(Self { axes, keep_dims: call.op.int("keepdims") != Some(0) })
    }
}

pub(super) fn reduce(call: &Call) -> Result<Fact> {
    let Reduce { axes, keep_dims } = Reduce::of(call)?;
    let dims = call.shape(0)?.iter().enumerate().filter_map(|(axis, dim)| match axes.contains(&axis) {
        true => keep_dims.then_some(Dim::Fixed(1)),
        false => Some(dim.clone()),
    });
    // The product of some sizes is how exporters count elements.
    let factors = call.elements(0).ok().filter(|_| *call.op.kind() == OpKind::ReduceProd);
    Ok(call.result(dims.collect::<Vec<_>>()).with_elements(factors.map(|all| vec![Dim::product(&all)])))
}

/// The settings of a CumSum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CumSum {
    /// The axis along which it sums.
    pub axis: usize,
    /// Whether a sum leaves out the element at its own place.
    pub exclusive: bool,
    /// Whether it starts at the end.
    pub reverse: bool,
}

impl View for CumSum {
    fn of(call: &Call) -> Result<Self> {
        let axis = axis(call.tensor(1)?.item()? as i64, call.shape(0)?.len())?;
        Ok(Self { axis, exclusive: call.op.flag("exclusive"), reverse: call.op.flag("reverse") })
    }
}

pub(super) fn cum_sum(call: &Call) -> Result<Fact> {
    CumSum::of(call)?;
    Ok(call.result(call.shape(0)?))
}

/// The settings of a Softmax or a LogSoftmax.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Softmax {
    /// The axes that sum to 1 together: one axis from opset 13 on, and before that all from it onwards.
    pub axes: Vec<usize>,
}

impl View for Softmax {
    fn of(call: &Call) -> Result<Self> {
        let axes = match call.opset {
            13.. => vec![call.axis(-1)?],
            _ => (call.axis(1)?..call.shape(0)?.len()).collect(),
        };
        Ok(Self { axes })
    }
}

pub(super) fn softmax(call: &Call) -> Result<Fact> {
    Softmax::of(call)?;
    Ok(call.result(call.shape(0)?))
}

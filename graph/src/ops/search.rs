//! Ops that find the places of extreme or non-zero elements.

use super::{Call, OpKind, Result, View};
use crate::{DType, Dim, Fact, require};

/// The settings of an ArgMax, an ArgMin or a TopK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ranking {
    /// The axis that is searched.
    pub axis: usize,
    /// Whether the largest elements are wanted, or the smallest.
    pub largest: bool,
    /// Whether the last of equal elements wins, or the first.
    pub last_wins: bool,
}

impl View for Ranking {
    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        Ok(Self {
            axis: call.axis(if *op.kind() == OpKind::TopK { -1 } else { 0 })?,
            largest: *op.kind() != OpKind::ArgMin && op.int("largest") != Some(0),
            last_wins: op.flag("select_last_index"),
        })
    }
}

pub(super) fn arg_extreme(call: &Call) -> Result<Fact> {
    let (Ranking { axis, .. }, mut dims) = (Ranking::of(call)?, call.shape(0)?.to_vec());
    require!(dims.remove(axis) != Dim::Fixed(0), "axis {axis} has no elements");
    if call.op.int("keepdims") != Some(0) {
        dims.insert(axis, Dim::Fixed(1));
    }
    Ok(call.result(dims))
}

pub(super) fn top_k(call: &Call) -> Result<Vec<Fact>> {
    let (Ranking { axis, .. }, mut dims) = (Ranking::of(call)?, call.shape(0)?.to_vec());
    let k = if call.optional(1).is_some() { call.count(1)? } else { call.positive("k")?.into() };
    let fits = k.size().zip(dims[axis].size()).is_none_or(|(k, size)| k <= size);
    require!(fits, "it takes {k} of {} elements", dims[axis]);
    dims[axis] = k;
    Ok(vec![call.result(dims.clone()), Fact::new(DType::I64, dims)])
}

pub(super) fn non_zero(call: &Call) -> Result<Fact> {
    let x = call.input(0)?;
    let found = x.constant().map(|x| x.count_zeros().map(|zeros| x.len() - zeros)).transpose()?;
    Ok(call.result([x.rank(), found].map(|size| size.map_or(Dim::Unknown, Dim::from))))
}

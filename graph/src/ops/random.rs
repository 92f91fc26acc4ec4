//! Ops that draw random numbers.

use super::elementwise::show;
use super::{Call, OpKind, Result};
use crate::{Dim, Fact, OpError, require};

pub(super) fn random(call: &Call) -> Result<Fact> {
    if !matches!(call.op.kind(), OpKind::RandomNormal | OpKind::RandomUniform) {
        return Ok(call.result(call.shape(0)?));
    }
    let shape = call.op.ints("shape").ok_or_else(|| OpError::Invalid("it has no shape".into()))?;
    call.checked_result(shape.iter().copied().map(Dim::Fixed).collect())
}

pub(super) fn multinomial(call: &Call) -> Result<Fact> {
    let dims = call.shape(0)?;
    require!(dims.len() == 2 && dims[1] != Dim::Fixed(0), "its input {} is no rows of classes", show(dims));
    call.checked_result(vec![dims[0].clone(), Dim::Fixed(call.op.int("sample_size").unwrap_or(1))])
}

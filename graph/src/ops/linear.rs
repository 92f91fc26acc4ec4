//! Matrix products and batch normalisation.

use std::ops::Range;

use super::elementwise::{broadcast, check_broadcasts_to, show};
use super::{Call, OpKind, Result, View};
use crate::{Dim, Fact, OpError, require};

/// The settings of a Gemm: `alpha · A · B + beta · C`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gemm {
    /// The factor of the product.
    pub alpha: f32,
    /// The factor of the bias.
    pub beta: f32,
    /// Whether A is stored transposed.
    pub trans_a: bool,
    /// Whether B is stored transposed.
    pub trans_b: bool,
}

impl View for Gemm {
    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        let [alpha, beta] = ["alpha", "beta"].map(|name| op.float(name).unwrap_or(1.0));
        Ok(Self { alpha, beta, trans_a: op.flag("transA"), trans_b: op.flag("transB") })
    }
}

pub(super) fn gemm(call: &Call) -> Result<Fact> {
    call.same_type(0..3)?;
    let gemm = Gemm::of(call)?;
    let matrix = |slot, transposed| {
        let mut dims = call.input(slot)?.shape().map_or(vec![Dim::Unknown; 2], <[Dim]>::to_vec);
        // From opset 29 on, A may have any rank.
        if slot == 0 && call.opset >= 29 {
            call.shape(0)?;
        } else {
            require!(dims.len() == 2, "input {slot} is {}, not a matrix", show(&dims));
        }
        if let ([.., rows, cols], true) = (&mut dims[..], transposed) {
            std::mem::swap(rows, cols);
        }
        Ok::<_, OpError>(dims)
    };
    let dims = product(&matrix(0, gemm.trans_a)?, &matrix(1, gemm.trans_b)?)?;
    check_broadcasts_to(call, 2, &dims)?;
    Ok(call.result(dims))
}

pub(super) fn matmul(call: &Call) -> Result<Fact> {
    if *call.op.kind() == OpKind::MatMul {
        call.same_type(0..2)?;
    }
    Ok(call.result(product(call.shape(0)?, call.shape(1)?)?))
}

/// The shape of a matrix product, in which a vector counts as one row on the left and one column on the right.
fn product(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>> {
    require!(!a.is_empty() && !b.is_empty(), "a scalar has no matrix product");
    let (a_batch, a_matrix) = a.split_at(a.len().saturating_sub(2));
    let (b_batch, b_matrix) = b.split_at(b.len().saturating_sub(2));
    let (rows, inner) = a_matrix.split_at(a_matrix.len() - 1);
    require!(inner[0].may_equal(&b_matrix[0]), "{} and {} cannot be multiplied", show(a), show(b));
    Ok([&broadcast(a_batch, b_batch)?, rows, &b_matrix[1..]].concat())
}

/// The settings of a BatchNormalization, whose inputs are x, γ, β, the mean and the variance.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchNorm {
    /// What is added to the variance.
    pub epsilon: f32,
    /// The share of the old value that a moving statistic keeps.
    pub momentum: f32,
    /// Whether it normalises by the batch's own statistics.
    pub training: bool,
    /// Whether the moving variance takes the unbiased estimate, as TensorFlow's fused batch norm does.
    #[doc(hidden)]
    pub bessel: bool,
}

impl View for BatchNorm {
    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        if op.int("spatial") == Some(0) {
            return Err(OpError::Unsupported("spatial=0".into()));
        }
        Ok(Self {
            epsilon: op.float("epsilon").unwrap_or(1e-5),
            momentum: op.float("momentum").unwrap_or(0.9),
            training: if call.opset < 14 { call.outputs > 1 } else { op.flag("training_mode") },
            bessel: op.flag("bessel"),
        })
    }
}

pub(super) fn batch_norm(call: &Call) -> Result<Vec<Fact>> {
    BatchNorm::of(call)?;
    check_vectors(call, 1..5)?;
    let statistic = call.input(3)?.without_contents();
    Ok(vec![call.result(call.shape(0)?), statistic.clone(), statistic])
}

pub(super) fn moments(call: &Call) -> Result<Fact> {
    Ok(call.result([Dim::Fixed(2), call.channels()?.clone()]))
}

pub(super) fn scale_shift(call: &Call) -> Result<Fact> {
    call.same_type(0..4)?;
    check_vectors(call, 1..4)?;
    Ok(call.result(call.shape(0)?))
}

/// Checks that these inputs are vectors with an element for each channel.
fn check_vectors(call: &Call, slots: Range<usize>) -> Result<()> {
    // A batch norm takes a vector as the samples of one channel.
    let is_vector = *call.op.kind() == OpKind::BatchNormalization && call.shape(0)?.len() == 1;
    let channels = if is_vector { &Dim::Fixed(1) } else { call.channels()? };
    for slot in slots {
        let vector = call.input(slot)?;
        let fits = vector.agrees_with(&Fact::new(vector.dtype(), [channels.clone()]));
        require!(fits, "input {slot} is {vector}, but there are {channels} channels");
    }
    Ok(())
}

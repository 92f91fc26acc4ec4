//! Ops that choose which elements become 0, and the one that counts them.

use super::{Call, Op, OpKind, Result, View};
use crate::{DType, Fact, Tensor, require};

/// The settings of a SelectMask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SelectMask {
    /// The old threshold's share in the new one.
    pub decay: f64,
    /// Whether every score at the threshold stays, as in TensorFlow, or only the count asked for.
    pub keep_ties: bool,
}

impl View for SelectMask {
    fn of(call: &Call) -> Result<Self> {
        let decay = call.op.tensor("decay").map_or(Ok(0.0), Tensor::item)?;
        require!((0.0..1.0).contains(&decay), "decay={decay} is not at least 0 and below 1");
        Ok(Self { decay, keep_ties: call.op.flag("keep_ties") })
    }
}

#[doc(hidden)]
impl From<SelectMask> for Op {
    fn from(SelectMask { decay, keep_ties }: SelectMask) -> Self {
        let op = Self::new(OpKind::SelectMask);
        // A float attribute is an f32, from which `1 − decay` would round another way.
        let op = if decay == 0.0 { op } else { op.with("decay", Tensor::scalar(decay)) };
        if keep_ties { op.with("keep_ties", true) } else { op }
    }
}

pub(super) fn select_mask(call: &Call) -> Result<Vec<Fact>> {
    SelectMask::of(call)?;
    for scalar in [call.input(0)?, call.input(1)?] {
        require!(scalar.rank().is_none_or(|rank| rank == 0), "{scalar} is not a scalar");
    }
    (1..call.inputs.len().max(3)).map(|slot| Ok(call.input(slot)?.without_contents())).collect()
}

/// The settings of a SelectMByN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SelectMByN {
    /// How many elements of a group go.
    pub m: usize,
    /// How many elements a group has.
    pub n: usize,
    /// The axis along which groups lie.
    pub axis: usize,
}

impl View for SelectMByN {
    fn of(call: &Call) -> Result<Self> {
        let [m, n] = ["m", "n"].map(|name| call.op.int(name).unwrap_or(0));
        require!((0..n).contains(&m), "there cannot be {m} zeros in every {n}");
        Ok(Self { m: m as usize, n: n as usize, axis: call.axis(0)? })
    }
}

#[doc(hidden)]
impl From<SelectMByN> for Op {
    fn from(SelectMByN { m, n, axis }: SelectMByN) -> Self {
        Self::new(OpKind::SelectMByN).with("m", m as i64).with("n", n as i64).with("axis", axis as i64)
    }
}

pub(super) fn select_m_by_n(call: &Call) -> Result<Fact> {
    SelectMByN::of(call)?;
    Ok(call.result(call.shape(0)?))
}

/// The settings of a DropoutMask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DropoutMask {
    /// The share of the elements that is dropped.
    pub rate: f32,
    /// What the draws depend on, besides the step.
    pub seed: u64,
}

impl View for DropoutMask {
    fn of(call: &Call) -> Result<Self> {
        let rate = call.op.float("rate").unwrap_or(0.5);
        require!((0.0..1.0).contains(&rate), "rate={rate} is not at least 0 and below 1");
        Ok(Self { rate, seed: call.op.int("seed").unwrap_or(0).cast_unsigned() })
    }
}

#[doc(hidden)]
impl From<DropoutMask> for Op {
    fn from(DropoutMask { rate, seed }: DropoutMask) -> Self {
        Self::new(OpKind::DropoutMask).with("rate", rate).with("seed", seed.cast_signed())
    }
}

pub(super) fn dropout_mask(call: &Call) -> Result<Fact> {
    DropoutMask::of(call).and(call.input(1))?;
    Ok(call.result(call.shape(0)?))
}

pub(super) fn zero_fraction(call: &Call) -> Result<Fact> {
    call.input(0)?;
    Ok(Fact::shaped(DType::F32, Some(Vec::new())))
}

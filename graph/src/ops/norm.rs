//! Ops that normalise by statistics of their own input.

use super::elementwise::check_broadcasts_to;
use super::{Call, OpKind, Result, View, output_type};
use crate::{Dim, Fact};

/// The settings of a Layer-, RMS-, Instance- or GroupNormalization, whose inputs are x, a scale and a bias.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Norm {
    /// Which elements are normalised together.
    #[doc(hidden)]
    pub over: Over,
    /// Whether the mean is taken out.
    pub centered: bool,
    /// What is added to the variance.
    pub epsilon: f32,
}

/// The elements that a [`Norm`] takes together. They always lie next to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Over {
    /// All axes from this one on. The scale and the bias broadcast to the input.
    AxesFrom(usize),
    /// Each of so many groups of a sample's channels. The scale and the bias are spread evenly over axis 1.
    Groups(usize),
    /// Each channel of a sample, which has a scale and a bias of its own.
    Channels,
}

impl View for Norm {
    fn of(call: &Call) -> Result<Self> {
        let over = match call.op.kind() {
            OpKind::InstanceNormalization => Over::Channels,
            OpKind::GroupNormalization => Over::Groups(call.positive("num_groups")?),
            _ => Over::AxesFrom(call.axis(-1)?),
        };
        let centered = *call.op.kind() != OpKind::RMSNormalization;
        Ok(Self { over, centered, epsilon: call.op.float("epsilon").unwrap_or(1e-5) })
    }
}

impl Norm {
    /// How many elements are normalised together, for an input of this shape.
    #[doc(hidden)]
    pub fn row(&self, shape: &[usize]) -> usize {
        match self.over {
            Over::AxesFrom(axis) => shape[axis..].iter().product(),
            Over::Groups(groups) => shape[1..].iter().product::<usize>() / groups,
            Over::Channels => shape[2..].iter().product(),
        }
    }
}

pub(super) fn norm(call: &Call) -> Result<Vec<Fact>> {
    let (Norm { over, .. }, dims) = (Norm::of(call)?, call.shape(0)?);
    call.input(1)?;
    if let Over::AxesFrom(axis) = over {
        (1..3).try_for_each(|slot| check_broadcasts_to(call, slot, dims))?;
        let kept = [&dims[..axis], &vec![Dim::Fixed(1); dims.len() - axis]].concat();
        let statistic = Fact::new(output_type(call, 1), kept);
        return Ok(vec![call.result(dims), statistic.clone(), statistic]);
    }
    let mut length = call.channels()?.clone();
    if let Over::Groups(groups) = over {
        length.divide(&groups.into())?;
        // Opset 18 had one scale for each group, but some exporters wrote one for each channel even then.
        if call.opset < 21 && call.expect(1, [groups]).is_ok() {
            length = groups.into();
        }
    }
    (1..3).try_for_each(|slot| call.expect(slot, [length.clone()]))?;
    Ok(vec![call.result(dims)])
}

/// The settings of an LRN: `x / (bias + alpha · mean of x² over neighbouring channels)^beta`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula says it")]
pub struct Lrn {
    /// The number of channels in a neighbourhood.
    pub size: usize,
    pub alpha: f32,
    pub beta: f32,
    pub bias: f32,
}

impl View for Lrn {
    fn of(call: &Call) -> Result<Self> {
        let [alpha, beta, bias] = [("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)]
            .map(|(name, default)| call.op.float(name).unwrap_or(default));
        Ok(Self { size: call.positive("size")?, alpha, beta, bias })
    }
}

pub(super) fn lrn(call: &Call) -> Result<Fact> {
    Lrn::of(call)?;
    call.channels()?;
    Ok(call.result(call.shape(0)?))
}

//! Ops that pad, repeat, mask or regroup whole axes.

use super::call::axes;
use super::elementwise::show;
use super::{Call, OpKind, Result, View};
use crate::{Dim, Fact, OpError, require};

/// What a Pad puts around its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// One value.
    Constant,
    /// The input mirrored at its first and last element.
    Reflect,
    /// The nearest element.
    Edge,
    /// The input again.
    Wrap,
}

impl PadMode {
    /// The index within an axis of `size` elements that stands for `index`, which may lie outside it.
    #[doc(hidden)]
    pub fn source(self, index: i128, size: i128) -> Option<i128> {
        match self {
            Self::Constant => (0..size).contains(&index).then_some(index),
            Self::Edge => Some(index.clamp(0, size - 1)),
            Self::Wrap => Some(index.rem_euclid(size)),
            Self::Reflect => Some(size - 1 - (index.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs()),
        }
    }
}

/// The settings of a Pad.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pad {
    /// For each axis of the input, what is added before and after. A negative amount crops.
    pub pads: Vec<[i64; 2]>,
    /// What is added.
    pub mode: PadMode,
    /// The constant, unless it is known only at run time.
    pub value: Option<f64>,
}

impl View for Pad {
    fn of(call: &Call) -> Result<Self> {
        use PadMode::*;
        let known = |pair: &[Dim; 2]| Some([pair[0].number()?, pair[1].number()?]);
        let pads = amounts(call)?.iter().map(known).collect::<Option<_>>();
        let modes = [("constant", Constant), ("reflect", Reflect), ("edge", Edge), ("wrap", Wrap)];
        Ok(Self {
            pads: pads.ok_or_else(|| OpError::Unknown("the amount of padding".into()))?,
            mode: call.choice("mode", &modes)?,
            value: match call.optional(2) {
                Some(value) => value.constant().and_then(|value| value.item().ok()),
                None => Some(call.op.float("value").unwrap_or(0.0).into()),
            },
        })
    }
}

fn amounts(call: &Call) -> Result<Vec<[Dim; 2]>> {
    let rank = call.shape(0)?.len();
    let listed = call.dims("pads", 1)?.ok_or_else(|| OpError::Invalid("it has no pads".into()))?;
    let padded = call.list("axes", 3)?.map_or(Ok((0..rank).collect()), |list| axes(&list, rank))?;
    let count = padded.len();
    require!(listed.len() == 2 * count, "the pads {} are not for {count} axes", show(&listed));
    let mut amounts = vec![[Dim::Fixed(0), Dim::Fixed(0)]; rank];
    for (i, &axis) in padded.iter().enumerate() {
        amounts[axis] = [listed[i].clone(), listed[count + i].clone()];
    }
    Ok(amounts)
}

pub(super) fn pad(call: &Call) -> Result<Fact> {
    call.same_type([0, 2])?;
    call.expect_single(2)?;
    let dims =
        call.shape(0)?.iter().zip(amounts(call)?).map(|(dim, [before, after])| &(dim + &before) + &after);
    call.checked_result(dims.collect())
}

pub(super) fn tile(call: &Call) -> Result<Fact> {
    let (dims, repeats) = (call.shape(0)?, call.elements(1)?);
    require!(repeats.len() == dims.len(), "the repeats {} do not fit {}", show(&repeats), show(dims));
    call.checked_result(dims.iter().zip(&repeats).map(|(dim, times)| dim * times).collect())
}

pub(super) fn trilu(call: &Call) -> Result<Fact> {
    call.expect_single(1)?;
    let dims = call.shape(0)?;
    require!(dims.len() >= 2, "its input {} holds no matrix", show(dims));
    Ok(call.result(dims))
}

/// The settings of a DepthToSpace or a SpaceToDepth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// The side of a block of pixels.
    pub size: usize,
    /// Whether the pixels of a block lie next to each other along the depth (CRD), or the channels do (DCR).
    pub pixels_adjacent: bool,
}

impl View for Blocks {
    fn of(call: &Call) -> Result<Self> {
        let pixels_adjacent = call.choice("mode", &[("DCR", false), ("CRD", true)])?;
        Ok(Self { size: call.positive("blocksize")?, pixels_adjacent })
    }
}

pub(super) fn blocks(call: &Call) -> Result<Fact> {
    let side = Dim::from(Blocks::of(call)?.size);
    let (area, dims) = (&side * &side, call.shape(0)?);
    let [batch, depth, height, width] = dims else {
        return Err(OpError::Invalid(format!("its input {} is not of rank 4", show(dims))));
    };
    let [depth, height, width] = match call.op.kind() {
        OpKind::DepthToSpace => [depth.divide(&area)?, height * &side, width * &side],
        _ => [depth * &area, height.divide(&side)?, width.divide(&side)?],
    };
    Ok(call.result([batch.clone(), depth, height, width]))
}

//! Convolution and its transpose.

use super::window::{AutoPad, Axis, Window, numbers};
use super::{Call, OpKind, Result, View};
use crate::{Fact, require};

/// The settings of a Conv.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conv {
    /// How its kernel slides.
    pub window: Window,
    /// The number of groups.
    pub groups: usize,
}

impl View for Conv {
    fn of(call: &Call) -> Result<Self> {
        Window::of_weight(call).map(|(window, groups)| Self { window, groups })
    }
}

/// The settings of a ConvTranspose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvTranspose {
    /// The window of the Conv that it is the transpose of.
    pub window: Window,
    output_padding: Vec<usize>,
    output_shape: Option<Vec<usize>>,
    /// The number of groups.
    pub groups: usize,
}

impl View for ConvTranspose {
    fn of(call: &Call) -> Result<Self> {
        let (window, groups) = Window::of_weight(call)?;
        let rank = window.axes.len();
        // Some files list batch and channels too.
        let listed = call.op.ints("output_shape").map(<[i64]>::len).filter(|&len| len > 0);
        let shape = listed.map(|len| numbers(call.op, "output_shape", len.max(rank), 1)).transpose()?;
        let output_shape = shape.map(|shape| shape[shape.len() - rank..].to_vec());
        let output_padding = numbers(call.op, "output_padding", rank, 0)?;
        Ok(Self { window, output_padding, output_shape, groups })
    }
}

impl ConvTranspose {
    /// An axis of the Conv that this is the transpose of, so its `input` is this op's output size.
    fn axis(&self, index: usize, size: usize) -> Result<Axis> {
        require!(size > 0, "its input is empty");
        let mut axis = Axis { output: size, ..self.window.axes[index] };
        let full = (size - 1) * axis.stride + axis.extent() + self.output_padding[index];
        let same = (self.window.padding != AutoPad::Explicit).then_some(size * axis.stride);
        if let Some(wanted) = self.output_shape.as_ref().map(|shape| shape[index]).or(same) {
            let pads = self.window.padding.split(full.saturating_sub(wanted));
            return Ok(Axis { input: wanted, pads, ..axis });
        }
        require!(full > axis.pads[0] + axis.pads[1], "its padding leaves no output");
        axis.input = full - axis.pads[0] - axis.pads[1];
        Ok(axis)
    }
}

impl Call<'_> {
    /// The spatial axes and the groups of a Conv, or of the Conv that a ConvTranspose is the transpose of.
    pub fn convolution(&self) -> Result<(Vec<Axis>, usize)> {
        let spatial = self.sizes(0)?.into_iter().skip(2).enumerate();
        if *self.op.kind() == OpKind::ConvTranspose {
            let conv = ConvTranspose::of(self)?;
            return Ok((spatial.map(|(i, size)| conv.axis(i, size)).collect::<Result<_>>()?, conv.groups));
        }
        let conv = Conv::of(self)?;
        Ok((spatial.map(|(i, size)| conv.window.slide(i, size, false)).collect::<Result<_>>()?, conv.groups))
    }
}

/// Checks the input's channels and the bias against the weight.
fn check_channels(call: &Call, inputs: usize, outputs: usize) -> Result<()> {
    let (x, weight) = (call.input(0)?, call.input(1)?);
    let fits = x.shape().and_then(|dims| dims.get(1)).is_none_or(|dim| dim.may_equal(&inputs.into()));
    require!(fits, "its input is {x}, but the weight {weight} takes {inputs} channels");
    // A ConvInteger has zero points in place of a bias.
    if *call.op.kind() == OpKind::ConvInteger {
        return call.expect_single(2).and(call.expect_single(3).or_else(|_| call.expect(3, [outputs])));
    }
    call.same_type(0..3)?;
    if let Some(bias) = call.optional(2) {
        let fits = bias.agrees_with(&Fact::new(bias.dtype(), [outputs]));
        require!(fits, "its bias {bias} is not {outputs} long");
    }
    Ok(())
}

pub(super) fn conv(call: &Call) -> Result<Fact> {
    let (Conv { window, groups }, weight) = (Conv::of(call)?, call.sizes(1)?);
    check_channels(call, weight[1].saturating_mul(groups), weight[0])?;
    window.result(call, weight[0].into(), |i, size| Ok(window.slide(i, size, false)?.output))
}

pub(super) fn conv_transpose(call: &Call) -> Result<Fact> {
    let (conv, weight) = (ConvTranspose::of(call)?, call.sizes(1)?);
    let outputs = weight[1].saturating_mul(conv.groups);
    check_channels(call, weight[0], outputs)?;
    conv.window.result(call, outputs.into(), |i, size| Ok(conv.axis(i, size)?.input))
}

//! The window that convolution and pooling slide over the axes after batch and channels.

use super::elementwise::show;
use super::{Call, Op, OpKind, Result};
use crate::{Dim, Fact, OpError, require};

/// How a window meets one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The size that the window slides over.
    pub input: usize,
    /// The number of places that it takes.
    pub output: usize,
    /// Its number of taps.
    pub kernel: usize,
    /// The distance between places.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before and after.
    pub pads: [usize; 2],
}

impl Axis {
    pub(super) fn extent(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The input index under `tap` when the window is at `place`, unless that is padding.
    pub fn source(&self, place: usize, tap: usize) -> Option<usize> {
        (place * self.stride + tap * self.dilation).checked_sub(self.pads[0]).filter(|&at| at < self.input)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AutoPad {
    Explicit,
    /// `SAME_UPPER`: an odd element goes after.
    Upper,
    Lower,
}

impl AutoPad {
    pub fn split(self, total: usize) -> [usize; 2] {
        let (less, more) = (total / 2, total.div_ceil(2));
        if self == Self::Upper { [less, more] } else { [more, less] }
    }
}

/// What a convolution or a pooling slides over the spatial axes. Each list has an entry for each of those.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The sizes of the input and the output are still 0 here.
    pub(super) axes: Vec<Axis>,
    pub(super) padding: AutoPad,
}

/// An attribute with `count` entries, each at least `least`, which is also the default.
pub(super) fn numbers(op: &Op, name: &str, count: usize, least: usize) -> Result<Vec<usize>> {
    let Some(list) = op.ints(name).filter(|list| !list.is_empty()) else { return Ok(vec![least; count]) };
    let valid = list.len() == count && list.iter().all(|x| (least as i64..=i32::MAX.into()).contains(x));
    require!(valid, "{name}={list:?} is not {count} numbers of at least {least}");
    Ok(list.iter().map(|&x| x as usize).collect())
}

impl Window {
    /// The number of taps.
    pub fn kernel(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.kernel).collect()
    }

    /// The distance between places.
    pub fn strides(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.stride).collect()
    }

    /// The distance between taps.
    pub fn dilations(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.dilation).collect()
    }

    /// The padding before and after, unless it depends on the input's size.
    pub fn pads(&self) -> Option<Vec<[usize; 2]>> {
        (self.padding == AutoPad::Explicit).then(|| self.axes.iter().map(|axis| axis.pads).collect())
    }

    pub(super) fn new(op: &Op, kernel: &[usize]) -> Result<Self> {
        let rank = kernel.len();
        require!(rank > 0 && !kernel.contains(&0), "its kernel {kernel:?} is empty");
        let (strides, dilations) = (numbers(op, "strides", rank, 1)?, numbers(op, "dilations", rank, 1)?);
        let (padding, pads) = match op.string("auto_pad").unwrap_or_default() {
            "" | "NOTSET" => (AutoPad::Explicit, numbers(op, "pads", 2 * rank, 0)?),
            "VALID" => (AutoPad::Explicit, vec![0; 2 * rank]),
            "SAME_UPPER" => (AutoPad::Upper, vec![0; 2 * rank]),
            "SAME_LOWER" => (AutoPad::Lower, vec![0; 2 * rank]),
            other => return Err(OpError::Invalid(format!("auto_pad={other} is unknown"))),
        };
        let axis = |i: usize| {
            let (stride, dilation, pads) = (strides[i], dilations[i], [pads[i], pads[rank + i]]);
            Axis { input: 0, output: 0, kernel: kernel[i], stride, dilation, pads }
        };
        Ok(Self { axes: (0..rank).map(axis).collect(), padding })
    }

    /// The window and the number of groups of a convolution.
    pub(super) fn of_weight(call: &Call) -> Result<(Self, usize)> {
        let (weight, groups) = (call.sizes(1)?, call.op.int("group").unwrap_or(1));
        let divides = groups > 0 && weight.len() > 2 && weight[0].is_multiple_of(groups as usize);
        require!(divides, "the weight {weight:?} does not fit {groups} groups");
        Ok((Self::new(call.op, &weight[2..])?, groups as usize))
    }

    pub(super) fn slide(&self, index: usize, input: usize, ceil: bool) -> Result<Axis> {
        let mut axis = Axis { input, ..self.axes[index] };
        if self.padding != AutoPad::Explicit {
            axis.output = input.div_ceil(axis.stride);
            let reach = axis.output.saturating_sub(1) * axis.stride + axis.extent();
            axis.pads = self.padding.split(reach.saturating_sub(input));
            return Ok(axis);
        }
        let padded = input + axis.pads[0] + axis.pads[1];
        // Rounding up lets even the first place overhang, by less than a stride.
        if ceil && input > 0 && (padded + 1..padded + axis.stride).contains(&axis.extent()) {
            return Ok(Axis { output: 1, ..axis });
        }
        require!(padded >= axis.extent(), "a window of {} does not fit into {padded}", axis.extent());
        let room = padded - axis.extent();
        axis.output = room / axis.stride + 1;
        // Rounding up adds a place only if that starts before the padding at the end.
        if ceil && !room.is_multiple_of(axis.stride) && axis.output * axis.stride < input + axis.pads[0] {
            axis.output += 1;
        }
        Ok(axis)
    }

    /// The number of places along an axis whose size is no number.
    fn open_size(&self, index: usize, input: &Dim) -> Dim {
        let axis = self.axes[index];
        match (axis.stride, self.padding) {
            (1, AutoPad::Explicit) => {
                &(input + &(axis.pads[0] + axis.pads[1] + 1).into()) - &axis.extent().into()
            }
            (1, _) => input.clone(),
            _ => Dim::Unknown,
        }
    }

    /// The output's fact, given its channels and how one spatial size maps to the output's.
    pub(super) fn result(
        &self,
        call: &Call,
        channels: Dim,
        size: impl Fn(usize, usize) -> Result<usize>,
    ) -> Result<Fact> {
        let unknown = vec![Dim::Unknown; self.axes.len() + 2];
        let dims = call.input(0)?.shape().unwrap_or(&unknown);
        require!(dims.len() == unknown.len(), "its input {} is not of rank {}", show(dims), unknown.len());
        let spatial = dims[2..].iter().enumerate().map(|(i, dim)| match dim.size() {
            Some(input) => size(i, input).map(Dim::from),
            None if *call.op.kind() == OpKind::ConvTranspose => Ok(Dim::Unknown),
            None => Ok(self.open_size(i, dim)),
        });
        let spatial = spatial.collect::<Result<Vec<_>>>()?;
        Ok(call.result([vec![dims[0].clone(), channels], spatial].concat()))
    }
}

//! Ops that slide a window over the axes after batch and channels: convolution and pooling.

use super::elementwise::show;
use super::{Call, Op, OpKind, Result, View};
use crate::{DType, Dim, Fact, OpError, require};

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
    fn extent(&self) -> usize {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The input index under `tap` when the window is at `place`, unless that is padding.
    pub fn source(&self, place: usize, tap: usize) -> Option<usize> {
        (place * self.stride + tap * self.dilation).checked_sub(self.pads[0]).filter(|&at| at < self.input)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Padding {
    Explicit,
    /// `SAME_UPPER`: an odd element goes after.
    Upper,
    Lower,
}

impl Padding {
    fn split(self, total: usize) -> [usize; 2] {
        let (less, more) = (total / 2, total.div_ceil(2));
        if self == Self::Upper { [less, more] } else { [more, less] }
    }
}

/// The attributes that all these ops share. The sizes in its axes are still 0.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Window {
    axes: Vec<Axis>,
    padding: Padding,
}

/// An attribute with `count` entries, each at least `least`, which is also the default.
fn numbers(op: &Op, name: &str, count: usize, least: usize) -> Result<Vec<usize>> {
    let Some(list) = op.ints(name).filter(|list| !list.is_empty()) else { return Ok(vec![least; count]) };
    let valid = list.len() == count && list.iter().all(|x| (least as i64..=i32::MAX.into()).contains(x));
    require!(valid, "{name}={list:?} is not {count} numbers of at least {least}");
    Ok(list.iter().map(|&x| x as usize).collect())
}

impl Window {
    fn new(op: &Op, kernel: &[usize]) -> Result<Self> {
        let rank = kernel.len();
        require!(rank > 0 && !kernel.contains(&0), "its kernel {kernel:?} is empty");
        let (strides, dilations) = (numbers(op, "strides", rank, 1)?, numbers(op, "dilations", rank, 1)?);
        let (padding, pads) = match op.string("auto_pad").unwrap_or_default() {
            "" | "NOTSET" => (Padding::Explicit, numbers(op, "pads", 2 * rank, 0)?),
            "VALID" => (Padding::Explicit, vec![0; 2 * rank]),
            "SAME_UPPER" => (Padding::Upper, vec![0; 2 * rank]),
            "SAME_LOWER" => (Padding::Lower, vec![0; 2 * rank]),
            other => return Err(OpError::Invalid(format!("auto_pad={other} is unknown"))),
        };
        let axis = |i: usize| {
            let (stride, dilation, pads) = (strides[i], dilations[i], [pads[i], pads[rank + i]]);
            Axis { input: 0, output: 0, kernel: kernel[i], stride, dilation, pads }
        };
        Ok(Self { axes: (0..rank).map(axis).collect(), padding })
    }

    /// The window and the number of groups of a convolution.
    fn of_weight(call: &Call) -> Result<(Self, usize)> {
        let (weight, groups) = (call.sizes(1)?, call.op.int("group").unwrap_or(1));
        let divides = groups > 0 && weight.len() > 2 && weight[0].is_multiple_of(groups as usize);
        require!(divides, "the weight {weight:?} does not fit {groups} groups");
        Ok((Self::new(call.op, &weight[2..])?, groups as usize))
    }

    fn slide(&self, index: usize, input: usize, ceil: bool) -> Result<Axis> {
        let mut axis = Axis { input, ..self.axes[index] };
        if self.padding != Padding::Explicit {
            axis.output = input.div_ceil(axis.stride);
            let reach = axis.output.saturating_sub(1) * axis.stride + axis.extent();
            axis.pads = self.padding.split(reach.saturating_sub(input));
            return Ok(axis);
        }
        let padded = input + axis.pads[0] + axis.pads[1];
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
            (1, Padding::Explicit) => {
                &(input + &(axis.pads[0] + axis.pads[1] + 1).into()) - &axis.extent().into()
            }
            (1, _) => input.clone(),
            _ => Dim::Unknown,
        }
    }

    /// The output's fact, given its channels and how one spatial size maps to the output's.
    fn result(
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
        Ok(call.result(
            [Ok(dims[0].clone()), Ok(channels)].into_iter().chain(spatial).collect::<Result<Vec<_>>>()?,
        ))
    }
}

/// The settings of a Conv.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conv {
    window: Window,
    /// The number of groups.
    pub groups: usize,
}

impl View for Conv {
    const KINDS: &[OpKind] = &[OpKind::Conv];

    fn of(call: &Call) -> Result<Self> {
        Window::of_weight(call).map(|(window, groups)| Self { window, groups })
    }
}

/// The settings of a ConvTranspose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvTranspose {
    window: Window,
    output_padding: Vec<usize>,
    output_shape: Option<Vec<usize>>,
    /// The number of groups.
    pub groups: usize,
}

impl View for ConvTranspose {
    const KINDS: &[OpKind] = &[OpKind::ConvTranspose];

    fn of(call: &Call) -> Result<Self> {
        let (window, groups) = Window::of_weight(call)?;
        let rank = window.axes.len();
        // Some files list batch and channels too.
        let listed = call.op.ints("output_shape").map(<[i64]>::len).filter(|&len| len > 0);
        let shape = listed.map(|len| numbers(call.op, "output_shape", len.max(rank), 1)).transpose()?;
        let output_shape = shape.map(|shape| shape[shape.len() - rank..].to_vec());
        Ok(Self {
            window,
            output_padding: numbers(call.op, "output_padding", rank, 0)?,
            output_shape,
            groups,
        })
    }
}

impl ConvTranspose {
    /// An axis of the Conv that this is the transpose of, so its `input` is this op's output size.
    fn axis(&self, index: usize, size: usize) -> Result<Axis> {
        require!(size > 0, "its input is empty");
        let mut axis = Axis { output: size, ..self.window.axes[index] };
        let full = (size - 1) * axis.stride + axis.extent() + self.output_padding[index];
        let same = (self.window.padding != Padding::Explicit).then_some(size * axis.stride);
        if let Some(wanted) = self.output_shape.as_ref().map(|shape| shape[index]).or(same) {
            return Ok(Axis {
                input: wanted,
                pads: self.window.padding.split(full.saturating_sub(wanted)),
                ..axis
            });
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
        require!(
            bias.agrees_with(&Fact::new(bias.dtype(), [outputs])),
            "its bias {bias} is not {outputs} long"
        );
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

/// The settings of a MaxPool or an AveragePool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    window: Window,
    ceil: bool,
    count_padding: bool,
}

impl View for Pool {
    const KINDS: &[OpKind] = &[OpKind::MaxPool, OpKind::AveragePool];

    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        let kernel = numbers(op, "kernel_shape", op.ints("kernel_shape").map_or(0, <[i64]>::len), 1)?;
        Ok(Self {
            window: Window::new(op, &kernel)?,
            ceil: op.flag("ceil_mode"),
            count_padding: op.flag("count_include_pad"),
        })
    }
}

impl Pool {
    /// The spatial axes, for an input of this shape.
    pub fn axes(&self, input: &[usize]) -> Result<Vec<Axis>> {
        let axes = input[2..].iter().enumerate().map(|(i, &size)| self.window.slide(i, size, self.ceil));
        let axes = axes.collect::<Result<Vec<_>>>()?;
        let overhangs = |axis: &Axis| {
            axis.output.saturating_sub(1) * axis.stride + axis.extent()
                > axis.input + axis.pads[0] + axis.pads[1]
        };
        // The standard's tests count the overhang here and onnxruntime does not, so either answer may be wrong.
        if self.count_padding && axes.iter().any(|axis| axis.dilation > 1 && overhangs(axis)) {
            return Err(OpError::Unsupported(
                "counting padding in a dilated window that overhangs it".into(),
            ));
        }
        Ok(axes)
    }

    /// What an average divides by at each place of the window, in row-major order.
    pub fn divisors(&self, axes: &[Axis]) -> Vec<usize> {
        axes.iter().fold(vec![1], |counts, &axis| {
            let padded = Axis { input: axis.input + axis.pads[0] + axis.pads[1], pads: [0; 2], ..axis };
            let axis = if self.count_padding { padded } else { axis };
            let taps = move |place| (0..axis.kernel).filter_map(|tap| axis.source(place, tap)).count();
            counts
                .into_iter()
                .flat_map(|count| (0..axis.output).map(move |place| count * taps(place)))
                .collect()
        })
    }
}

pub(super) fn pool(call: &Call) -> Result<Vec<Fact>> {
    let Pool { window, ceil, .. } = Pool::of(call)?;
    let channels = call.shape(0)?.get(1).cloned().unwrap_or_default();
    let values = window.result(call, channels, |i, size| Ok(window.slide(i, size, ceil)?.output))?;
    let indices = Fact::shaped(DType::I64, values.shape().map(<[Dim]>::to_vec));
    Ok(vec![values, indices])
}

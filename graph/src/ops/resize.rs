//! Resizing, as the weights with which each index of an axis samples the input.

use super::call::axes;
use super::{Call, OpKind, Result, View};
use crate::{Dim, Fact, OpError, require};

/// The settings of a Resize or an Upsample, for an input whose shape is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    axes: Vec<Stretch>,
    mapping: Coordinates,
    filter: Sampling,
    antialias: bool,
    exclude_outside: bool,
    /// The value of a sample that a crop puts outside the input.
    pub extrapolation: f32,
}

/// What happens to one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stretch {
    input: usize,
    output: usize,
    /// The output's size before it is rounded.
    length: f64,
    crop: [f64; 2],
}

/// Where an index of the output lies on the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Coordinates {
    HalfPixel,
    Symmetric,
    PyTorch,
    TensorFlowNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sampling {
    HalfDown,
    HalfUp,
    Floor,
    Ceil,
    /// The nearest neighbour before opset 11: down when enlarging, and up when shrinking.
    OldNearest,
    Linear,
    Cubic(f64),
}

fn is_old(call: &Call) -> bool {
    call.opset < 11 || *call.op.kind() == OpKind::Upsample
}

/// The slot, unless it is left out or holds an empty tensor, which opset 11 uses to the same end.
fn given(call: &Call, slot: usize) -> Option<usize> {
    call.optional(slot).filter(|fact| fact.sizes().is_none_or(|sizes| !sizes.contains(&0))).map(|_| slot)
}

/// The output's size along each axis, and that size before rounding where it is known.
fn sizes(call: &Call) -> Result<Vec<(Dim, Option<f64>)>> {
    let (dims, listed) = (call.shape(0)?, listed(call)?);
    let scaled = |axis: usize, scale: f64, round: fn(f32) -> f32| match dims[axis].size() {
        // In f32 as other runtimes do, where 10 · 0.7 is 7.
        Some(size) => (Dim::Fixed(round(size as f32 * scale as f32) as i64), Some(size as f64 * scale)),
        None if scale.fract() == 0.0 => (&dims[axis] * &Dim::Fixed(scale as i64), None),
        None => (Dim::Unknown, None),
    };
    let mut sizes: Vec<_> = dims.iter().map(|dim| (dim.clone(), None)).collect();
    if given(call, 3).is_none() {
        let scales = match call.op.floats("scales") {
            Some(scales) => scales.iter().map(|&scale| scale.into()).collect(),
            None => call.tensor(if is_old(call) { 1 } else { 2 })?.to_floats()?,
        };
        let valid = scales.len() == listed.len() && scales.iter().all(|&x| x > 0.0 && x.is_finite());
        require!(valid, "{scales:?} are not the scales of {} axes", listed.len());
        listed.iter().zip(scales).for_each(|(&axis, scale)| sizes[axis] = scaled(axis, scale, f32::floor));
        return Ok(sizes);
    }
    let wanted = call.elements(3)?;
    require!(wanted.len() == listed.len(), "it has {} sizes for {} axes", wanted.len(), listed.len());
    let policies = [("stretch", None), ("not_larger", Some(false)), ("not_smaller", Some(true))];
    let Some(largest) = call.choice("keep_aspect_ratio_policy", &policies)? else {
        listed.iter().zip(wanted).for_each(|(&axis, size)| sizes[axis].0 = size);
        return Ok(sizes);
    };
    let ratio = |(&axis, size): (&usize, &Dim)| Some(size.size()? as f64 / dims[axis].size()? as f64);
    let ratios: Option<Vec<f64>> = listed.iter().zip(&wanted).map(ratio).collect();
    let scale = ratios.and_then(|all| all.into_iter().reduce(if largest { f64::max } else { f64::min }));
    let scale = scale.ok_or_else(|| OpError::Unknown("the aspect ratio".into()))?;
    listed.iter().for_each(|&axis| sizes[axis] = scaled(axis, scale, f32::round));
    Ok(sizes)
}

/// The axes that scales, sizes and the crop are listed for.
fn listed(call: &Call) -> Result<Vec<usize>> {
    let rank = call.shape(0)?.len();
    call.op.ints("axes").map_or(Ok((0..rank).collect()), |list| axes(list, rank))
}

pub(super) fn resize(call: &Call) -> Result<Fact> {
    call.checked_result(sizes(call)?.into_iter().map(|(size, _)| size).collect())
}

impl View for Resize {
    fn of(call: &Call) -> Result<Self> {
        use {Coordinates::*, Sampling::*};
        let mappings = [
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", Symmetric),
            ("pytorch_half_pixel", PyTorch),
            ("tf_half_pixel_for_nn", TensorFlowNearest),
            ("align_corners", AlignCorners),
            ("asymmetric", Asymmetric),
            ("tf_crop_and_resize", Crop),
        ];
        let roundings = [
            ("round_prefer_floor", HalfDown),
            ("round_prefer_ceil", HalfUp),
            ("floor", Floor),
            ("ceil", Ceil),
        ];
        let (mapping, nearest) = match is_old(call) {
            true => (Asymmetric, OldNearest),
            false => (
                call.choice("coordinate_transformation_mode", &mappings)?,
                call.choice("nearest_mode", &roundings)?,
            ),
        };
        let cubic = Cubic(call.op.float("cubic_coeff_a").unwrap_or(-0.75).into());

        let stretch = |(input, (size, length)): (usize, (Dim, Option<f64>))| {
            let output = size.size().ok_or_else(|| OpError::Unknown("the size of its result".into()))?;
            require!(input > 0 || output == 0, "it enlarges an empty axis");
            Ok(Stretch { input, output, length: length.unwrap_or(output as f64), crop: [0.0, 1.0] })
        };
        let mut axes =
            call.sizes(0)?.into_iter().zip(sizes(call)?).map(stretch).collect::<Result<Vec<_>>>()?;
        if let Some(slot) = given(call, 1).filter(|_| mapping == Crop) {
            let (crop, listed) = (call.tensor(slot)?.to_floats()?, listed(call)?);
            require!(crop.len() == 2 * listed.len(), "{crop:?} is not a crop of {} axes", listed.len());
            listed.iter().zip(0..).for_each(|(&axis, i)| axes[axis].crop = [crop[i], crop[listed.len() + i]]);
        }
        Ok(Self {
            axes,
            mapping,
            filter: call.choice("mode", &[("nearest", nearest), ("linear", Linear), ("cubic", cubic)])?,
            antialias: call.op.flag("antialias"),
            exclude_outside: call.op.flag("exclude_outside"),
            extrapolation: call.op.float("extrapolation_value").unwrap_or(0.0),
        })
    }
}

impl Resize {
    /// Whether each element of the output is one of the input, or the extrapolation value.
    pub fn is_nearest(&self) -> bool {
        !matches!(self.filter, Sampling::Linear | Sampling::Cubic(_))
    }

    /// For each index of the output along `axis`, the input's indices with their weights; none if outside.
    pub fn taps(&self, axis: usize) -> impl Iterator<Item = Vec<(usize, f64)>> {
        let axis = self.axes[axis];
        (0..axis.output).map(move |index| match self.place(axis, index as f64) {
            _ if axis.length == axis.input as f64 && axis.crop == [0.0, 1.0] => vec![(index, 1.0)],
            Some(place) => self.sample(axis, place),
            None => Vec::new(),
        })
    }

    fn place(&self, axis: Stretch, index: f64) -> Option<f64> {
        let (input, length, [start, end]) = (axis.input as f64, axis.length, axis.crop);
        // In f32 as other runtimes do, since its rounding decides which of two neighbours is the nearest.
        let unscaled = |index: f64| f64::from(index as f32 / (length / input) as f32);
        let centre = unscaled(index + 0.5);
        let across = index * (input - 1.0) / (axis.output as f64 - 1.0);
        let place = match self.mapping {
            Coordinates::PyTorch | Coordinates::AlignCorners if axis.output == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PyTorch => centre - 0.5,
            Coordinates::Symmetric => centre - 0.5 + input / 2.0 * (1.0 - axis.output as f64 / length),
            Coordinates::TensorFlowNearest => centre,
            Coordinates::AlignCorners => across,
            Coordinates::Asymmetric => unscaled(index),
            Coordinates::Crop if axis.output == 1 => (start + end) / 2.0 * (input - 1.0),
            Coordinates::Crop => start * (input - 1.0) + (end - start) * across,
        };
        (self.mapping != Coordinates::Crop || (0.0..=input - 1.0).contains(&place)).then_some(place)
    }

    fn sample(&self, axis: Stretch, place: f64) -> Vec<(usize, f64)> {
        let (scale, last) = (axis.length / axis.input as f64, axis.input as i64 - 1);
        let only = |index: f64| vec![((index as i64).clamp(0, last) as usize, 1.0)];
        let radius = match self.filter {
            Sampling::HalfDown => return only((place - 0.5).ceil()),
            Sampling::HalfUp => return only((place + 0.5).floor()),
            Sampling::OldNearest if scale < 1.0 => return only(place.ceil()),
            Sampling::Floor | Sampling::OldNearest => return only(place.floor()),
            Sampling::Ceil => return only(place.ceil()),
            Sampling::Linear => 1.0,
            Sampling::Cubic(_) => 2.0,
        };
        let width = if self.antialias { scale.recip().max(1.0) } else { 1.0 };
        let weight = |distance: f64| match self.filter {
            Sampling::Cubic(a) if distance <= 1.0 => {
                ((a + 2.0) * distance - a - 3.0) * distance.powi(2) + 1.0
            }
            Sampling::Cubic(a) => a * (distance - 1.0) * (distance - 2.0).powi(2),
            _ => 1.0 - distance,
        };
        let taps: Vec<_> = ((place - radius * width).ceil() as i64..=(place + radius * width).floor() as i64)
            .filter(|index| !self.exclude_outside || (0..=last).contains(index))
            .map(|index| (index.clamp(0, last) as usize, weight((index as f64 - place).abs() / width)))
            .filter(|&(_, weight)| weight != 0.0)
            .collect();
        let total: f64 = taps.iter().map(|(_, weight)| weight).sum();
        taps.into_iter().map(|(index, weight)| (index, weight / total)).collect()
    }
}

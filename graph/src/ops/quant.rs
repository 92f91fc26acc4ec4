//! Ops that quantize, and the grid that they round to.

use super::elementwise::is_single;
use super::{Call, Op, OpKind, Result, View, output_type};
use crate::{Dim, Fact, OpError, Tensor, require};

/// The settings of a QuantizeLinear or a DequantizeLinear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantize {
    /// The axis along which the scale varies, if it does.
    pub axis: Option<usize>,
    /// How many neighbours along that axis share a scale, if it varies along all other axes too.
    pub block: Option<usize>,
}

impl View for Quantize {
    fn of(call: &Call) -> Result<Self> {
        let per_tensor = Dim::product(call.shape(1)?) == Dim::Fixed(1);
        let blocked = call.op.flag("block_size") && !per_tensor;
        Ok(Self {
            axis: (!per_tensor).then(|| call.axis(1)).transpose()?,
            block: blocked.then(|| call.positive("block_size")).transpose()?,
        })
    }
}

impl Quantize {
    /// Which of the scales an element has, by its position in a tensor of this shape.
    pub fn parameter_at(self, shape: &[usize]) -> impl Fn(usize) -> usize + use<> {
        let along = self.axis.map(|axis| (shape[axis], shape[axis + 1..].iter().product::<usize>()));
        move |position| match (along, self.block) {
            (None, _) => 0,
            (Some((size, stride)), None) => position / stride % size,
            (Some((size, stride)), Some(block)) => {
                let (outer, index) = (position / stride / size, position / stride % size);
                (outer * size.div_ceil(block) + index / block) * stride + position % stride
            }
        }
    }
}

pub(super) fn quantize(call: &Call) -> Result<Fact> {
    let dims = call.shape(0)?;
    match Quantize::of(call) {
        Err(OpError::Unknown(_)) => Ok(call.result(dims)),
        view => view.and_then(|view| with_parameters(call, view.axis, view.block)),
    }
}

pub(super) fn dynamic_quantize(call: &Call) -> Result<Vec<Fact>> {
    let scalar = |slot| Fact::shaped(output_type(call, slot), Some(Vec::new()));
    let levels = Fact::shaped(output_type(call, 0), call.input(0)?.shape().map(<[Dim]>::to_vec));
    Ok(vec![levels, scalar(1), scalar(2)])
}

/// The output's fact, once inputs 1 and 2 are seen to hold one value, one for each index of `axis`, or one for
/// each block along it.
fn with_parameters(call: &Call, axis: Option<usize>, block: Option<usize>) -> Result<Fact> {
    let (x, dims) = (call.input(0)?, call.shape(0)?);
    if let Some((axis, block)) = axis.zip(block) {
        let mut blocks = dims.to_vec();
        blocks[axis] = dims[axis].size().map_or(Dim::Unknown, |size| size.div_ceil(block).into());
        (1..3).try_for_each(|slot| call.expect(slot, blocks.clone()))?;
        return Ok(call.result(dims));
    }
    for parameter in (1..3).filter_map(|slot| call.optional(slot)) {
        let fits = match axis {
            Some(axis) => parameter.agrees_with(&Fact::new(parameter.dtype(), [dims[axis].clone()])),
            None => parameter.shape().is_none_or(is_single),
        };
        require!(fits, "the parameter {parameter} does not fit {x}");
    }
    Ok(call.result(dims))
}

/// Which way a value halfway between two levels goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rounding {
    /// To the even level, with QuantizeLinear's arithmetic: what is simulated is what ships.
    HalfEven,
    /// Up, with TensorFlow's arithmetic.
    HalfUp,
}

/// The settings of a FakeQuant, whose inputs are x and the least and greatest value of its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FakeQuant {
    /// From 2 to 16.
    pub bits: u32,
    /// Whether the lowest level stays unused, so that a symmetric range has 0 at its centre.
    pub narrow_range: bool,
    /// The axis along which the range varies, if it does.
    pub axis: Option<usize>,
    /// How many neighbours along that axis share a range, if it varies along all other axes too.
    pub block: Option<usize>,
    /// How halves round.
    pub rounding: Rounding,
}

impl View for FakeQuant {
    fn of(call: &Call) -> Result<Self> {
        let op = call.op;
        let bits = op.int("bits").unwrap_or(8);
        require!((2..=16).contains(&bits), "bits={bits} is not between 2 and 16");
        let rounding = match op.string("rounding") {
            None | Some("half_even") => Rounding::HalfEven,
            Some("half_up") => Rounding::HalfUp,
            Some(other) => return Err(OpError::Invalid(format!("rounding={other} is unknown"))),
        };
        let axis = op.int("axis").map(|_| call.axis(0)).transpose()?;
        let block = axis.and(op.int("block_size")).map(|_| call.positive("block_size")).transpose()?;
        Ok(Self { bits: bits as u32, narrow_range: op.flag("narrow_range"), axis, block, rounding })
    }
}

#[doc(hidden)]
impl From<FakeQuant> for Op {
    fn from(settings: FakeQuant) -> Self {
        let mut op = Self::new(OpKind::FakeQuant).with("bits", i64::from(settings.bits));
        if settings.narrow_range {
            op = op.with("narrow_range", true);
        }
        if let Some(axis) = settings.axis {
            op = op.with("axis", axis as i64);
        }
        if let Some(block) = settings.block {
            op = op.with("block_size", block as i64);
        }
        if settings.rounding == Rounding::HalfUp { op.with("rounding", "half_up") } else { op }
    }
}

pub(super) fn fake_quant(call: &Call) -> Result<Fact> {
    call.input(1).and(call.input(2))?;
    let FakeQuant { axis, block, .. } = FakeQuant::of(call)?;
    with_parameters(call, axis, block)
}

/// Evenly spaced levels, one of which is exactly 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// The distance between levels; 0 for the range [0, 0].
    pub scale: f32,
    /// The level that stands for 0.
    pub zero_point: f32,
    /// The lowest level.
    pub min: f32,
    /// The highest level.
    pub max: f32,
}

impl FakeQuant {
    /// The grid for a range, nudged so that 0 is on it.
    pub fn grid(&self, least: f32, greatest: f32) -> Result<Grid> {
        let (min, max) = (f32::from(self.narrow_range), ((1 << self.bits) - 1) as f32);
        let scale = (greatest - least) / (max - min);
        let valid = scale.is_finite() && (least < greatest || [least, greatest] == [0.0; 2]);
        require!(valid, "[{least}, {greatest}] is no range to quantize to");
        let zero_point = match scale {
            // Not by division, which misses the centre if the scale is 0 or subnormal.
            _ if self.narrow_range && least == -greatest => (min + max) / 2.0,
            0.0 => min,
            _ => (min - least / scale).clamp(min, max).round(),
        };
        Ok(Grid { scale, zero_point, min, max })
    }

    /// Which of the [grids](Self::grids) an element has, by its position in a tensor of this shape.
    pub fn grid_at(&self, shape: &[usize]) -> impl Fn(usize) -> usize + use<> {
        Quantize { axis: self.axis, block: self.block }.parameter_at(shape)
    }

    /// What `f` makes of each element of `x`, which has this shape, and of its grid.
    #[doc(hidden)]
    pub fn map<T>(&self, shape: &[usize], x: &[f32], grids: &[Grid], f: impl Fn(f32, &Grid) -> T) -> Vec<T> {
        let run = shape[self.axis.map_or(0, |axis| axis + 1)..].iter().product::<usize>().max(1);
        let (mut out, grid_at) = (Vec::with_capacity(x.len()), self.grid_at(shape));
        match self.block {
            Some(_) => out.extend(x.iter().enumerate().map(|(at, &x)| f(x, &grids[grid_at(at)]))),
            None if run == 1 => {
                for row in x.chunks(grids.len().max(1)) {
                    out.extend(row.iter().zip(grids).map(|(&x, grid)| f(x, grid)));
                }
            }
            None => {
                for (row, grid) in x.chunks(run).zip(grids.iter().cycle()) {
                    out.extend(row.iter().map(|&x| f(x, grid)));
                }
            }
        }
        out
    }

    /// The grid of each channel, or the only one, from tensors of range ends.
    pub fn grids(&self, least: &Tensor, greatest: &Tensor) -> Result<Vec<Grid>> {
        let ends = least.to_floats()?.into_iter().zip(greatest.to_floats()?);
        ends.map(|(least, greatest)| self.grid(least as f32, greatest as f32)).collect()
    }
}

impl Grid {
    /// The values of the lowest and the highest level.
    #[inline]
    pub fn range(&self) -> (f32, f32) {
        ((self.min - self.zero_point) * self.scale, (self.max - self.zero_point) * self.scale)
    }

    /// The level nearest to `x`.
    #[inline]
    pub fn level(&self, x: f32, rounding: Rounding) -> f32 {
        /// Adding this rounds to an even integer. `round_ties_even` is a call on the oldest x86-64.
        const ROUNDER: f32 = (3 << 22) as f32;
        let (low, high) = self.range();
        match rounding {
            _ if self.scale == 0.0 => self.zero_point,
            Rounding::HalfEven => {
                let level = (x / self.scale + ROUNDER) - ROUNDER + self.zero_point;
                let level = if level < self.min { self.min } else { level };
                if level > self.max { self.max } else { level }
            }
            Rounding::HalfUp => ((x.clamp(low, high) - low) / self.scale + 0.5).floor() + self.min,
        }
    }

    /// The value of the level nearest to `x`.
    #[inline]
    pub fn round(&self, x: f32, rounding: Rounding) -> f32 {
        let level = self.level(x, rounding);
        match rounding {
            Rounding::HalfEven => (level - self.zero_point) * self.scale,
            Rounding::HalfUp => (level - self.min) * self.scale + self.range().0,
        }
    }
}

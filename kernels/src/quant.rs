//! Fake quantization: rounding floats to the levels of an integer type.

use pulp::Simd;

use crate::math::{ROUNDER, clamp};
use crate::sums::{Summands, channel_sums};
use crate::unary::map;

/// Where a value halfway between two levels goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    /// To an even number of steps from zero, exactly as ONNX's QuantizeLinear and DequantizeLinear.
    HalfEven,
    /// Up, exactly as TensorFlow's contrib quantizer.
    HalfUp,
}

/// The values `(level − zero_point) · scale`, for each integer level from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    /// The distance between neighbouring values.
    pub scale: f32,
    /// The level that stands for zero.
    pub zero_point: f32,
    /// The lowest level.
    pub min: f32,
    /// The highest level.
    pub max: f32,
    /// How ties are broken.
    pub rounding: Ties,
}

impl Levels {
    /// The lowest and the highest value.
    #[inline(always)]
    fn range(&self) -> (f32, f32) {
        ((self.min - self.zero_point) * self.scale, (self.max - self.zero_point) * self.scale)
    }

    /// The least and the greatest input that counts as not clipped. The scale's own rounding can leave the
    /// value that set it just past the last level, which [`Ties::HalfEven`] forgives.
    #[inline(always)]
    pub fn unclipped(&self) -> (f32, f32) {
        let slack = if self.rounding == Ties::HalfEven { 1.0 + 2.0 * f32::EPSILON } else { 1.0 };
        (self.range().0 * slack, self.range().1 * slack)
    }

    /// The level of `x` under [`Ties::HalfEven`], counted from the zero point.
    #[inline(always)]
    fn steps_from_zero(&self, x: f32) -> f32 {
        clamp((x / self.scale).round_ties_even() + self.zero_point, self.min, self.max) - self.zero_point
    }

    /// The level of `x` under [`Ties::HalfUp`], counted from the lowest.
    #[inline(always)]
    fn steps_from_min(&self, x: f32) -> f32 {
        let (lo, hi) = self.range();
        ((clamp(x, lo, hi) - lo) / self.scale + 0.5).floor()
    }
}

/// Rounds each element to the nearest value of `grid`. NaN stays NaN.
pub fn fake_quant(x: &[f32], grid: Levels, out: &mut [f32]) {
    match grid.rounding {
        Ties::HalfEven => map(x, out, move |x| grid.steps_from_zero(x) * grid.scale),
        Ties::HalfUp => map(x, out, move |x| grid.steps_from_min(x) * grid.scale + grid.range().0),
    }
}

/// What the gradients of a range are made of: `Σ dy` below [`Levels::unclipped`], `Σ dy` above it, and
/// `Σ dy · (y − x) / scale` within it, for `y = fake_quant(x)` with [`Ties::HalfEven`].
pub fn fake_quant_sums(x: &[f32], grid: Levels, dy: &[f32]) -> [f32; 3] {
    channel_sums(&grid, [x, dy], &[grid.scale]).map(|total| total[0] as f32)
}

impl Summands<2, 3> for Levels {
    #[inline(always)]
    fn of<S: Simd>(&self, simd: S, [x, dy]: [S::f32s; 2], scale: S::f32s) -> [S::f32s; 3] {
        let (lo, hi) = (simd.splat_f32s(self.unclipped().0), simd.splat_f32s(self.unclipped().1));
        let (zero, rounder, steps) =
            (simd.splat_f32s(0.0), simd.splat_f32s(ROUNDER), simd.div_f32s(x, scale));
        let error = simd.sub_f32s(simd.sub_f32s(simd.add_f32s(steps, rounder), rounder), steps);
        let within = simd.and_m32s(simd.less_than_or_equal_f32s(lo, x), simd.less_than_or_equal_f32s(x, hi));
        [
            simd.select_f32s(simd.less_than_f32s(x, lo), dy, zero),
            simd.select_f32s(simd.less_than_f32s(hi, x), dy, zero),
            simd.select_f32s(within, simd.mul_f32s(dy, error), zero),
        ]
    }
}

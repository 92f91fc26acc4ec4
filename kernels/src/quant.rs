//! Fake quantization: rounding floats to the levels of an integer type.

use crate::math::clamp;
use crate::reduce::channel_sums;
use crate::unary::map;

/// Where a value halfway between two levels goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To an even number of steps from zero, exactly as ONNX's QuantizeLinear and DequantizeLinear.
    HalfEven,
    /// Up, exactly as TensorFlow's contrib quantizer.
    HalfUp,
}

/// The values `(level − zero_point) · scale`, for each integer level from `min` to `max`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    /// The distance between neighbouring values.
    pub scale: f32,
    /// The level that stands for zero.
    pub zero_point: f32,
    /// The lowest level.
    pub min: f32,
    /// The highest level.
    pub max: f32,
    /// How ties are broken.
    pub rounding: Rounding,
}

impl Grid {
    /// The lowest and the highest value.
    #[inline(always)]
    pub fn range(&self) -> (f32, f32) {
        ((self.min - self.zero_point) * self.scale, (self.max - self.zero_point) * self.scale)
    }

    /// The level of `x` under [`Rounding::HalfEven`], counted from the zero point.
    #[inline(always)]
    fn steps_from_zero(&self, x: f32) -> f32 {
        clamp((x / self.scale).round_ties_even() + self.zero_point, self.min, self.max) - self.zero_point
    }

    /// The level of `x` under [`Rounding::HalfUp`], counted from the lowest.
    #[inline(always)]
    fn steps_from_min(&self, x: f32) -> f32 {
        let (lo, hi) = self.range();
        ((clamp(x, lo, hi) - lo) / self.scale + 0.5).floor()
    }
}

/// Rounds each element to the nearest value of `grid`. NaN stays NaN.
pub fn fake_quant(x: &[f32], grid: Grid, out: &mut [f32]) {
    match grid.rounding {
        Rounding::HalfEven => map(x, out, move |x| grid.steps_from_zero(x) * grid.scale),
        Rounding::HalfUp => map(x, out, move |x| grid.steps_from_min(x) * grid.scale + grid.range().0),
    }
}

/// What the gradients of a range are made of: `Σ dy` below [`Grid::range`], `Σ dy` above it, and
/// `Σ dy · (y − x) / scale` within it, for `y = fake_quant(x)` with [`Rounding::HalfEven`].
pub fn fake_quant_sums(x: &[f32], grid: Grid, dy: &[f32]) -> [f32; 3] {
    assert_eq!(x.len(), dy.len());
    let totals = channel_sums(
        1,
        x.len(),
        #[inline(always)]
        |range, [below, above, error]| {
            let (scale, (lo, hi), len) = (grid.scale, grid.range(), range.len());
            let (x, dy) = (&x[range.start..][..len], &dy[range.start..][..len]);
            let (below, above, error) = (&mut below[..len], &mut above[..len], &mut error[..len]);
            for i in 0..len {
                let (x, dy, steps) = (x[i], dy[i], x[i] / scale);
                below[i] += if x < lo { dy } else { 0.0 };
                above[i] += if x > hi { dy } else { 0.0 };
                error[i] += if (lo <= x) & (x <= hi) { dy * (steps.round_ties_even() - steps) } else { 0.0 };
            }
        },
    );
    totals.map(|total| total[0] as f32)
}

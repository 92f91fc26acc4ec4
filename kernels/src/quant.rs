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

/// `Σ dy · ∂y/∂scale` for `y = fake_quant(x)`, as in learned step size quantization: the derivative is
/// `(y − x) / scale` within [`Grid::range`], and `y / scale` outside it.
pub fn fake_quant_scale_grad(x: &[f32], grid: Grid, dy: &[f32]) -> f32 {
    match grid.rounding {
        Rounding::HalfEven => scale_grad(x, grid, dy, Grid::steps_from_zero),
        Rounding::HalfUp => {
            scale_grad(x, grid, dy, |grid, x| grid.steps_from_min(x) + (grid.min - grid.zero_point))
        }
    }
}

fn scale_grad(x: &[f32], grid: Grid, dy: &[f32], steps: impl Fn(&Grid, f32) -> f32 + Sync) -> f32 {
    assert_eq!(x.len(), dy.len());
    let [total] = channel_sums(
        1,
        x.len(),
        #[inline(always)]
        |range, [sums]| {
            let (grid, (lo, hi)) = (grid, grid.range());
            for ((sum, &x), dy) in sums.iter_mut().zip(&x[range.clone()]).zip(&dy[range]) {
                let inside = if (lo <= x) & (x <= hi) { x / grid.scale } else { 0.0 };
                *sum += dy * (steps(&grid, x) - inside);
            }
        },
    );
    total[0] as f32
}

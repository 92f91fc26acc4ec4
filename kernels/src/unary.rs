//! Functions of one element.

use crate::math::{self, clamp};
use crate::parallel::{CHUNK, for_each_chunk};

/// A function of one element. Each takes NaN to NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `−x`.
    Neg,
    /// `|x|`.
    Abs,
    /// `√x`.
    Sqrt,
    /// `x²`.
    Square,
    /// `x³`, rounded once.
    Cube,
    /// `1 / x`.
    Reciprocal,
    /// `e^x`, within a few ulp.
    Exp,
    /// `1 / (1 + e^−x)`, within a few ulp.
    Sigmoid,
    /// The hyperbolic tangent, within a few ulp.
    Tanh,
    /// The error function, within 10⁻⁶.
    Erf,
    /// `x` times the normal distribution function of `x`.
    Gelu,
    /// The same, with a tanh in place of the error function.
    GeluTanh,
    /// `min(max(x, lo), hi)`, given `lo` and `hi`.
    Clamp(f32, f32),
    /// `a·x` below zero and `x` above, given `a`.
    LeakyRelu(f32),
    /// `a·x + b` clamped to `[0, 1]`, given `a` and `b`.
    HardSigmoid(f32, f32),
    /// `x` times `x / 6 + 1 / 2` clamped to `[0, 1]`.
    HardSwish,
    /// The nearest f16, which may be infinite.
    Half,
}

impl Unary {
    /// Changes each element, within vectorised code.
    #[inline(always)]
    pub(crate) fn apply(self, all: &mut [f32]) {
        match self {
            Self::Neg => change(all, |x| -x),
            Self::Abs => change(all, f32::abs),
            Self::Sqrt => change(all, f32::sqrt),
            Self::Square => change(all, |x| x * x),
            Self::Cube => change(all, |x| (f64::from(x) * f64::from(x) * f64::from(x)) as f32),
            Self::Reciprocal => change(all, f32::recip),
            Self::Gelu => change(all, math::gelu),
            Self::GeluTanh => change(all, math::gelu_tanh),
            Self::Exp => change(all, math::exp),
            Self::Sigmoid => change(all, math::sigmoid),
            Self::Tanh => change(all, math::tanh),
            Self::Erf => change(all, math::erf),
            Self::Clamp(lo, hi) => change(all, |x| clamp(x, lo, hi)),
            Self::LeakyRelu(a) => change(all, |x| if x < 0.0 { a * x } else { x }),
            Self::HardSigmoid(a, b) => change(all, |x| clamp(a * x + b, 0.0, 1.0)),
            Self::Half => change(all, math::half),
            Self::HardSwish => change(all, |x| x * clamp(x * (1.0 / 6.0) + 0.5, 0.0, 1.0)),
        }
    }
}

#[inline(always)]
fn change(all: &mut [f32], f: impl Fn(f32) -> f32) {
    for x in all {
        *x = f(*x);
    }
}

/// `dy` where `lo ≤ x ≤ hi`, and zero elsewhere: the gradient of whatever clamps.
pub fn pass_between(x: &[f32], lo: f32, hi: f32, dy: &[f32], dx: &mut [f32]) {
    assert_eq!((x.len(), dy.len()), (dx.len(), dx.len()));
    for_each_chunk(
        dx,
        CHUNK,
        #[inline(always)]
        |range, dx| {
            zip(&x[range.clone()], &dy[range], dx, move |x, dy| if (lo <= x) & (x <= hi) { dy } else { 0.0 })
        },
    );
}

/// `out = f(x)`, vectorised and in parallel.
pub(crate) fn map(x: &[f32], out: &mut [f32], f: impl Fn(f32) -> f32 + Copy + Sync) {
    assert_eq!(x.len(), out.len());
    for_each_chunk(
        out,
        CHUNK,
        #[inline(always)]
        |range, out| zip(&x[range.clone()], &x[range], out, move |x, _| f(x)),
    );
}

/// `out = f(a, b)`, for use within vectorised code.
#[inline(always)]
pub(crate) fn zip(a: &[f32], b: &[f32], out: &mut [f32], f: impl Fn(f32, f32) -> f32) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = f(a, b);
    }
}

//! The linear maps of Winograd's F(4×4, 3×3), on one vector of channels at a time.
//!
//! They evaluate and interpolate polynomials at 0, ±A, ±B and infinity. With these two points the error is
//! a few times that of a direct sum; with the textbook's 1 and 2 it is larger.

use pulp::Simd;

use crate::isa::mul_add;

const A: f32 = 0.625;
const B: f32 = 1.5;

/// The value at 0, A and B of the polynomial that vanishes at the other finite points.
const NORMS: [f32; 3] = [A * A * B * B, 2.0 * A * A * (A * A - B * B), 2.0 * B * B * (B * B - A * A)];

/// A map from `I` vectors to `O`, which is applied along both axes of a square.
pub(super) trait Transform<const I: usize, const O: usize> {
    fn along<S: Simd>(simd: S, x: [S::f32s; I]) -> [S::f32s; O];

    /// `load` is given a row and a column, and `store` each row of the result.
    #[inline(always)]
    fn apply<S: Simd>(
        simd: S,
        load: impl Fn(usize, usize) -> S::f32s,
        mut store: impl FnMut(usize, [S::f32s; O]),
    ) {
        // Started from a column and not from zeros, which would cost a call to `memset`.
        let mut columns = [Self::column(simd, &load, 0); I];
        for (col, column) in columns.iter_mut().enumerate().skip(1) {
            *column = Self::column(simd, &load, col);
        }
        for row in 0..O {
            let mut x = [simd.splat_f32s(0.0); I];
            x.iter_mut().zip(&columns).for_each(|(x, column)| *x = column[row]);
            store(row, Self::along(simd, x));
        }
    }

    #[inline(always)]
    fn column<S: Simd>(simd: S, load: &impl Fn(usize, usize) -> S::f32s, col: usize) -> [S::f32s; O] {
        let mut x = [simd.splat_f32s(0.0); I];
        for (row, x) in x.iter_mut().enumerate() {
            *x = load(row, col);
        }
        Self::along(simd, x)
    }
}

/// `k · x + y`.
#[inline(always)]
fn axpy<S: Simd>(simd: S, k: f32, x: S::f32s, y: S::f32s) -> S::f32s {
    mul_add(simd, simd.splat_f32s(k), x, y)
}

#[inline(always)]
fn scaled<S: Simd>(simd: S, k: f32, x: S::f32s) -> S::f32s {
    simd.mul_f32s(simd.splat_f32s(k), x)
}

/// A polynomial at `point` and at its negative, given its even and odd parts.
#[inline(always)]
fn at<S: Simd>(simd: S, point: f32, even: S::f32s, odd: S::f32s) -> [S::f32s; 2] {
    [axpy(simd, point, odd, even), axpy(simd, -point, odd, even)]
}

/// The sums and differences of the values at ±A and at ±B.
#[inline(always)]
fn pairs<S: Simd>(simd: S, [_, a, minus_a, b, minus_b, _]: [S::f32s; 6]) -> [S::f32s; 4] {
    [
        simd.add_f32s(a, minus_a),
        simd.sub_f32s(a, minus_a),
        simd.add_f32s(b, minus_b),
        simd.sub_f32s(b, minus_b),
    ]
}

/// From a tile of the input to the points.
pub(super) struct OfInput;

impl Transform<6, 6> for OfInput {
    #[inline(always)]
    fn along<S: Simd>(simd: S, x: [S::f32s; 6]) -> [S::f32s; 6] {
        let zero = axpy(simd, A * A * B * B, x[0], axpy(simd, -A * A - B * B, x[2], x[4]));
        let infinity = axpy(simd, A * A * B * B, x[1], axpy(simd, -A * A - B * B, x[3], x[5]));
        let a = at(simd, A, axpy(simd, -B * B, x[2], x[4]), axpy(simd, -B * B, x[1], x[3]));
        let b = at(simd, B, axpy(simd, -A * A, x[2], x[4]), axpy(simd, -A * A, x[1], x[3]));
        [zero, a[0], a[1], b[0], b[1], infinity]
    }
}

/// From the taps of a weight to the points, and back for its gradient.
pub(super) struct OfWeight;

impl Transform<3, 6> for OfWeight {
    #[inline(always)]
    fn along<S: Simd>(simd: S, w: [S::f32s; 3]) -> [S::f32s; 6] {
        let a = at(simd, A / NORMS[1], scaled(simd, 1.0 / NORMS[1], axpy(simd, A * A, w[2], w[0])), w[1]);
        let b = at(simd, B / NORMS[2], scaled(simd, 1.0 / NORMS[2], axpy(simd, B * B, w[2], w[0])), w[1]);
        [scaled(simd, 1.0 / NORMS[0], w[0]), a[0], a[1], b[0], b[1], w[2]]
    }
}

impl Transform<6, 3> for OfWeight {
    #[inline(always)]
    fn along<S: Simd>(simd: S, m: [S::f32s; 6]) -> [S::f32s; 3] {
        let [even_a, odd_a, even_b, odd_b] = pairs(simd, m);
        let (even_a, even_b) = (scaled(simd, 1.0 / NORMS[1], even_a), scaled(simd, 1.0 / NORMS[2], even_b));
        [
            axpy(simd, 1.0 / NORMS[0], m[0], simd.add_f32s(even_a, even_b)),
            axpy(simd, A / NORMS[1], odd_a, scaled(simd, B / NORMS[2], odd_b)),
            axpy(simd, A * A, even_a, axpy(simd, B * B, even_b, m[5])),
        ]
    }
}

/// From the points to a tile of the output, and back for its gradient.
pub(super) struct OfOutput;

impl Transform<6, 4> for OfOutput {
    #[inline(always)]
    fn along<S: Simd>(simd: S, m: [S::f32s; 6]) -> [S::f32s; 4] {
        let [even_a, odd_a, even_b, odd_b] = pairs(simd, m);
        [
            simd.add_f32s(m[0], simd.add_f32s(even_a, even_b)),
            axpy(simd, A, odd_a, scaled(simd, B, odd_b)),
            axpy(simd, A * A, even_a, scaled(simd, B * B, even_b)),
            axpy(simd, A * A * A, odd_a, axpy(simd, B * B * B, odd_b, m[5])),
        ]
    }
}

impl Transform<4, 6> for OfOutput {
    #[inline(always)]
    fn along<S: Simd>(simd: S, y: [S::f32s; 4]) -> [S::f32s; 6] {
        let a = at(simd, A, axpy(simd, A * A, y[2], y[0]), axpy(simd, A * A, y[3], y[1]));
        let b = at(simd, B, axpy(simd, B * B, y[2], y[0]), axpy(simd, B * B, y[3], y[1]));
        [y[0], a[0], a[1], b[0], b[1], y[3]]
    }
}

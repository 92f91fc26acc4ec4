//! Sums and extremes.

use pulp::Simd;

use crate::buffer::LINE;
use crate::isa::{Isa, load_some, store_some, vectorize, with_simd};
use crate::math;
use crate::parallel::{self, CHUNK};
use crate::sums::totals;

/// The most terms in an f32 sum.
const TERMS: usize = 128;

#[inline(always)]
fn add(sums: &mut [f32], x: &[f32]) {
    sums.iter_mut().zip(x).for_each(|(sum, x)| *sum += x);
}

/// Sums `[outer, middle, inner]` into `[outer, inner]`.
pub fn sum_middle(outer: usize, middle: usize, inner: usize, x: &[f32], out: &mut [f32]) {
    assert_eq!((x.len(), out.len()), (outer * middle * inner, outer * inner));
    if x.is_empty() {
        return out.fill(0.0);
    }
    let slab = middle * inner;
    let slabs = CHUNK.div_ceil(slab);
    parallel::for_each(x.len(), x.chunks(slabs * slab).zip(out.chunks_mut(slabs * inner)), |(x, out)| {
        with_simd!(Isa::best(), |simd| {
            for (x, out) in x.chunks_exact(slab).zip(out.chunks_exact_mut(inner)) {
                sum_slab(simd, middle, x, out);
            }
        })
    });
}

/// Sums `[rows, out.len()]` over its rows.
#[inline(always)]
fn sum_slab<S: Simd>(simd: S, rows: usize, x: &[f32], out: &mut [f32]) {
    if out.len() == 1 && rows <= TERMS * LINE {
        let (lines, rest) = x.as_chunks::<LINE>();
        let mut sums = [0.0; LINE];
        for line in lines {
            add(&mut sums, line);
        }
        out[0] = sums.iter().chain(rest).sum();
    } else if rows <= TERMS {
        for start in (0..out.len()).step_by(S::F32_LANES) {
            let mut sum = simd.splat_f32s(0.0);
            for row in 0..rows {
                sum = simd.add_f32s(sum, load_some(simd, &x[row * out.len() + start..]));
            }
            store_some(simd, &mut out[start..], sum);
        }
    } else {
        let totals = totals(out.len(), x);
        out.iter_mut().zip(totals).for_each(|(out, total)| *out = total as f32);
    }
}

/// The smallest and the largest element. Both are NaN if any is, and no elements give `(∞, −∞)`.
pub fn min_max(x: &[f32]) -> (f32, f32) {
    // Integers in the order of the floats, with NaNs at both ends: unlike floats, their extremes
    // vectorise. The mapping is its own inverse.
    let key = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let none = (key(f32::INFINITY.to_bits() as i32), key(f32::NEG_INFINITY.to_bits() as i32));
    let widen = |a: (i32, i32), b: (i32, i32)| (a.0.min(b.0), a.1.max(b.1));
    let chunks = parallel::map(x.len(), x.chunks(CHUNK), |x| {
        vectorize(
            #[inline(always)]
            || x.iter().map(|x| key(x.to_bits() as i32)).fold(none, |range, key| widen(range, (key, key))),
        )
    });
    let (min, max) = chunks.into_iter().fold(none, widen);
    let [min, max] = [min, max].map(|extreme| f32::from_bits(key(extreme) as u32));
    if min.is_nan() || max.is_nan() { (f32::NAN, f32::NAN) } else { (min, max) }
}

/// The `least` or else the greatest element in each column of a matrix that is as wide as `out`. NaN wins.
pub fn extremes(least: bool, x: &[f32], out: &mut [f32]) {
    if let [out] = out {
        let (min, max) = min_max(x);
        return *out = if least { min } else { max };
    }
    out.fill(if least { f32::INFINITY } else { f32::NEG_INFINITY });
    vectorize(
        #[inline(always)]
        || {
            for row in x.chunks(out.len()) {
                for (out, &x) in out.iter_mut().zip(row) {
                    *out = if least { math::min(*out, x) } else { math::max(*out, x) };
                }
            }
        },
    );
}

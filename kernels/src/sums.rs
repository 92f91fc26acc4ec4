//! Long sums for each channel. Short partial sums in f32 are added up in f64, in a fixed order.

use std::ops::Range;

use pulp::Simd;

use crate::buffer::{LINE, pixels_to_fill};
use crate::isa::{Isa, load, store_some, with_simd};
use crate::parallel::{self, CHUNK, pieces};

/// The most terms in an f32 partial sum.
const TERMS: usize = 64;
/// Vectors that are summed side by side, to hide the latency of each sum.
const STRIP: usize = 4;

/// What one element of each of `I` inputs adds to each of `N` sums, given its channel's parameter.
pub(crate) trait Summands<const I: usize, const N: usize>: Sync {
    fn of<S: Simd>(&self, simd: S, x: [S::f32s; I], parameter: S::f32s) -> [S::f32s; N];
}

/// The elements themselves.
pub(crate) struct Unchanged;

impl Summands<1, 1> for Unchanged {
    #[inline(always)]
    fn of<S: Simd>(&self, _: S, x: [S::f32s; 1], _: S::f32s) -> [S::f32s; 1] {
        x
    }
}

/// The sum of each channel of `x`.
pub(crate) fn totals(channels: usize, x: &[f32]) -> Vec<f64> {
    let [totals] = channel_sums(&Unchanged, [x], &vec![0.0; channels]);
    totals
}

/// The sums of `terms` for each channel, of which there are as many as `parameters`.
pub(crate) fn channel_sums<const I: usize, const N: usize>(
    terms: &impl Summands<I, N>,
    inputs: [&[f32]; I],
    parameters: &[f32],
) -> [Vec<f64>; N] {
    let (len, channels) = (inputs[0].len(), parameters.len());
    assert!(len.is_multiple_of(channels), "{len} elements are not whole pixels of {channels} channels");
    assert!(inputs.iter().all(|input| input.len() == len));
    let mut totals = std::array::from_fn(|_| vec![0.0; channels]);
    // A row is whole pixels, and whole strips.
    let pixels = pixels_to_fill(STRIP * LINE, channels);
    let whole = len - len.checked_rem(pixels * channels).unwrap_or(0);
    if whole > 0 {
        let row = &parameters.repeat(pixels);
        let blocks = pieces(0..whole, (4 * CHUNK).next_multiple_of(TERMS * row.len()));
        let sum = |block| with_simd!(Isa::best(), |simd| sum_rows(simd, terms, inputs, row, block));
        for block in parallel::map(len, blocks, sum) {
            for (totals, sums) in totals.iter_mut().zip(block) {
                sums.chunks(channels).for_each(|pixel| add(totals, pixel));
            }
        }
    }
    for (at, channel) in (whole..len).zip((0..channels).cycle()) {
        let terms = terms.of(pulp::Scalar, inputs.map(|input| input[at]), parameters[channel]);
        totals.iter_mut().zip(terms).for_each(|(totals, term)| totals[channel] += f64::from(term));
    }
    totals
}

#[inline(always)]
fn add<T: Copy + Into<f64>>(totals: &mut [f64], terms: &[T]) {
    totals.iter_mut().zip(terms).for_each(|(total, &term)| *total += term.into());
}

/// The sums over the rows within `block`, each as long as `parameters`.
#[inline(always)]
fn sum_rows<S: Simd, const I: usize, const N: usize>(
    simd: S,
    terms: &impl Summands<I, N>,
    inputs: [&[f32]; I],
    parameters: &[f32],
    block: Range<usize>,
) -> [Vec<f64>; N] {
    let (row, width, zero) = (parameters.len(), STRIP * S::F32_LANES, simd.splat_f32s(0.0));
    let mut totals: [_; N] = std::array::from_fn(|_| vec![0.0; row]);
    for rows in pieces(block, TERMS * row) {
        for strip in pieces(0..row, width) {
            let parameters = &parameters[strip.start..][..width];
            let mut sums = [[zero; STRIP]; N];
            for start in (rows.start + strip.start..rows.end).step_by(row) {
                let mut x = [[zero; I]; STRIP];
                for i in 0..I {
                    let input = &inputs[i][start..][..width];
                    for (v, x) in x.iter_mut().enumerate() {
                        x[i] = load::<S>(&input[v * S::F32_LANES..]);
                    }
                }
                for v in 0..STRIP {
                    let terms = terms.of(simd, x[v], load::<S>(&parameters[v * S::F32_LANES..]));
                    for n in 0..N {
                        sums[n][v] = simd.add_f32s(sums[n][v], terms[n]);
                    }
                }
            }
            for n in 0..N {
                let mut floats = [0.0; STRIP * LINE];
                for v in 0..STRIP {
                    store_some(simd, &mut floats[v * S::F32_LANES..], sums[n][v]);
                }
                add(&mut totals[n][strip.start..][..width], &floats);
            }
        }
    }
    totals
}

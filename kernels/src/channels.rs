//! Arithmetic and statistics per channel, the last axis: the parts of batch normalisation.

use std::ops::Range;

use pulp::Simd;

use crate::Epilogue;
use crate::buffer::{LINE, Scratch, pixels_to_fill};
use crate::math::clamp;
use crate::parallel::{CHUNK, for_each_chunk};
use crate::sums::{Summands, channel_sums, totals};

/// Pixels that give a first estimate of the mean.
const SAMPLE: usize = 128;

/// `x · scale[c] + shift[c]`, followed by `epilogue`.
pub fn scale_shift(x: &[f32], scale: &[f32], shift: &[f32], epilogue: Epilogue, out: &mut [f32]) {
    let channels = scale.len();
    assert_eq!(x.len(), out.len());
    epilogue.check(channels, out.len());
    let biased =
        epilogue.bias.map(|bias| Vec::from_iter(shift.iter().zip(bias).map(|(shift, bias)| shift + bias)));
    let (scale, shift) =
        (&repeat(channels, scale)[..], &repeat(channels, biased.as_deref().unwrap_or(shift))[..]);
    let bounds = epilogue.clamp.unwrap_or((f32::NEG_INFINITY, f32::INFINITY));
    for_each_run(
        channels,
        out,
        #[inline(always)]
        |range, out| {
            let (lo, hi) = bounds;
            let terms = out.iter_mut().zip(&x[range.clone()]).zip(scale.iter().zip(shift));
            if let Some(residual) = epilogue.residual {
                for (((out, x), (scale, shift)), residual) in terms.zip(&residual[range]) {
                    *out = clamp(x * scale + shift + residual, lo, hi);
                }
            } else {
                for ((out, x), (scale, shift)) in terms {
                    *out = clamp(x * scale + shift, lo, hi);
                }
            }
        },
    );
}

/// The mean and the biased variance of each channel. Both are NaN if there are no pixels.
pub fn moments(channels: usize, x: &[f32], mean: &mut [f32], variance: &mut [f32]) {
    assert_eq!((mean.len(), variance.len()), (channels, channels));
    let count = x.len() as f64 / channels as f64;
    // Squares are taken about a first estimate of the mean, so that a large one does not cancel them.
    let sample = &x[..x.len().min(SAMPLE * channels)];
    let share = channels as f64 / sample.len() as f64;
    let estimate: Vec<_> = totals(channels, sample).iter().map(|total| (total * share) as f32).collect();
    let [sums, squares] = channel_sums(&Deviations, [x], &estimate);
    for c in 0..channels {
        let error = sums[c] / count;
        mean[c] = (f64::from(estimate[c]) + error) as f32;
        variance[c] = clamp((squares[c] / count - error * error) as f32, 0.0, f32::INFINITY);
    }
}

struct Deviations;

impl Summands<1, 2> for Deviations {
    #[inline(always)]
    fn of<S: Simd>(&self, simd: S, [x]: [S::f32s; 1], center: S::f32s) -> [S::f32s; 2] {
        let deviation = simd.sub_f32s(x, center);
        [deviation, simd.mul_f32s(deviation, deviation)]
    }
}

/// `Σ dy · (x − center[c])` for each channel.
pub fn channel_dots(dy: &[f32], x: &[f32], center: &[f32], out: &mut [f32]) {
    assert_eq!(center.len(), out.len());
    let [dots] = channel_sums(&Products, [dy, x], center);
    out.iter_mut().zip(dots).for_each(|(out, dot)| *out = dot as f32);
}

struct Products;

impl Summands<2, 1> for Products {
    #[inline(always)]
    fn of<S: Simd>(&self, simd: S, [dy, x]: [S::f32s; 2], center: S::f32s) -> [S::f32s; 1] {
        [simd.mul_f32s(dy, simd.sub_f32s(x, center))]
    }
}

/// The length of a run of whole pixels that is worth a vector loop, however few `channels` there are.
fn run_len(channels: usize) -> usize {
    // Whole iterations of a loop that is unrolled four times, unless that takes too many pixels.
    let pixels = pixels_to_fill(4 * LINE, channels);
    let run = if channels * pixels <= 32 * LINE { channels * pixels } else { channels };
    (32 * LINE).next_multiple_of(run.max(1))
}

/// One value per channel, repeated to the length of a run.
fn repeat(channels: usize, values: &[f32]) -> Scratch {
    assert_eq!(values.len(), channels);
    let mut run = Scratch::new(if channels == 0 { 0 } else { run_len(channels) });
    run.chunks_mut(channels.max(1)).for_each(|pixel| pixel.copy_from_slice(values));
    run
}

/// Runs `task`, vectorised, on each run of `out`.
fn for_each_run(channels: usize, out: &mut [f32], task: impl Fn(Range<usize>, &mut [f32]) + Sync) {
    assert!(out.len().is_multiple_of(channels), "the elements are not whole pixels");
    let run = run_len(channels);
    for_each_chunk(
        out,
        CHUNK.next_multiple_of(run),
        #[inline(always)]
        |chunk, out| {
            for (index, out) in out.chunks_mut(run).enumerate() {
                let start = chunk.start + index * run;
                task(start..start + out.len(), out);
            }
        },
    );
}

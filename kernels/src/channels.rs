//! Arithmetic and statistics per channel, the last axis: the parts of batch normalisation.

use std::ops::Range;

use crate::Epilogue;
use crate::math::clamp;
use crate::parallel::{CHUNK, for_each_chunk};
use crate::reduce::{channel_sums, run_len, totals};

/// `x · scale[c] + shift[c]`, followed by `epilogue`.
pub fn scale_shift(x: &[f32], scale: &[f32], shift: &[f32], epilogue: Epilogue, out: &mut [f32]) {
    let channels = scale.len();
    assert_eq!(x.len(), out.len());
    epilogue.check(channels, out.len());
    let (scale, mut shift) = (repeat(channels, scale), repeat(channels, shift));
    shift
        .iter_mut()
        .zip(epilogue.bias.unwrap_or_default().iter().cycle())
        .for_each(|(shift, bias)| *shift += bias);
    let bounds = epilogue.bounds();
    for_each_run(
        channels,
        out,
        #[inline(always)]
        |range, out| {
            let (lo, hi) = bounds;
            let terms = out.iter_mut().zip(&x[range.clone()]).zip(scale.iter().zip(&shift));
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
    let estimate: Vec<_> = totals(channels, x).iter().map(|total| (total / count) as f32).collect();
    let center = repeat(channels, &estimate);
    let [sums, squares] = channel_sums(
        channels,
        x.len(),
        #[inline(always)]
        |range, [sums, squares]| {
            for ((sum, square), (x, center)) in sums.iter_mut().zip(squares).zip(x[range].iter().zip(&center))
            {
                let deviation = x - center;
                *sum += deviation;
                *square += deviation * deviation;
            }
        },
    );
    for c in 0..channels {
        let error = sums[c] / count;
        mean[c] = (f64::from(estimate[c]) + error) as f32;
        variance[c] = clamp((squares[c] / count - error * error) as f32, 0.0, f32::INFINITY);
    }
}

/// `Σ dy` and `Σ dy · (x − center[c])` for each channel.
pub fn channel_dots(
    channels: usize,
    dy: &[f32],
    x: &[f32],
    center: &[f32],
    sum_dy: &mut [f32],
    sum_dy_x: &mut [f32],
) {
    assert_eq!((dy.len(), sum_dy.len(), sum_dy_x.len()), (x.len(), channels, channels));
    let center = repeat(channels, center);
    let [sums, dots] = channel_sums(
        channels,
        x.len(),
        #[inline(always)]
        |range, [sums, dots]| {
            let terms = dy[range.clone()].iter().zip(&x[range]).zip(&center);
            for ((sum, dot), ((&dy, &x), &center)) in sums.iter_mut().zip(dots).zip(terms) {
                *sum += dy;
                *dot += dy * (x - center);
            }
        },
    );
    for c in 0..channels {
        (sum_dy[c], sum_dy_x[c]) = (sums[c] as f32, dots[c] as f32);
    }
}

/// One value per channel, repeated to the length of a run.
fn repeat(channels: usize, values: &[f32]) -> Vec<f32> {
    assert_eq!(values.len(), channels);
    values.repeat(run_len(channels) / channels.max(1))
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

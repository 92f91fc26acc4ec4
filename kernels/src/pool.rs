//! Pooling and its gradients.

use pulp::Simd;

use crate::depthwise::{Fold, slide, vector_starts};
use crate::isa::{Isa, load, store_some, with_simd};
use crate::stencil::Stencil;
use crate::{Epilogue, Window2d, parallel};

/// The largest element of each window, or NaN if it has one. Padding counts as −∞.
pub fn max_pool(window: &Window2d, channels: usize, x: &[f32], out: &mut [f32]) {
    check(window, channels, x, out);
    slide(&Stencil::forward(window, channels, channels), Fold::Max, x, Epilogue::default(), out);
}

/// The sum of each window over its divisor, of which there is one for each output pixel of an image.
pub fn average_pool(window: &Window2d, channels: usize, divisors: &[f32], x: &[f32], out: &mut [f32]) {
    check(window, channels, x, out);
    assert_eq!(divisors.len(), window.output[0] * window.output[1]);
    slide(&Stencil::forward(window, channels, channels), Fold::Mean(divisors), x, Epilogue::default(), out);
}

/// The gradient of [`max_pool`], which goes to the first maximum of each window.
pub fn max_pool_grad(window: &Window2d, channels: usize, x: &[f32], dy: &[f32], dx: &mut [f32]) {
    check(window, channels, x, dy);
    scatter(window, channels, Share::ToMax(x), dy, dx);
}

/// The gradient of [`average_pool`].
pub fn average_pool_grad(window: &Window2d, channels: usize, divisors: &[f32], dy: &[f32], dx: &mut [f32]) {
    assert_eq!(divisors.len(), window.output[0] * window.output[1]);
    scatter(window, channels, Share::Evenly(divisors), dy, dx);
}

fn check(window: &Window2d, channels: usize, input: &[f32], output: &[f32]) {
    assert_eq!((input.len(), output.len()), (window.input_len(channels), window.output_len(channels)));
}

/// How the taps of a window share its gradient.
#[derive(Clone, Copy)]
enum Share<'a> {
    /// All goes to the first maximum of this input.
    ToMax(&'a [f32]),
    /// Each gets it over the pixel's divisor.
    Evenly(&'a [f32]),
}

/// Adds up the shares of each input element. Windows overlap, so a task is a whole image.
fn scatter(window: &Window2d, channels: usize, share: Share, dy: &[f32], dx: &mut [f32]) {
    check(window, channels, dx, dy);
    if dx.is_empty() {
        return;
    }
    let (dx_len, dy_len) = (dx.len() / window.batch, dy.len() / window.batch);
    let isa = Isa::at_most(channels);
    parallel::for_each(4 * dx.len(), dx.chunks_mut(dx_len).enumerate(), |(image, dx)| {
        let share = if let Share::ToMax(x) = share { Share::ToMax(&x[image * dx_len..]) } else { share };
        let dy = &dy[image * dy_len..][..dy_len];
        dx.fill(0.0);
        with_simd!(isa, |simd| scatter_image(simd, window, channels, share, dy, dx));
    });
}

#[inline(always)]
fn scatter_image<S: Simd>(
    simd: S,
    window: &Window2d,
    channels: usize,
    share: Share,
    dy: &[f32],
    dx: &mut [f32],
) {
    let Window2d { input, output, strides, .. } = *window;
    let (taps, zero) = (window.taps(), simd.splat_f32s(0.0));
    let mut inside = Vec::with_capacity(taps.len());
    for (pixel, dy) in dy.chunks_exact(channels).enumerate() {
        let corner = [pixel / output[1] * strides[0], pixel % output[1] * strides[1]];
        inside.clear();
        for tap in &taps {
            let (y, x) = (corner[0].wrapping_add_signed(tap[0]), corner[1].wrapping_add_signed(tap[1]));
            if y < input[0] && x < input[1] {
                inside.push((y * input[1] + x) * channels);
            }
        }
        for (n, channel) in vector_starts::<S>(channels).enumerate() {
            let mut dy = load::<S>(&dy[channel..]);
            if channel < n * S::F32_LANES {
                // The lanes that overlap the vector before have had their share.
                let fresh = simd.mask_between_m32s((n * S::F32_LANES - channel) as u32, S::F32_LANES as u32);
                dy = simd.select_f32s(fresh.mask(), dy, zero);
            }
            let (dy, winners) = match share {
                Share::ToMax(x) => (dy, Some(first_max(simd, &x[channel..], &inside))),
                Share::Evenly(divisors) => (simd.div_f32s(dy, simd.splat_f32s(divisors[pixel])), None),
            };
            for (t, tap) in (0..).zip(&inside) {
                let dy = match winners {
                    Some(winners) => simd.select_f32s(simd.equal_u32s(winners, simd.splat_u32s(t)), dy, zero),
                    None => dy,
                };
                let dx = &mut dx[tap + channel..][..S::F32_LANES];
                store_some(simd, dx, simd.add_f32s(load::<S>(dx), dy));
            }
        }
    }
}

/// For each lane, the index of the first of `taps` that is NaN, or else largest.
#[inline(always)]
fn first_max<S: Simd>(simd: S, x: &[f32], taps: &[usize]) -> S::u32s {
    let (mut max, mut winners) = (simd.splat_f32s(f32::NEG_INFINITY), simd.splat_u32s(0));
    for (t, &tap) in (0..).zip(taps) {
        let x = load::<S>(&x[tap..]);
        let wins =
            simd.and_m32s(simd.not_m32s(simd.less_than_or_equal_f32s(x, max)), simd.equal_f32s(max, max));
        max = simd.select_f32s(wins, x, max);
        winners = simd.select_u32s(wins, simd.splat_u32s(t), winners);
    }
    winners
}

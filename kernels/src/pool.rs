//! Pooling and its gradients.

use crate::depthwise::{Fold, slide};
use crate::isa::vectorize;
use crate::stencil::Stencil;
use crate::{Epilogue, Window, parallel};

/// The largest element of each window, or NaN if it has one. Padding counts as −∞.
pub fn max_pool(window: &Window, channels: usize, x: &[f32], out: &mut [f32]) {
    check(window, channels, x, out);
    slide(&Stencil::forward(window, channels, channels), Fold::Max, x, Epilogue::default(), out);
}

/// The sum of each window over its divisor, of which there is one for each output pixel of an image.
pub fn average_pool(window: &Window, channels: usize, divisors: &[f32], x: &[f32], out: &mut [f32]) {
    check(window, channels, x, out);
    assert_eq!(divisors.len(), window.output[0] * window.output[1]);
    slide(&Stencil::forward(window, channels, channels), Fold::Mean(divisors), x, Epilogue::default(), out);
}

/// The gradient of [`max_pool`], which goes to the first maximum of each window.
pub fn max_pool_grad(window: &Window, channels: usize, x: &[f32], dy: &[f32], dx: &mut [f32]) {
    check(window, channels, x, dy);
    for_each_image(window, channels, dy, dx, |image, dy, dx| {
        let x = &x[image * dx.len()..][..dx.len()];
        let (mut max, mut winners) = (vec![0.0; channels], vec![0_u32; channels]);
        for_each_window(
            window,
            channels,
            dy,
            #[inline(always)]
            |_, taps, dy| {
                let Some(&first) = taps.first() else { return };
                max.copy_from_slice(&x[first..][..channels]);
                winners.fill(0);
                for (t, &tap) in (0..).zip(taps).skip(1) {
                    for ((max, winner), &x) in max.iter_mut().zip(&mut winners).zip(&x[tap..]) {
                        let wins = (x > *max) | (x.is_nan() & !max.is_nan());
                        (*max, *winner) = if wins { (x, t) } else { (*max, *winner) };
                    }
                }
                for (t, &tap) in (0..).zip(taps) {
                    for ((dx, &dy), &winner) in dx[tap..].iter_mut().zip(dy).zip(&winners) {
                        *dx += if winner == t { dy } else { 0.0 };
                    }
                }
            },
        );
    });
}

/// The gradient of [`average_pool`].
pub fn average_pool_grad(window: &Window, channels: usize, divisors: &[f32], dy: &[f32], dx: &mut [f32]) {
    assert_eq!(divisors.len(), window.output[0] * window.output[1]);
    for_each_image(window, channels, dy, dx, |_, dy, dx| {
        for_each_window(
            window,
            channels,
            dy,
            #[inline(always)]
            |pixel, taps, dy| {
                let share = divisors[pixel].recip();
                for &tap in taps {
                    dx[tap..].iter_mut().zip(dy).for_each(|(dx, dy)| *dx += dy * share);
                }
            },
        );
    });
}

fn check(window: &Window, channels: usize, input: &[f32], output: &[f32]) {
    assert_eq!((input.len(), output.len()), (window.input_len(channels), window.output_len(channels)));
}

/// Runs `task` on each image's index, `dy` and zeroed `dx`. Windows overlap, so an image is not split.
fn for_each_image(
    window: &Window,
    channels: usize,
    dy: &[f32],
    dx: &mut [f32],
    task: impl Fn(usize, &[f32], &mut [f32]) + Sync,
) {
    check(window, channels, dx, dy);
    if dx.is_empty() {
        return;
    }
    let (dx_len, dy_len) = (dx.len() / window.batch, dy.len() / window.batch);
    parallel::for_each(4 * dx.len(), dx.chunks_mut(dx_len).enumerate(), |(image, dx)| {
        dx.fill(0.0);
        task(image, &dy[image * dy_len..][..dy_len], dx);
    });
}

/// Calls `body`, vectorised, with each output pixel of an image, the offsets of those of its taps that
/// lie inside the input, and its `dy`.
fn for_each_window(
    window: &Window,
    channels: usize,
    dy: &[f32],
    mut body: impl FnMut(usize, &[usize], &[f32]),
) {
    let Window { input, output, strides, .. } = *window;
    let (taps, mut inside) = (window.taps(), Vec::new());
    vectorize(
        #[inline(always)]
        || {
            for (pixel, dy) in dy.chunks_exact(channels).enumerate() {
                let corner = [pixel / output[1] * strides[0], pixel % output[1] * strides[1]];
                inside.clear();
                for tap in &taps {
                    let (y, x) =
                        (corner[0].wrapping_add_signed(tap[0]), corner[1].wrapping_add_signed(tap[1]));
                    if y < input[0] && x < input[1] {
                        inside.push((y * input[1] + x) * channels);
                    }
                }
                body(pixel, &inside, dy);
            }
        },
    );
}

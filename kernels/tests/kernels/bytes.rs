//! The integer kernels, which must be exact.

use regraft_kernels::{ByteGrid, ByteOutput, ByteWeight, Conv2d, Epilogue, WORD, Window2d, max_pool_bytes};

use crate::windows::{awkward_windows, large_windows, pixels, taps};
use crate::{check, noise};

const INPUT: ByteGrid = ByteGrid { scale: 0.25, zero_point: 131 };

/// Values on the grid, among which are both of its ends.
fn on_grid(seed: u64, len: usize) -> Vec<f32> {
    noise(seed, len).into_iter().map(|x| (x * 160.0).round().clamp(-131.0, 124.0) * INPUT.scale).collect()
}

fn words(x: &[f32], channels: usize) -> Vec<f32> {
    let mut words = vec![f32::NAN; x.len() / channels * channels.div_ceil(WORD)];
    INPUT.quantize(channels, x, &mut words);
    words
}

fn rounded(x: f64, ByteGrid { scale, zero_point }: ByteGrid) -> f64 {
    let (scale, zero_point) = (f64::from(scale), f64::from(zero_point));
    (x / scale).round_ties_even().clamp(-zero_point, 255.0 - zero_point) * scale
}

/// Checks a kernel that writes words on `grid`. All scales are powers of two, so nothing else is rounded.
#[track_caller]
fn check_words(
    case: impl std::fmt::Debug,
    exact: &[f64],
    channels: usize,
    grid: ByteGrid,
    kernel: impl Fn(&mut [f32]) + Sync,
) {
    check(case, &Vec::from_iter(exact.iter().map(|&x| rounded(x, grid))), 0.0, |out| {
        let mut words = vec![f32::NAN; out.len() / channels * channels.div_ceil(WORD)];
        kernel(&mut words);
        grid.dequantize(channels, &words, out);
    });
}

fn check_conv(window: Window2d, (in_channels, out_channels, groups): (usize, usize, usize), largest: f32) {
    let conv = Conv2d { window, in_channels, out_channels, groups };
    let (ins, outs, area) =
        (in_channels / groups, out_channels / groups, window.kernel[0] * window.kernel[1]);
    let (x, outputs) = (on_grid(1, pixels(&window).0 * in_channels), pixels(&window).1);
    let levels = Vec::from_iter(noise(2, out_channels * ins * area).iter().map(|x| (x * largest) as i8));
    let scales = Vec::from_iter((0..out_channels).map(|o| [0.125, 0.0625][o % 2]));
    let bias = on_grid(3, out_channels);
    let exact = Vec::from_iter((0..outputs * out_channels).map(|at| {
        let (o, windows) = (at % out_channels, taps(&window, at / out_channels));
        let terms = windows.flat_map(|(tap, source)| (0..ins).map(move |i| (tap, source, i)));
        let products = terms.map(|(tap, source, i)| {
            f64::from(x[source * in_channels + o / outs * ins + i])
                * f64::from(levels[(o * ins + i) * area + tap])
        });
        products.sum::<f64>() * f64::from(scales[o]) + f64::from(bias[o])
    }));

    let x = words(&x, in_channels);
    let run = |out: &mut [f32], output, residual| {
        // A matrix may be given either way round.
        let transposed = area * groups == 1 && largest > 100.0;
        let at = |at: usize| if transposed { at % outs * ins + at / outs } else { at };
        let levels = Vec::from_iter((0..levels.len()).map(|i| levels[at(i)]));
        let filter = conv.pack_bytes(ByteWeight { levels: &levels, scales: &scales, transposed });
        let epilogue = Epilogue { bias: Some(&bias), residual, clamp: Some((-512.0, f32::INFINITY)) };
        conv.run_bytes((&x, INPUT), &filter, epilogue, (out, output));
    };
    let clamped = |all: &[f64]| Vec::from_iter(all.iter().map(|x| x.max(-512.0)));
    let (grid, last) = (ByteGrid { scale: 8.0, zero_point: 100 }, ByteGrid { scale: 4.0, zero_point: 201 });
    let (floats, rounding, sum) =
        (ByteOutput::Floats, ByteOutput::Words(grid), ByteOutput::Sum([grid, INPUT, last]));
    assert!(conv.gives(floats) || conv.gives(rounding));
    if conv.gives(floats) {
        check(conv, &clamped(&exact), 0.0, |out| run(out, floats, None));
    }
    if conv.gives(rounding) {
        check_words(conv, &clamped(&exact), out_channels, grid, |out| run(out, rounding, None));
    }
    if conv.gives(sum) {
        let other = on_grid(4, exact.len());
        let sums =
            Vec::from_iter(exact.iter().zip(&other).map(|(&x, &other)| rounded(x, grid) + f64::from(other)));
        let other = words(&other, out_channels);
        check_words(conv, &clamped(&sums), out_channels, last, |out| run(out, sum, Some(&other)));
    }
}

#[test]
fn convolutions_with_small_weights_and_with_those_that_could_saturate() {
    for window in awkward_windows() {
        for channels in [(3, 8, 1), (5, 7, 1), (8, 24, 2), (12, 84, 1), (6, 6, 6), (37, 37, 37)] {
            check_conv(window, channels, 64.0);
            check_conv(window, channels, 160.0);
        }
    }
    for window in large_windows() {
        check_conv(window, (4, 20, 1), 160.0);
        check_conv(window, (32, 32, 32), 160.0);
    }
    check_conv(Conv2d::product(7, 1, 1).window, (21, 70, 1), 160.0);
    // Deeper than one block of a panel.
    check_conv(awkward_windows()[0], (260, 68, 1), 64.0);
}

#[test]
fn rounding_sums_and_pooling() {
    for channels in [1, 3, 8, 21] {
        let x = Vec::from_iter(noise(1, 9000 * channels).iter().map(|x| (x * 320.0).round() / 8.0));
        let exact = Vec::from_iter(x.iter().map(|&x| f64::from(x)));
        check_words(channels, &exact, channels, INPUT, |out| INPUT.quantize(channels, &x, out));

        let ([a, b], output) =
            ([1, 2].map(|seed| on_grid(seed, x.len())), ByteGrid { scale: 0.5, zero_point: 9 });
        let sums = Vec::from_iter(a.iter().zip(&b).map(|(a, b)| f64::from(a + b).clamp(0.0, 40.0)));
        let [a, b] = [a, b].map(|own| words(&own, channels));
        check_words(channels, &sums, channels, output, |out| {
            output.add([(&a, INPUT), (&b, INPUT)], Some((0.0, 40.0)), out)
        });

        for window in awkward_windows() {
            let x = on_grid(1, pixels(&window).0 * channels);
            let largest = Vec::from_iter((0..pixels(&window).1 * channels).map(|at| {
                taps(&window, at / channels)
                    .map(|(_, source)| f64::from(x[source * channels + at % channels]))
                    .fold(f64::MIN, f64::max)
            }));
            check_words(window, &largest, channels, INPUT, |out| {
                max_pool_bytes(&window, channels, &words(&x, channels), out)
            });
        }
    }
}

use regraft_kernels::{channel_dots, min_max, moments, scale_shift, sum_middle};

use crate::{check, check_fused, noise};

/// Pixels and channels.
const SHAPES: [(usize, usize); 8] =
    [(1, 1), (70_001, 1), (5000, 16), (3001, 24), (333, 37), (130, 600), (0, 3), (3, 0)];

#[test]
fn sums() {
    let shapes = [
        (1, 100_000, 1),
        (1, 100_000, 16),
        (3000, 49, 1),
        (5, 49, 70),
        (3, 300, 7),
        (2, 1, 3),
        (2, 0, 3),
        (0, 2, 3),
        (2, 3, 0),
    ];
    for (outer, middle, inner) in shapes {
        // All of one sign, which is where a running f32 sum drifts.
        let x: Vec<_> = noise(1, outer * middle * inner).iter().map(|x| x + 1.1).collect();
        let sum =
            |i: usize| (0..middle).map(|m| f64::from(x[(i / inner * middle + m) * inner + i % inner])).sum();
        let expected: Vec<_> = (0..outer * inner).map(sum).collect();
        check((outer, middle, inner), &expected, 1e-6, |out| sum_middle(outer, middle, inner, &x, out));
    }
}

#[test]
fn extremes() {
    let check_range =
        |x: &[f32], expected: [f64; 2]| check(x.len(), &expected, 0.0, |out| (out[0], out[1]) = min_max(x));
    check_range(&[], [f64::INFINITY, f64::NEG_INFINITY]);
    check_range(&[-3.0, -2.0], [-3.0, -2.0]);
    let mut x = noise(1, 70_001);
    (x[70_000], x[12_345]) = (-4.0, f32::INFINITY);
    check_range(&x, [-4.0, f64::INFINITY]);
    for nan in [f32::NAN, -f32::NAN] {
        x[40_000] = nan;
        check_range(&x, [f64::NAN; 2]);
    }
}

#[test]
fn statistics_of_channels_far_from_zero() {
    for (pixels, channels) in SHAPES {
        let x: Vec<_> = noise(1, pixels * channels).iter().map(|x| x + 1e4).collect();
        let (dy, center) = (noise(2, x.len()), vec![1e4; channels]);
        let sums = |term: &dyn Fn(usize) -> f64| -> Vec<f64> {
            (0..channels).map(|c| (0..pixels).map(|p| term(p * channels + c)).sum()).collect()
        };
        let means =
            |term: &dyn Fn(usize) -> f64| Vec::from_iter(sums(term).iter().map(|sum| sum / pixels as f64));
        let mean = means(&|i| x[i].into());
        let variance = means(&|i| (f64::from(x[i]) - mean[i % channels]).powi(2));
        check((pixels, channels), &[mean, variance].concat(), 1e-6, |out| {
            let (mean, variance) = out.split_at_mut(channels);
            moments(channels, &x, mean, variance);
        });
        let expected = sums(&|i| (dy[i] * (x[i] - 1e4)).into());
        check((pixels, channels), &expected, 1e-4, |out| channel_dots(&dy, &x, &center, out));
    }
}

#[test]
fn arithmetic_per_channel() {
    for (pixels, channels) in SHAPES {
        let x = noise(1, pixels * channels);
        let [b, c] = [4, 5].map(|seed| noise(seed, channels));
        let line = |i: usize| f64::from(x[i] * b[i % channels] + c[i % channels]);
        let expected: Vec<_> = (0..x.len()).map(line).collect();
        check_fused((pixels, channels), &expected, channels, |epilogue, out| {
            scale_shift(&x, &b, &c, epilogue, out)
        });
    }
}

#[test]
fn extremes_of_columns() {
    for (rows, cols) in [(9, 1), (1, 5), (30, 37)] {
        let mut x = noise(1, rows * cols);
        x[rows * cols - 1] = if cols > 1 { f32::NAN } else { 0.0 };
        for least in [false, true] {
            let better = |a: f64, b: f64| if b.is_nan() || (b < a) == least { b } else { a };
            let column = |col: usize| x[col..].iter().step_by(cols).map(|&x| f64::from(x)).reduce(better);
            let expected = Vec::from_iter((0..cols).filter_map(column));
            check((rows, cols), &expected, 0.0, |out| regraft_kernels::extremes(least, &x, out));
        }
    }
}

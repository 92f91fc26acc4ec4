//! Softmax, normalisation, and moving elements.

use regraft_kernels::{Normalization, OUTSIDE, pick, softmax};

use crate::{check, noise};

const ROWS: [usize; 5] = [1, 6, 32, 390, 70_002];

#[test]
fn softmax_of_rows() {
    for row in ROWS {
        let x: Vec<f32> = noise(1, 3 * row).iter().map(|x| 500.0 + 20.0 * x).collect();
        let expected = x.chunks(row).flat_map(|x| {
            let total: f64 = x.iter().map(|&x| f64::from(x).exp()).sum();
            x.iter().map(move |&x| f64::from(x).exp() / total)
        });
        check(row, &expected.collect::<Vec<_>>(), 1e-6, |out| softmax(row, &x, out));
    }
}

#[test]
fn normalised_rows() {
    for (row, centered) in ROWS.into_iter().flat_map(|row| [(row, false), (row, true)]) {
        for run in [1, row.div_ceil(2), row] {
            let (x, scale, bias) = (noise(1, 4 * row), noise(2, 2 * row / run), noise(3, 2 * row / run));
            let unit = x.chunks(row).flat_map(|x| {
                let x = || x.iter().map(|&x| f64::from(x));
                let mean = if centered { x().sum::<f64>() / row as f64 } else { 0.0 };
                let variance = x().map(|x| (x - mean).powi(2)).sum::<f64>() / row as f64;
                x().map(|x| (x - mean) / (variance + 0.25).sqrt()).collect::<Vec<_>>()
            });
            let channels = (0..).map(|at| at / run % scale.len());
            let expected = unit.zip(channels).map(|(x, c)| x * f64::from(scale[c]) + f64::from(bias[c]));
            let settings = Normalization { row, run, centered, epsilon: 0.25 };
            check(settings, &expected.collect::<Vec<_>>(), 1e-5, |out| settings.run(&x, &scale, &bias, out));
        }
    }
}

#[test]
fn picked_elements() {
    let x = noise(1, 100_000);
    let steps = |count: usize, stride| (0..count).map(|i| i * stride).collect::<Vec<_>>();
    let tables = [
        vec![],
        vec![steps(10, 100), steps(100, 1)],
        vec![steps(300, 1), steps(300, 300)],
        vec![vec![OUTSIDE, 90, 0], vec![6, OUTSIDE], steps(3, 1)],
        vec![steps(4, 0), vec![2, OUTSIDE, 1]],
        vec![steps(4, 1), vec![]],
    ];
    for (case, axes) in tables.iter().enumerate() {
        let positions = axes.iter().fold(vec![0usize], |starts, offsets| {
            starts
                .iter()
                .flat_map(|start| offsets.iter().map(|&offset| start.saturating_add(offset)))
                .collect()
        });
        let expected: Vec<_> = positions.iter().map(|&at| x.get(at).map_or(9.0, |&x| x.into())).collect();
        check(case, &expected, 0.0, |out| pick(&x, axes, 9.0, out));
    }
}

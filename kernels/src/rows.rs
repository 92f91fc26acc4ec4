//! Kernels that normalise each row by a statistic of its own.

use crate::buffer::LINE;
use crate::math;
use crate::parallel::{CHUNK, for_each_chunk};

/// The most terms in an f32 partial sum, for each lane.
const TERMS: usize = 128;

/// Runs `task`, vectorised, on each row of `x` and `out`, with the row's index.
fn for_each_row(row: usize, x: &[f32], out: &mut [f32], task: impl Fn(usize, &[f32], &mut [f32]) + Sync) {
    assert!(x.len() == out.len() && x.len().is_multiple_of(row));
    for_each_chunk(
        out,
        CHUNK.next_multiple_of(row),
        #[inline(always)]
        |range, out| {
            for (i, (x, out)) in x[range.clone()].chunks(row).zip(out.chunks_mut(row)).enumerate() {
                task(range.start / row + i, x, out);
            }
        },
    );
}

/// Folds `x` in independent lanes, which vectorises, and then folds those with `merge`.
#[inline(always)]
fn fold(x: &[f32], start: f32, step: impl Fn(f32, f32) -> f32, merge: impl Fn(f32, f32) -> f32) -> f32 {
    let (lines, rest) = x.as_chunks::<LINE>();
    let mut lanes = [start; LINE];
    for line in lines {
        for lane in 0..LINE {
            lanes[lane] = step(lanes[lane], line[lane]);
        }
    }
    rest.iter().fold(lanes.into_iter().fold(start, merge), |total, &x| step(total, x))
}

#[inline(always)]
fn sum(x: &[f32], term: impl Fn(f32) -> f32) -> f64 {
    let mut total = 0.0;
    for block in x.chunks(TERMS * LINE) {
        total += f64::from(fold(block, 0.0, |sum, x| sum + term(x), |a, b| a + b));
    }
    total
}

/// The softmax of each `row` elements.
pub fn softmax(row: usize, x: &[f32], out: &mut [f32]) {
    for_each_row(
        row,
        x,
        out,
        #[inline(always)]
        |_, x, out| {
            let peak = fold(x, f32::NEG_INFINITY, math::max, math::max);
            for (out, x) in out.iter_mut().zip(x) {
                *out = math::exp_of_negative(x - peak);
            }
            let share = sum(out, |x| x).recip() as f32;
            out.iter_mut().for_each(|out| *out *= share);
        },
    );
}

/// A normalisation of rows, with a scale and a bias after it.
#[derive(Clone, Copy, Debug)]
pub struct Normalization {
    /// How many elements are normalised together.
    pub row: usize,
    /// How many neighbours share a scale and a bias. It divides `row`.
    pub run: usize,
    /// Whether the mean is taken out.
    pub centered: bool,
    /// What is added to the variance.
    pub epsilon: f32,
}

impl Normalization {
    /// Normalises `x`. The scales and the biases serve a whole number of rows, and then start again.
    pub fn run(self, x: &[f32], scale: &[f32], bias: &[f32], out: &mut [f32]) {
        let Self { row, run, centered, epsilon } = self;
        assert!(scale.len() == bias.len() && (scale.len() * run).is_multiple_of(row));
        for_each_row(
            row,
            x,
            out,
            #[inline(always)]
            |index, x, out| {
                let mean = if centered { (sum(x, |x| x) / row as f64) as f32 } else { 0.0 };
                let variance = sum(x, |x| (x - mean) * (x - mean)) / row as f64;
                let factor = (variance + f64::from(epsilon)).sqrt().recip() as f32;
                let first = index * (row / run) % scale.len();
                let parameters = scale[first..].iter().zip(&bias[first..]);
                if run == 1 {
                    for ((out, x), (scale, bias)) in out.iter_mut().zip(x).zip(parameters) {
                        *out = (x - mean) * factor * scale + bias;
                    }
                    return;
                }
                for ((out, x), (scale, bias)) in out.chunks_mut(run).zip(x.chunks(run)).zip(parameters) {
                    out.iter_mut().zip(x).for_each(|(out, x)| *out = (x - mean) * factor * scale + bias);
                }
            },
        );
    }
}

//! Histograms with TensorFlow's buckets.

use std::sync::LazyLock;

/// The upper edges of all buckets. Away from 0, each is a tenth wider than the one before.
static EDGES: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let growing = std::iter::successors(Some(1e-12), |edge| Some(edge * 1.1));
    let positive: Vec<f64> = growing.take_while(|&edge| edge < 1e20).chain([f64::MAX]).collect();
    positive.iter().rev().map(|edge| -edge).chain([0.0]).chain(positive.iter().copied()).collect()
});

/// How some values are distributed, in the fields of TensorFlow's `HistogramProto`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Histogram {
    /// The least value.
    pub min: f64,
    /// The greatest value.
    pub max: f64,
    /// How many values there are.
    pub num: f64,
    /// Their sum.
    pub sum: f64,
    /// The sum of their squares.
    pub sum_squares: f64,
    /// The edge that each bucket's values lie below. A run of empty buckets is merged into one.
    pub bucket_limit: Vec<f64>,
    /// How many values each bucket has.
    pub bucket: Vec<f64>,
}

impl Histogram {
    pub(super) fn of(values: &[f64]) -> Self {
        let mut counts = vec![0.0; EDGES.len()];
        for &value in values {
            counts[EDGES.partition_point(|&edge| edge <= value).min(EDGES.len() - 1)] += 1.0;
        }
        let written = (0..counts.len()).filter(|&at| counts[at] > 0.0 || counts.get(at + 1) != Some(&0.0));
        let (bucket_limit, bucket) = written.map(|at| (EDGES[at], counts[at])).unzip();
        Self {
            min: values.iter().copied().fold(f64::MAX, f64::min),
            max: values.iter().copied().fold(f64::MIN, f64::max),
            num: values.len() as f64,
            sum: values.iter().sum(),
            sum_squares: values.iter().map(|value| value * value).sum(),
            bucket_limit,
            bucket,
        }
    }
}

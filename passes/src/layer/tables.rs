//! Fixed tables that a model applies as if they were weights. They were never learned, so nothing in them is spare.

use regraft_graph::OpKind;
use regraft_graph::ops::Class;

use super::{Layer, behind};

/// Fewer taps than this may be symmetric by chance or by design of the layer.
const FEWEST_TAPS: usize = 32;

/// How far numbers may be from a pattern, as a share of the largest. It allows for f16.
const SLACK: f64 = 2e-3;

impl Layer<'_> {
    /// What its weight is a table of, if it is one.
    pub(crate) fn table(&self) -> Option<&'static str> {
        if self.is_expectation() {
            Some("the positions of a distribution's bins")
        } else if self.is_fourier_basis() {
            Some("the waves of a Fourier transform")
        } else {
            None
        }
    }

    /// Whether it weighs probabilities by rising or falling numbers, as YOLO's boxes do.
    fn is_expectation(&self) -> bool {
        let only_moves = |kind: &OpKind| {
            matches!(kind.class(), Class::Reshape | Class::Move)
                || matches!(kind, OpKind::Cast | OpKind::Identity)
        };
        // A softmax that is spelled out ends in a division.
        let source = behind(self.input, only_moves).producer();
        let is_monotonic = |row: &[f64]| row.len() > 3 && (row.is_sorted() || row.iter().rev().is_sorted());
        source.is_some_and(|node| matches!(node.kind(), OpKind::Softmax | OpKind::Div))
            && self.all_rows(is_monotonic)
    }

    /// Whether each filter of a signal is a windowed sine or cosine, which is odd or even about its middle.
    fn is_fourier_basis(&self) -> bool {
        let mirrors = |row: &[f64]| {
            let bound = SLACK * row.iter().fold(1e-3, |largest, x| x.abs().max(largest));
            let mirrored =
                |sign: f64| row.iter().zip(row.iter().rev()).all(|(a, b)| (a - sign * b).abs() <= bound);
            mirrored(1.0) || mirrored(-1.0)
        };
        // A periodic window has its middle on a tap, and one more tap before it than after.
        let is_wave = |row: &[f64]| mirrors(row) || mirrors(&row[1..]);
        let ([_, 1, taps] | [_, 1, 1, taps] | [_, 1, taps, 1]) = *self.shape else { return false };
        let holds = |elements: Vec<f64>| elements.chunks(taps).all(is_wave);
        taps >= FEWEST_TAPS && self.elements().is_some_and(holds)
    }

    /// Whether something holds for the weights of each output channel.
    fn all_rows(&self, holds: impl Fn(&[f64]) -> bool) -> bool {
        let Some(elements) = self.elements() else { return false };
        let (rows, inner) =
            (self.shape[self.output_axis], self.shape[self.output_axis + 1..].iter().product());
        (0..rows).all(|row| {
            holds(&Vec::from_iter(elements.chunks(inner).skip(row).step_by(rows).flatten().copied()))
        })
    }

    fn elements(&self) -> Option<Vec<f64>> {
        self.effective_weight().ok()?.to_floats().ok()
    }
}

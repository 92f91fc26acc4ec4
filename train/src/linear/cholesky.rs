//! The triangular factor of a covariance, and the rounding that it guides.
//!
//! With `H = RᵀR`, an error `e` in one output's weights costs `‖Re‖²`. Row `k` of `R` holds only the errors
//! from `k` on, so from the last weight back, each can be rounded to what makes its row smallest. This is
//! Babai's nearest plane, and gives the levels that GPTQ gives, without inverting `H`.

use std::ops::Range;

use regraft_kernels::{Epilogue, Matrix, Packed, Part, matmul, transpose};

use super::pieces;

/// Rows that are worked on together, so that most of the work is matrix products.
const PANEL: usize = 96;

/// The upper triangular `R`, row by row. Below the diagonal it holds nothing of use.
pub(crate) struct Cholesky {
    elements: Vec<f32>,
    size: usize,
}

impl Cholesky {
    /// Factors the symmetric matrix that `element` gives. None if it is not positive definite.
    pub fn new(size: usize, element: impl Fn(usize, usize) -> f32) -> Option<Self> {
        let mut elements = vec![0.0; size * size];
        for (i, row) in elements.chunks_mut(size.max(1)).enumerate() {
            row.iter_mut().enumerate().skip(i).for_each(|(j, x)| *x = element(i, j));
        }
        Self::in_place(size, elements)
    }

    /// The same for the upper triangle of `elements`.
    pub fn in_place(size: usize, elements: Vec<f32>) -> Option<Self> {
        let mut factor = Self { elements, size };
        let mut room = vec![0.0; PANEL.min(size) * size];
        for panel in pieces(0..size, PANEL) {
            let known = &mut room[..panel.len() * (size - panel.start)];
            let left = factor.copy(0..panel.start, panel.clone());
            let (above, rows) = factor.elements.split_at_mut(panel.start * size);
            let mut turned = vec![0.0; left.len()];
            transpose(1, panel.start, panel.len(), &left, &mut turned);
            part(above, size, panel.start..size).multiply(&turned, known);
            for (k, known) in panel.clone().zip(known.chunks(size - panel.start)) {
                let (earlier, row) = rows.split_at_mut((k - panel.start) * size);
                let row = &mut row[k..size];
                add_multiple(row, -1.0, &known[k - panel.start..]);
                let factors = Vec::from_iter(earlier.chunks(size).map(|row| -row[k]));
                part(earlier, size, k..size).add_rows(&factors, row);
                let inverse = Some(row[0].sqrt().recip()).filter(|inverse| inverse.is_normal())?;
                row.iter_mut().for_each(|x| *x *= inverse);
            }
        }
        Some(factor)
    }

    pub fn diagonal(&self, k: usize) -> f32 {
        self.elements[k * self.size + k]
    }

    /// A row from its diagonal on.
    pub fn row(&self, k: usize) -> &[f32] {
        &self.elements[k * self.size..][k..self.size]
    }

    /// Rounds `weights`, which has a row for each feature and a column for each output.
    ///
    /// `round` is given a feature and its row, moved to make up for the errors so far, and rounds it in place.
    pub fn round(&self, weights: &mut [f32], mut round: impl FnMut(usize, &mut [f32])) {
        let (size, outputs) = (self.size, weights.len() / self.size);
        let mut errors = vec![0.0; weights.len()];
        for panel in pieces(0..size, PANEL).rev() {
            let mut owed = vec![0.0; panel.len() * outputs];
            let left = self.copy(panel.clone(), panel.end..size);
            part(&errors[panel.end * outputs..], outputs, 0..outputs).multiply(&left, &mut owed);
            for (k, owed) in panel.clone().zip(owed.chunks_mut(outputs)).rev() {
                let factors = &self.elements[k * size..];
                let later = &errors[(k + 1) * outputs..panel.end * outputs];
                part(later, outputs, 0..outputs).add_rows(&factors[k + 1..panel.end], owed);
                let (row, error) =
                    (&mut weights[k * outputs..][..outputs], &mut errors[k * outputs..][..outputs]);
                error.copy_from_slice(row);
                add_multiple(row, factors[k].recip(), owed);
                round(k, row);
                add_multiple(error, -1.0, row);
            }
        }
    }

    /// The `X` with `H·X = right`, which has a row for each feature.
    pub fn solve(&self, mut right: Vec<f32>) -> Vec<f32> {
        let (size, columns) = (self.size, right.len() / self.size);
        let at = |row: usize, column: usize| self.elements[row * size + column];
        for panel in pieces(0..size, PANEL) {
            let (done, rest) = right.split_at_mut(panel.start * columns);
            let left = self.copy(0..panel.start, panel.clone());
            let left = Matrix { data: &left, rows: panel.len(), cols: panel.start, transposed: true };
            add_multiple(rest, -1.0, &product(left, done, columns));
            for k in panel.clone() {
                let (own, later) = rest[(k - panel.start) * columns..].split_at_mut(columns);
                own.iter_mut().for_each(|x| *x /= at(k, k));
                later
                    .chunks_mut(columns)
                    .zip(k + 1..panel.end)
                    .for_each(|(row, j)| add_multiple(row, -at(k, j), own));
            }
        }
        for panel in pieces(0..size, PANEL).rev() {
            let (rest, done) = right[panel.start * columns..].split_at_mut(panel.len() * columns);
            let left = self.copy(panel.clone(), panel.end..size);
            let left = Matrix { data: &left, rows: panel.len(), cols: size - panel.end, transposed: false };
            add_multiple(rest, -1.0, &product(left, done, columns));
            for k in panel.clone().rev() {
                let (own, later) = rest[(k - panel.start) * columns..].split_at_mut(columns);
                later.chunks(columns).zip(k + 1..).for_each(|(row, j)| add_multiple(own, -at(k, j), row));
                own.iter_mut().for_each(|x| *x /= at(k, k));
            }
        }
        right
    }

    /// `H⁻¹`, for many solutions in turn.
    pub fn inverse(&self) -> Vec<f32> {
        self.solve((0..self.size * self.size).map(|at| f32::from(at % (self.size + 1) == 0)).collect())
    }

    fn copy(&self, rows: Range<usize>, columns: Range<usize>) -> Vec<f32> {
        rows.map(|row| &self.elements[row * self.size..][columns.clone()]).collect::<Vec<_>>().concat()
    }
}

/// Some `columns` of a matrix of this `width`.
fn part(matrix: &[f32], width: usize, columns: Range<usize>) -> Part<'_> {
    let data = matrix.get(columns.start..).unwrap_or_default();
    Part { data, rows: matrix.len() / width, cols: columns.len(), stride: width }
}

pub(crate) fn product(left: Matrix, right: &[f32], cols: usize) -> Vec<f32> {
    let mut out = vec![0.0; left.rows * cols];
    if left.cols > 0 {
        let right = Packed::new(Matrix { data: right, rows: left.cols, cols, transposed: false });
        matmul(left, &right, Epilogue::default(), &mut out);
    }
    out
}

fn add_multiple(sums: &mut [f32], factor: f32, terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

//! The normal equations of a layer, summed a batch at a time.

use std::ops::Range;

use rayon::prelude::*;
use regraft_kernels::{
    ByteGrid, ByteOutput, ByteWeight, Conv2d, Epilogue, LINE, Matrix, Packed, Scratch, WORD, matmul,
};

use super::pieces;

/// The width of strips that suits rounding.
pub(crate) const STRIP: usize = 192;

/// The unsigned level of 0.
const MIDDLE: u8 = 128;

/// `X·Xᵀ`, where `X` has a row for each of a layer's input features and a column for each place.
///
/// This is the Hessian of the layer's squared error with respect to one output's weights, as in GPTQ.
pub(crate) struct Hessian {
    size: usize,
    strip_width: usize,
    /// For each strip of columns, the rows down to its end. The rest follows by symmetry.
    strips: Vec<Vec<f32>>,
}

impl Hessian {
    /// Zeros for `size` features. Narrow strips save up to half of the time and the memory.
    pub fn new(size: usize, strip_width: usize) -> Self {
        let strips = pieces(0..size, strip_width).map(|strip| vec![0.0; strip.end * strip.len()]);
        Self { size, strip_width, strips: strips.collect() }
    }

    /// Adds more columns of `X`.
    pub fn add(&mut self, x: &[f32]) {
        let places = x.len() / self.size;
        for (strip, sums) in pieces(0..self.size, self.strip_width).zip(&mut self.strips) {
            let rows = &x[..strip.end * places];
            add_products(sums, rows, &rows[strip.start * places..], places);
        }
    }

    /// The same in integers, from rows of words on the grids that [`lifted`] gives.
    pub fn add_words(&mut self, words: &[f32], scales: &[f32]) {
        let places = WORD * words.len() / self.size;
        self.strips.par_iter_mut().with_max_len(1).enumerate().for_each(|(index, sums)| {
            let strip = index * self.strip_width..self.size.min((index + 1) * self.strip_width);
            let (product, mut products) =
                (Conv2d::product(strip.end, places, strip.len()), Scratch::new(sums.len()));
            let (before, own) = (&words[..strip.end * places / WORD], strip.start * places / WORD);
            let levels = Vec::from_iter(
                before[own..].iter().map(|word| word.to_ne_bytes().map(|x| (x ^ MIDDLE) as i8)),
            );
            let weight = ByteWeight {
                levels: levels.as_flattened(),
                scales: &scales[strip.clone()],
                transposed: false,
            };
            let rows = (before, lifted(1.0));
            product.run_bytes(
                rows,
                &product.pack_bytes(weight),
                Epilogue::default(),
                (&mut products, ByteOutput::Floats),
            );
            for ((sums, products), scale) in
                sums.chunks_mut(strip.len()).zip(products.chunks(strip.len())).zip(scales)
            {
                sums.iter_mut().zip(products).for_each(|(sum, product)| *sum += scale * product);
            }
        });
    }

    /// The same for `x` with a row for each place, and rows that are `stride` apart.
    pub fn add_rows(&mut self, x: &[f32], stride: usize) {
        let strip = |features: Range<usize>| {
            Vec::from_iter(x.chunks(stride).map(|row| &row[features.clone()])).concat()
        };
        let strips: Vec<_> = pieces(0..self.size, self.strip_width).map(strip).collect();
        let places = x.len().div_ceil(stride);
        for (own, sums) in strips.iter().zip(&mut self.strips) {
            let cols = own.len() / places;
            let packed = Packed::new(Matrix { data: own, rows: places, cols, transposed: false });
            sums.par_chunks_mut(self.strip_width * cols).zip(&strips).for_each(|(sums, other)| {
                let other =
                    Matrix { data: other, rows: other.len() / places, cols: places, transposed: true };
                accumulate(sums, other, &packed);
            });
        }
    }

    /// The upper triangle of a matrix with the features in this `order`, whose elements `f` makes of their two
    /// features and their sum.
    pub fn arranged(&self, order: &[usize], f: impl Fn(usize, usize, f32) -> f32 + Sync) -> Vec<f32> {
        let (size, mut matrix) = (self.size, vec![0.0; self.size * self.size]);
        let mut rows = Vec::from_iter(matrix.chunks_mut(size).enumerate());
        rows.sort_by_key(|&(at, _)| order[at]);
        // The part of a row that is stored as a column is read for several neighbours at once.
        rows.par_chunks_mut(LINE).for_each(|rows| {
            let (first, mut whole) = (order[rows[0].0], Scratch::new(rows.len() * size));
            for (strip, sums) in pieces(0..size, self.strip_width).zip(&self.strips) {
                let turned = strip.start.max(first)..strip.end.min(first + rows.len());
                for (j, sums) in
                    sums.chunks(strip.len()).take(strip.start).enumerate().filter(|_| !turned.is_empty())
                {
                    turned.clone().for_each(|i| whole[(i - first) * size + j] = sums[i - strip.start]);
                }
                for (whole, sums) in whole.chunks_mut(size).zip(sums.chunks(strip.len()).skip(first)) {
                    whole[strip.clone()].copy_from_slice(sums);
                }
            }
            for ((at, row), whole) in rows.iter_mut().zip(whole.chunks(size)) {
                row.iter_mut().zip(order).skip(*at).for_each(|(x, &j)| *x = f(order[*at], j, whole[j]));
            }
        });
        matrix
    }

    /// The sum of the products of two features.
    pub fn get(&self, i: usize, j: usize) -> f32 {
        let (row, column) = (i.min(j), i.max(j));
        let strip = column / self.strip_width;
        let width = self.strip_width.min(self.size - strip * self.strip_width);
        self.strips[strip][row * width + column % self.strip_width]
    }
}

/// The grid of bytes that has 0 in its middle.
pub(crate) fn lifted(scale: f32) -> ByteGrid {
    ByteGrid { scale, zero_point: MIDDLE }
}

/// Adds `A·Bᵀ` to `sums`. Both matrices have a column for each of the `places`.
pub(crate) fn add_products(sums: &mut [f32], a: &[f32], b: &[f32], places: usize) {
    let a = Matrix { data: a, rows: a.len() / places, cols: places, transposed: false };
    let b = Packed::new(Matrix { data: b, rows: places, cols: b.len() / places, transposed: true });
    accumulate(sums, a, &b);
}

fn accumulate(sums: &mut [f32], a: Matrix, b: &Packed) {
    let before = sums.to_vec();
    matmul(a, b, Epilogue { residual: Some(&before), ..Epilogue::default() }, sums);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arranging_gives_the_sums_of_the_same_features() {
        for (size, strip_width) in [(1, 4), (45, 7), (70, 32)] {
            let mut hessian = Hessian::new(size, strip_width);
            hessian.add(&Vec::from_iter((0..3 * size).map(|at| (at * at % 23) as f32)));
            let order = Vec::from_iter((0..size).map(|at| at * 11 % size));
            let matrix = hessian.arranged(&order, |_, _, sum| sum);
            for (i, j) in (0..size).flat_map(|i| (i..size).map(move |j| (i, j))) {
                assert_eq!(matrix[i * size + j], hessian.get(order[i], order[j]), "{size}: {i}, {j}");
            }
        }
    }
}

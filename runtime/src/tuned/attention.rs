//! Attention as one kernel, which holds the scores of only a few queries at a time.

use rayon::prelude::*;
use regraft_kernels::{self as kernels, Epilogue, Matrix, Packed, Scratch, on_this_thread};

use super::linear::row_major;
use super::{Layout, Tuned};
use crate::plain::broadcast_positions;

/// About how many scores are held by each thread.
const SCORES: usize = 1 << 15;

/// A multiple of the height of every tile of a product.
const FEWEST_QUERIES: usize = 24;

/// `softmax(queries · keys · scale + mask) · values`.
#[derive(Clone, Copy)]
pub(crate) struct Attention {
    pub scale: f32,
    /// For how many heads in a row each matrix of keys and of values is given.
    pub repeats: usize,
    /// Whether the keys are given before they are transposed.
    pub are_keys_rows: bool,
}

impl Attention {
    /// The kernel, from the shapes that those four have in the formula.
    pub fn tuned(self, shapes: &[Vec<usize>]) -> Option<Tuned> {
        let Self { scale, repeats, are_keys_rows } = self;
        let ([heads @ .., rows, depth], [of_keys @ .., _, keys], [of_values @ .., _, width]) =
            (&shapes[0][..], &shapes[1][..], &shapes[2][..])
        else {
            return None;
        };
        (heads == of_keys && heads == of_values).then_some(())?;
        let [rows, depth, keys, width] = [*rows, *depth, *keys, *width];
        // For each query, the row of the mask.
        let masks = match shapes.get(3) {
            Some(mask) => broadcast_positions(
                mask.split_last().filter(|own| *own.0 == keys)?.1,
                &[heads, &[rows]].concat(),
            ),
            None => Vec::new(),
        };
        // Heads that share their keys are one head with more queries.
        let rows = rows * repeats;
        let block = (SCORES / keys).max(1).next_multiple_of(FEWEST_QUERIES);
        let tuned = Tuned::new(Layout::Plain, move |x, _, out| {
            out.par_chunks_mut(rows * width).enumerate().for_each(|(head, out)| {
                let [packed_keys, values] = [(1, depth, keys), (2, keys, width)].map(|(slot, rows, cols)| {
                    on_this_thread(|| {
                        let data = &x[slot][head * rows * cols..][..rows * cols];
                        Packed::new(Matrix { data, rows, cols, transposed: slot == 1 && are_keys_rows })
                    })
                });
                out.par_chunks_mut(block * width).enumerate().for_each(|(index, out)| {
                    let (first, count) = (head * rows + index * block, out.len() / width);
                    let [mut scores, mut shares] = [count * keys; 2].map(Scratch::new);
                    on_this_thread(|| {
                        let queries = row_major(&x[0][first * depth..][..count * depth], count, depth);
                        kernels::matmul(queries, &packed_keys, Epilogue::default(), &mut scores);
                        for (scores, query) in scores.chunks_mut(keys).zip(first..) {
                            match masks.get(query) {
                                Some(row) => scores
                                    .iter_mut()
                                    .zip(&x[3][row * keys..])
                                    .for_each(|(score, mask)| *score = *score * scale + mask),
                                None => scores.iter_mut().for_each(|score| *score *= scale),
                            }
                        }
                        kernels::softmax(keys, &scores, &mut shares);
                        kernels::matmul(row_major(&shares, count, keys), &values, Epilogue::default(), out);
                    });
                });
            });
        });
        Some(tuned)
    }
}

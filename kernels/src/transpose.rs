//! Transposition, which converts between channels-first and channels-last images.

use crate::buffer::LINE;
use crate::parallel::{self, CHUNK, pieces};

/// Turns `[batch, rows, cols]` into `[batch, cols, rows]`.
pub fn transpose(batch: usize, rows: usize, cols: usize, x: &[f32], out: &mut [f32]) {
    assert_eq!((x.len(), out.len()), (batch * rows * cols, x.len()));
    if rows <= 1 || cols <= 1 {
        return out.copy_from_slice(x);
    }
    let width = (CHUNK / rows).max(1).next_multiple_of(LINE);
    let matrices = x.chunks(rows * cols).zip(out.chunks_mut(rows * cols));
    let strips = matrices.flat_map(|(x, out)| {
        out.chunks_mut(width * rows).enumerate().map(move |(strip, out)| (&x[strip * width..], out))
    });
    parallel::for_each(4 * x.len(), strips, |(x, out)| transpose_strip(rows, cols, x, out));
}

/// Transposes as many of the first columns of `x` as fill `out`.
fn transpose_strip(rows: usize, cols: usize, x: &[f32], out: &mut [f32]) {
    if rows < LINE {
        // Such as the three planes of a picture: the inner loop has to be the long one.
        for row in 0..rows {
            for (out, &x) in out.chunks_exact_mut(rows).zip(&x[row * cols..]) {
                out[row] = x;
            }
        }
        return;
    }
    for band in pieces(0..rows, LINE) {
        for (col, out) in out.chunks_exact_mut(rows).enumerate() {
            for (out, row) in out[band.clone()].iter_mut().zip(band.clone()) {
                *out = x[row * cols + col];
            }
        }
    }
}

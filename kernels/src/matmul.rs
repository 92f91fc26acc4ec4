//! Matrix products, as the convolutions that they are.

use crate::stencil::Stencil;
use crate::{Epilogue, Packed, Window2d, dense};

/// A dense matrix.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// The `rows * cols` elements.
    pub data: &'a [f32],
    /// The number of rows, however they are stored.
    pub rows: usize,
    /// The number of columns, however they are stored.
    pub cols: usize,
    /// Whether `data` goes column by column.
    pub transposed: bool,
}

impl Packed {
    /// Lays out `b` for any number of products.
    pub fn new(b: Matrix) -> Self {
        assert_eq!(b.data.len(), b.rows * b.cols);
        let (row_step, col_step) = if b.transposed { (1, b.rows) } else { (b.cols, 1) };
        let rows: Vec<_> = (0..b.rows).map(|row| row * row_step).collect();
        Self::gather(b.data, 1, &rows, b.cols, col_step)
    }
}

/// Writes `a · b` row by row.
pub fn matmul(a: Matrix, b: &Packed, epilogue: Epilogue, out: &mut [f32]) {
    assert_eq!((a.data.len(), a.cols, out.len()), (a.rows * a.cols, b.rows, a.rows * b.cols));
    epilogue.check(b.cols, out.len());
    // A row is a pixel's channels, or, when transposed, a column of an image with one channel.
    let (height, channels) = if a.transposed { (a.cols, 1) } else { (1, a.cols) };
    let window = Window2d {
        batch: 1,
        input: [height, a.rows],
        output: [1, a.rows],
        kernel: [height, 1],
        strides: [1, 1],
        dilations: [1, 1],
        pads: [0, 0],
    };
    dense::slide(&Stencil::forward(&window, channels, b.cols), b, a.data, epilogue, out);
}

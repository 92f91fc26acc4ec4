//! Products with a part of a larger matrix, which is read where it lies.

use pulp::Simd;

use crate::isa::{Isa, load_some, mul_add, store_some, with_simd};
use crate::packed::Panel;
use crate::{Epilogue, dense};

/// Rows of `cols` floats, which start `stride` apart.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// From the first element on.
    pub data: &'a [f32],
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The distance from one row to the next.
    pub stride: usize,
}

impl Part<'_> {
    /// Writes `a · self` row by row.
    pub fn multiply(self, a: &[f32], out: &mut [f32]) {
        let Self { data, rows, cols, stride } = self;
        assert_eq!(a.len() * cols, out.len() * rows);
        if rows == 0 {
            return out.fill(0.0);
        }
        let fill = |panel: &Panel, out: &mut [f32]| {
            let starts = (0..rows).map(|row| row * stride + panel.cols.start);
            with_simd!(Isa::for_columns(cols), |simd| panel.copy_rows(simd, data, starts, out));
        };
        dense::stream(a, [rows, cols], fill, Epilogue::default(), out);
    }

    /// Adds each row times its factor to `sums`, on this thread.
    pub fn add_rows(self, factors: &[f32], sums: &mut [f32]) {
        assert_eq!((factors.len(), sums.len()), (self.rows, self.cols));
        with_simd!(Isa::best(), |simd| self.add_rows_with(simd, factors, sums));
    }

    #[inline(always)]
    fn add_rows_with<S: Simd>(self, simd: S, factors: &[f32], sums: &mut [f32]) {
        /// So many vectors at once hide the latency of a sum.
        const WIDE: usize = 8;
        let (wide, rest) = sums.split_at_mut(self.cols - self.cols % (WIDE * S::F32_LANES));
        for (at, sums) in S::as_mut_simd_f32s(wide).0.as_chunks_mut::<WIDE>().0.iter_mut().enumerate() {
            let mut own = *sums;
            for (row, &factor) in factors.iter().enumerate() {
                let terms = &self.data[row * self.stride + at * WIDE * S::F32_LANES..][..WIDE * S::F32_LANES];
                for (sum, &term) in own.iter_mut().zip(S::as_simd_f32s(terms).0) {
                    *sum = mul_add(simd, simd.splat_f32s(factor), term, *sum);
                }
            }
            *sums = own;
        }
        for (first, sums) in (wide.len()..).step_by(S::F32_LANES).zip(rest.chunks_mut(S::F32_LANES)) {
            let mut sum = load_some(simd, sums);
            for (row, &factor) in factors.iter().enumerate() {
                let term = load_some(simd, &self.data[row * self.stride + first..]);
                sum = mul_add(simd, simd.splat_f32s(factor), term, sum);
            }
            store_some(simd, sums, sum);
        }
    }
}

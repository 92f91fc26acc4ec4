//! The right-hand side of a product, laid out for the micro-kernel.

use std::ops::Range;

use pulp::Simd;

use crate::buffer::{Buffer, LINE};
use crate::gemm;
use crate::isa::{Isa, load_some, with_simd};
use crate::parallel::{self, pieces};
use crate::transpose::transpose_strip;

/// Some columns of one group, stored row by row and padded to whole vectors.
#[derive(Clone, Debug)]
pub(crate) struct Panel {
    pub group: usize,
    /// Counted across all the groups.
    pub cols: Range<usize>,
    /// The padded number of columns, and the sum of it over the panels before this one.
    pub width: usize,
    pub start: usize,
}

impl Panel {
    /// Cuts `groups` of `cols` columns each into panels for `isa`.
    pub fn cut(isa: Isa, groups: usize, cols: usize) -> Vec<Self> {
        let (lanes, registers) = isa.lanes_and_registers();
        let mut panels = Vec::new();
        let mut start = 0;
        for group in 0..groups {
            for cols in pieces(group * cols..(group + 1) * cols, lanes * gemm::max_vectors(registers)) {
                let width = cols.len().next_multiple_of(lanes);
                panels.push(Self { group, cols, width, start });
                start += width;
            }
        }
        panels
    }

    /// Fills `out` from the rows of `data` that start at `rows`, each with the panel's columns side by side.
    #[inline(always)]
    pub fn copy_rows<S: Simd>(
        &self,
        simd: S,
        data: &[f32],
        rows: impl Iterator<Item = usize>,
        out: &mut [f32],
    ) {
        for (row, out) in rows.zip(S::as_mut_simd_f32s(out).0.chunks_exact_mut(self.width / S::F32_LANES)) {
            // The padding takes whatever follows in `data`: its products are never stored.
            for (n, out) in out.iter_mut().enumerate() {
                *out = load_some(simd, &data[row + n * S::F32_LANES..]);
            }
        }
    }
}

/// Pairs each panel with the next `len(panel)` elements of `data`.
pub(crate) fn shares<'a>(
    panels: &'a [Panel],
    mut data: &'a mut [f32],
    len: impl Fn(&Panel) -> usize,
) -> impl Iterator<Item = (&'a Panel, &'a mut [f32])> {
    panels.iter().map(move |panel| (panel, data.split_off_mut(..len(panel)).expect("a share for each panel")))
}

/// A matrix laid out to be the right-hand side of [`matmul`](crate::matmul) on this CPU.
#[derive(Debug)]
pub struct Packed {
    pub(crate) isa: Isa,
    pub(crate) rows: usize,
    /// Of all the groups together.
    pub(crate) cols: usize,
    pub(crate) groups: usize,
    pub(crate) panels: Vec<Panel>,
    data: Buffer,
}

impl Packed {
    /// `groups` matrices of `cols` columns, whose panels `fill` writes.
    pub(crate) fn from_fn(
        isa: Isa,
        groups: usize,
        rows: usize,
        cols: usize,
        fill: impl Fn(&Panel, &mut [f32]) + Sync,
    ) -> Self {
        let panels = Panel::cut(isa, groups, cols);
        let mut data = Buffer::zeroed(panels.iter().map(|panel| panel.width * rows).sum());
        if rows > 0 {
            let work = 4 * data.len();
            let tasks = shares(&panels, &mut data, |panel| panel.width * rows);
            parallel::for_each(work, tasks, |(panel, out)| fill(panel, out));
        }
        Self { isa, rows, cols: groups * cols, groups, panels, data }
    }

    /// Packs `groups` matrices of `cols` columns, which are equal shares of `data`. Element `(k, j)` of
    /// each is at `rows[k] + j * step` of its share.
    pub(crate) fn gather(data: &[f32], groups: usize, rows: &[usize], cols: usize, step: usize) -> Self {
        let (isa, is_turned) = (Isa::for_columns(cols), rows.iter().copied().eq(0..step));
        Self::from_fn(isa, groups, rows.len(), cols, |panel, out| {
            let data = &data[panel.group * (data.len() / groups) + panel.cols.start % cols * step..];
            if step == 1 {
                return with_simd!(isa, |simd| panel.copy_rows(simd, data, rows.iter().copied(), out));
            }
            if is_turned && panel.cols.len() == panel.width {
                return transpose_strip(panel.width, step, data, out);
            }
            // A few rows at a time, so that each cache line is fetched once.
            for (rows, out) in rows.chunks(2 * LINE).zip(out.chunks_mut(2 * LINE * panel.width)) {
                for j in 0..panel.cols.len() {
                    let column = &data[j * step..];
                    for (&row, out) in rows.iter().zip(out[j..].iter_mut().step_by(panel.width)) {
                        *out = column[row];
                    }
                }
            }
        })
    }

    /// The rows of `panel`, one after the other.
    pub(crate) fn panel(&self, panel: &Panel) -> &[f32] {
        &self.data[panel.start * self.rows..][..panel.width * self.rows]
    }
}

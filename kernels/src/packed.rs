//! The right-hand side of a product, laid out for the micro-kernel, and the product itself.

use std::ops::Range;

use pulp::Simd;

use crate::Epilogue;
use crate::buffer::{Buffer, LINE};
use crate::gemm::{self, Gather};
use crate::isa::{Isa, load_some, with_simd};
use crate::parallel::{self, PRODUCTS_PER_ELEMENT, ranges};
use crate::stencil::{Block, Stencil};

/// The most pixels in a task: enough to pay for fetching a panel, while their inputs stay in L2.
const BLOCK_PIXELS: usize = 264;
/// A multiple of the height of every tile.
const TILE_PIXELS: usize = 24;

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
    /// Picks an instruction set for `groups` of `cols` columns each, and cuts them into panels for it.
    pub fn cut(groups: usize, cols: usize) -> (Isa, Vec<Self>) {
        // Half a vector is no faster than a whole one of half the size, and is slower to store.
        let isa = Isa::at_most(cols.next_power_of_two().max(8));
        let (lanes, registers) = isa.lanes_and_registers();
        let mut panels = Vec::new();
        let mut start = 0;
        for group in 0..groups {
            for cols in ranges(group * cols..(group + 1) * cols, lanes * gemm::max_vectors(registers)) {
                let width = cols.len().next_multiple_of(lanes);
                panels.push(Self { group, cols, width, start });
                start += width;
            }
        }
        (isa, panels)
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

/// A matrix laid out to be the right-hand side of [`matmul`](crate::matmul) on this CPU.
#[derive(Debug)]
pub struct Packed {
    isa: Isa,
    pub(crate) rows: usize,
    /// Of all the groups together.
    pub(crate) cols: usize,
    groups: usize,
    panels: Vec<Panel>,
    data: Buffer,
}

impl Packed {
    /// Packs `groups` matrices of `cols` columns, which are equal shares of `data`. Element `(k, j)` of
    /// each is at `rows[k] + j * step` of its share.
    pub(crate) fn gather(data: &[f32], groups: usize, rows: &[usize], cols: usize, step: usize) -> Self {
        let (isa, panels) = Panel::cut(groups, cols);
        let mut packed = Buffer::zeroed(panels.iter().map(|panel| panel.width * rows.len()).sum());
        let work = packed.len() * 4;
        let mut rest = &mut packed[..];
        let tasks = panels.iter().map_while(|panel| {
            rest.split_off_mut(..panel.width * rows.len())
                .filter(|out| !out.is_empty())
                .map(|out| (panel, out))
        });
        parallel::for_each(work, tasks, |(panel, out)| {
            let data = &data[panel.group * (data.len() / groups) + panel.cols.start % cols * step..];
            if step == 1 {
                return with_simd!(isa, |simd| panel.copy_rows(simd, data, rows.iter().copied(), out));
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
        });
        Self { isa, rows: rows.len(), cols: groups * cols, groups, panels, data: packed }
    }

    /// Multiplies the patch of each of the stencil's pixels by this matrix, group by group.
    pub(crate) fn convolve(&self, stencil: &Stencil, x: &[f32], epilogue: Epilogue, out: &mut [f32]) {
        let patch = &stencil.patch(stencil.in_channels / self.groups);
        assert_eq!((patch.len(), stencil.out_channels), (self.rows, self.cols), "packed for another shape");
        // Even one pixel has to stream the whole matrix.
        let work =
            |pixels: usize| (pixels * self.rows / PRODUCTS_PER_ELEMENT + pixels + self.rows) * self.cols;
        let size = self.block_size(stencil);
        stencil.for_each_block(size, work(stencil.pixels), (x, 0.0), out, |block| {
            let Block { x, starts, out, origin, targets, .. } = block;
            let pieces = self.share_out(out, targets);
            parallel::for_each(work(starts.len()), self.panels.iter().zip(pieces), |(panel, mut pieces)| {
                let first_channel = panel.group * (stencil.in_channels / self.groups);
                let a = Gather { data: &x[first_channel.min(x.len())..], rows: starts, cols: patch };
                let b = &self.data[panel.start * self.rows..][..panel.width * self.rows];
                let output = Output { epilogue, origin, targets, panel, pieces: &mut pieces };
                Buffer::with_scratch(starts.len() * panel.width, |sums| {
                    with_simd!(self.isa, |simd| output.multiply(simd, a, b, sums))
                });
            });
        });
    }

    /// Pixels in a task. With the panels, there should be a few tasks for each thread.
    fn block_size(&self, stencil: &Stencil) -> usize {
        let wanted = (2 * rayon::current_num_threads()).div_ceil(self.panels.len().max(1));
        let blocks = stencil.pixels.div_ceil(BLOCK_PIXELS.max(stencil.overlap)).max(wanted);
        stencil.pixels.div_ceil(blocks).max(1).next_multiple_of(TILE_PIXELS)
    }

    /// For each panel, its piece of each pixel that starts at one of `targets`.
    fn share_out<'a>(&self, mut out: &'a mut [f32], targets: &[usize]) -> Vec<Vec<&'a mut [f32]>> {
        let mut shares: Vec<_> = self.panels.iter().map(|_| Vec::with_capacity(targets.len())).collect();
        let len = out.len();
        for &target in targets {
            let taken = len - out.len();
            out = &mut out[target - taken..];
            for (panel, share) in self.panels.iter().zip(&mut shares) {
                let piece;
                (piece, out) = out.split_at_mut(panel.cols.len());
                share.push(piece);
            }
        }
        shares
    }
}

/// One panel's share of a block of the output.
struct Output<'a, 'b> {
    epilogue: Epilogue<'a>,
    origin: usize,
    targets: &'a [usize],
    panel: &'a Panel,
    pieces: &'a mut [&'b mut [f32]],
}

impl Output<'_, '_> {
    #[inline(always)]
    fn multiply<S: Simd>(self, simd: S, a: Gather, b: &[f32], sums: &mut [f32]) {
        let Self { epilogue, origin, targets, panel, pieces } = self;
        let (first, vectors) = (panel.cols.start, panel.width / S::F32_LANES);
        gemm::multiply(
            simd,
            a,
            b,
            sums,
            false,
            #[inline(always)]
            |rows, sums| {
                for (i, row) in rows.enumerate() {
                    let (offset, out) = (origin + targets[row] + first, &mut *pieces[row]);
                    for (n, &y) in sums[i * vectors..][..vectors].iter().enumerate() {
                        let col = n * S::F32_LANES;
                        epilogue.store(simd, y, first + col, offset + col, &mut out[col..]);
                    }
                }
            },
        );
    }
}

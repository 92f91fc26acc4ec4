//! 3×3 convolutions of stride 1 in a quarter of the multiplications.
//!
//! Each tile of 4×4 outputs reads 6×6 inputs. Transformed to 36 *points*, a convolution is one matrix product
//! for each point: tiles by input channels, times input by output channels.

mod forward;
mod transforms;
mod weight_grad;

use std::ops::Range;

use pulp::Simd;

pub(crate) use forward::{pack, slide};
pub(crate) use weight_grad::weight_grad;

use crate::buffer::{LINE, Scratch};
use crate::gemm::{Lookup, windows};
use crate::isa::load_some;
use crate::stencil::Stencil;
use crate::{Conv2d, Window2d};
use transforms::Transform;

/// The side of a tile of outputs.
const TILE: usize = 4;
const POINTS: usize = 36;

/// Whether there are enough channels to pay for transforming the images, and enough tiles for the weight,
/// which grows fourfold.
pub(crate) fn suits(conv: &Conv2d) -> bool {
    let Conv2d { window, in_channels, out_channels, groups } = *conv;
    let tiles = tiled(&window, 6, window.input, window.pads).output_len(1);
    (window.kernel, window.strides, window.dilations, groups) == ([3, 3], [1, 1], [1, 1], 1)
        && window.pads.iter().all(|&pad| pad <= 2)
        && in_channels.min(out_channels) >= LINE
        && tiles >= 32.max(in_channels.max(out_channels) / 4)
        && window.output_len(1) >= 8 * tiles
        && window.input_len(1) > 0
}

/// The window whose pixels are the tiles of `window`, each reading a square of this `side` from `input`.
fn tiled(window: &Window2d, side: usize, input: [usize; 2], pads: [usize; 2]) -> Window2d {
    let output = window.output.map(|size| size.div_ceil(TILE));
    Window2d { input, output, kernel: [side; 2], strides: [TILE; 2], pads, ..*window }
}

/// A matrix for each point.
struct Points {
    data: Scratch,
    /// Floats in a row, in a matrix, and from one matrix to the next.
    pitch: usize,
    len: usize,
    step: usize,
}

impl Points {
    fn new(rows: usize, pitch: usize) -> Self {
        // An odd number of cache lines spreads the points of one tile over the cache's sets.
        let step = ((rows * pitch).div_ceil(LINE) | 1) * LINE;
        Self { data: Scratch::new(POINTS * step), pitch, len: rows * pitch, step }
    }

    /// With a row for each of `tiles`, and room for `channels` in it.
    fn of_input(tiles: usize, channels: usize) -> Self {
        let lines = channels.div_ceil(LINE);
        Self::new(tiles, if lines.is_multiple_of(8) { lines + 1 } else { lines } * LINE)
    }

    #[inline(always)]
    fn matrices(&self) -> impl Iterator<Item = &[f32]> {
        self.data.chunks(self.step).map(|matrix| &matrix[..self.len])
    }

    #[inline(always)]
    fn matrices_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.data.chunks_mut(self.step).map(|matrix| &mut matrix[..self.len])
    }

    /// Transforms `channels` of the squares whose corners are the rows of `x`, and whose pixels are its columns.
    #[inline(always)]
    fn fill<S: Simd, T: Transform<I, 6>, const I: usize>(
        &mut self,
        simd: S,
        x: Lookup,
        channels: Range<usize>,
    ) {
        let (pitch, step) = (self.pitch / S::F32_LANES, self.step / S::F32_LANES);
        let out = S::as_mut_simd_f32s(&mut self.data).0;
        let (across, span) = (x.cols[1], x.cols[I - 1] + channels.end);
        let down: [usize; I] = std::array::from_fn(|row| x.cols[row * I]);
        for (tile, &start) in x.rows.iter().enumerate() {
            let rows = windows::<I>(&x.data[start..], &down, span);
            for (n, channel) in channels.clone().step_by(S::F32_LANES).enumerate() {
                T::apply(
                    simd,
                    #[inline(always)]
                    |row, col| load_some(simd, &rows[row][col * across + channel..]),
                    #[inline(always)]
                    |row, points| {
                        for (col, point) in points.into_iter().enumerate() {
                            out[(row * 6 + col) * step + tile * pitch + n] = point;
                        }
                    },
                );
            }
        }
    }

    /// Transforms the points of the vector with this index within a matrix.
    #[inline(always)]
    fn drain<S: Simd, T: Transform<6, O>, const O: usize>(
        &self,
        simd: S,
        index: usize,
        store: impl FnMut(usize, [S::f32s; O]),
    ) {
        let (points, step) = (&S::as_simd_f32s(&self.data).0[index..], self.step / S::F32_LANES);
        T::apply(
            simd,
            #[inline(always)]
            |row, col| points[(row * 6 + col) * step],
            store,
        );
    }
}

/// The stencil that reads each tile's input.
fn inputs(conv: &Conv2d) -> Stencil {
    Stencil::forward(&tiled(&conv.window, 6, conv.window.input, conv.window.pads), conv.in_channels, 0)
}

/// `0, step, 2 · step` and so on.
fn offsets(count: usize, step: usize) -> Vec<usize> {
    (0..count).map(|index| index * step).collect()
}

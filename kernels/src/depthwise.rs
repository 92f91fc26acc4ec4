//! Windows that keep channels apart: depthwise convolution and pooling, with vectors along the channels.

use pulp::Simd;

use crate::Epilogue;
use crate::gemm::windows;
use crate::isa::{Isa, load, mul_add, with_simd};
use crate::parallel::{CHUNK, threads};
use crate::stencil::{PixelBlock, Stencil};

/// Pixels that are computed together, to hide the latency of their sums.
const TILE: usize = 8;

/// How the taps of a window become one value.
#[derive(Clone, Copy)]
pub(crate) enum Fold<'a> {
    /// Their sum, with weights `[taps, channels]`.
    Weighted(&'a [f32]),
    /// Their sum over a divisor, of which there is one for each pixel of an image.
    Mean(&'a [f32]),
    /// The largest, or NaN if there is one.
    Max,
}

/// Folds each channel of each window of `stencil`.
pub(crate) fn slide(stencil: &Stencil, fold: Fold, x: &[f32], epilogue: Epilogue, out: &mut [f32]) {
    let channels = stencil.in_channels;
    let isa = Isa::at_most(channels);
    let fill = if matches!(fold, Fold::Max) { f32::NEG_INFINITY } else { 0.0 };
    let work = stencil.pixels * channels * stencil.taps.len().div_ceil(4).max(1);
    stencil.for_each_block(even_block_size(stencil), work, (x, fill), out, |block| {
        with_simd!(isa, |simd| slide_block(simd, stencil, fold, epilogue, block))
    });
}

/// Pixels in a task.
pub(crate) fn block_size(stencil: &Stencil) -> usize {
    (CHUNK / stencil.in_channels.max(1)).max(2 * stencil.overlap).max(1).next_multiple_of(TILE)
}

/// About that, but the same number of blocks for each thread. It suits only work whose sums do not span blocks.
pub(crate) fn even_block_size(stencil: &Stencil) -> usize {
    let blocks = stencil.pixels.div_ceil(block_size(stencil)).next_multiple_of(threads());
    stencil.pixels.div_ceil(blocks.max(1)).max(1).next_multiple_of(TILE)
}

/// Where the vectors of a pixel start. The last overlaps the one before, so that each is whole.
#[inline(always)]
pub(crate) fn vector_starts<S: Simd>(channels: usize) -> impl Iterator<Item = usize> {
    (0..channels.div_ceil(S::F32_LANES)).map(move |n| (n * S::F32_LANES).min(channels - S::F32_LANES))
}

#[inline(always)]
fn slide_block<S: Simd>(simd: S, stencil: &Stencil, fold: Fold, epilogue: Epilogue, block: PixelBlock) {
    let PixelBlock { pixels, x, starts, out, origin, targets } = block;
    let (channels, taps) = (stencil.in_channels, &stencil.taps[..]);
    let span = taps.iter().max().map(|last| last + channels);
    let epilogue = epilogue.starting_at(origin);
    for (index, (starts, targets)) in starts.chunks(TILE).zip(targets.chunks(TILE)).enumerate() {
        // A phase of a gradient may have no taps, and then its windows need not lie within `x`.
        let windows = windows::<TILE>(x, span.map_or(&[0], |_| starts), span.unwrap_or(0));
        // A short tile repeats its last pixel, as the windows do.
        let targets: [_; TILE] = std::array::from_fn(|m| targets[m.min(targets.len() - 1)]);
        for channel in vector_starts::<S>(channels) {
            let mut tile = fold_tile(simd, fold, windows, taps, channel, channels);
            if let Fold::Mean(divisors) = fold {
                for (m, y) in tile.iter_mut().enumerate() {
                    let pixel = (pixels.start + index * TILE + m).min(pixels.end - 1);
                    *y = simd.div_f32s(*y, simd.splat_f32s(divisors[pixel % divisors.len()]));
                }
            }
            let bias = epilogue.bias(simd, channel);
            for m in 0..TILE {
                let at = targets[m] + channel;
                epilogue.store(simd, simd.add_f32s(tile[m], bias), at, &mut out[at..][..S::F32_LANES]);
            }
        }
    }
}

/// Folds one vector of channels in each of `windows`.
#[inline(always)]
fn fold_tile<S: Simd>(
    simd: S,
    fold: Fold,
    windows: [&[f32]; TILE],
    taps: &[usize],
    channel: usize,
    channels: usize,
) -> [S::f32s; TILE] {
    let mut tile = [simd.splat_f32s(if matches!(fold, Fold::Max) { f32::NEG_INFINITY } else { 0.0 }); TILE];
    if let Fold::Max = fold {
        for tap in taps {
            for m in 0..TILE {
                let x = load::<S>(&windows[m][tap + channel..]);
                let larger = simd.select_f32s(simd.less_than_f32s(tile[m], x), x, tile[m]);
                tile[m] = simd.select_f32s(simd.equal_f32s(x, x), larger, x);
            }
        }
    } else {
        for (t, tap) in taps.iter().enumerate() {
            let weight = match fold {
                Fold::Weighted(weight) => load::<S>(&weight[t * channels + channel..]),
                _ => simd.splat_f32s(1.0),
            };
            for m in 0..TILE {
                tile[m] = mul_add(simd, load::<S>(&windows[m][tap + channel..]), weight, tile[m]);
            }
        }
    }
    tile
}

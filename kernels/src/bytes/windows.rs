//! Windows over words that keep channels apart.

use pulp::bytemuck::{cast_slice, cast_slice_mut};

use super::finish::Scales;
use super::{Rounder, WORD, some};
use crate::Window2d;
use crate::buffer::LINE;
use crate::depthwise::even_block_size;
use crate::isa::vectorize;
use crate::stencil::{PixelBlock, Stencil};

/// Calls `fold` with the levels from the start of each window on, and with the pixel that it is to write.
#[inline(always)]
fn slide(stencil: &Stencil, x: (&[f32], f32), out: &mut [f32], fold: impl Fn(&[u8], &mut [u8]) + Sync) {
    let work = stencil.pixels * stencil.in_channels * stencil.taps.len();
    stencil.for_each_block(
        even_block_size(stencil),
        work,
        x,
        out,
        |PixelBlock { x, starts, out, targets, .. }| {
            vectorize(
                #[inline(always)]
                || {
                    for (&start, &target) in starts.iter().zip(targets) {
                        fold(
                            cast_slice(&x[start..]),
                            cast_slice_mut(&mut out[target..][..stencil.in_channels]),
                        );
                    }
                },
            )
        },
    );
}

pub(super) fn depthwise(
    stencil: &Stencil,
    weight: &[i16],
    scales: Scales,
    rounder: Rounder,
    x: (&[f32], f32),
    out: &mut [f32],
) {
    let (weight, lines) = (weight.as_chunks::<LINE>().0, (WORD * stencil.in_channels).div_ceil(LINE));
    let scalings = Vec::from_iter((0..lines).map(|at| scales.starting_at::<LINE>(LINE * at)));
    slide(
        stencil,
        x,
        out,
        #[inline(always)]
        |levels, out| {
            for (at, scaling) in scalings.iter().enumerate() {
                let mut sums = [0; LINE];
                for (index, tap) in stencil.taps.iter().enumerate() {
                    let (levels, weight) =
                        (some::<_, LINE>(levels, WORD * tap + LINE * at), &weight[index * lines + at]);
                    for n in 0..LINE {
                        sums[n] += i32::from(i16::from(levels[n]).wrapping_mul(weight[n]));
                    }
                }
                rounder.store(&scaling.apply(&sums), &mut out[LINE * at..]);
            }
        },
    );
}

/// The largest level of each window, over words of so many `channels`.
pub fn max_pool_bytes(window: &Window2d, channels: usize, x: &[f32], out: &mut [f32]) {
    let words = channels.div_ceil(WORD);
    assert_eq!([x.len(), out.len()], [window.input_len(words), window.output_len(words)]);
    let stencil = &Stencil::forward(window, words, words);
    slide(
        stencil,
        (x, 0.0),
        out,
        #[inline(always)]
        |window, out| {
            let (wide, rest) = out.as_chunks_mut::<{ WORD * LINE }>();
            for (at, out) in wide.iter_mut().enumerate() {
                *out = largest(&window[WORD * LINE * at..], &stencil.taps);
            }
            for (at, out) in (WORD * wide.len()..).zip(rest.chunks_mut(LINE)) {
                super::store::<LINE>(&largest(&window[LINE * at..], &stencil.taps), out);
            }
        },
    );
}

#[inline(always)]
fn largest<const N: usize>(all: &[u8], taps: &[usize]) -> [u8; N] {
    let mut largest = [0; N];
    for tap in taps {
        let levels = some::<_, N>(all, WORD * tap);
        (0..N).for_each(|n| largest[n] = largest[n].max(levels[n]));
    }
    largest
}

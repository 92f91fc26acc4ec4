//! Weights of 8 bits, laid out for the integer kernels.

use pulp::bytemuck::{cast_slice, cast_slice_mut};

use super::WORD;
use super::dot::isa_for;
use crate::buffer::LINE;
use crate::isa::vectorize;
use crate::packed::Panel;
use crate::{Conv2d, Packed, parallel};

/// The levels of a weight, whose zero points are 0.
#[derive(Clone, Copy, Debug)]
pub struct ByteWeight<'a> {
    /// In ONNX order: `[out, in / groups, height, width]`.
    pub levels: &'a [i8],
    /// One for each output channel.
    pub scales: &'a [f32],
    /// Whether the levels are a matrix `[in, out]` instead.
    pub transposed: bool,
}

/// A [`ByteWeight`] laid out for a [`Conv2d`] on this CPU. It serves any batch and image size.
#[derive(Debug)]
pub struct ByteFilter {
    pub(super) packing: Packing,
    pub(super) scales: Vec<f32>,
    /// The sum of each output channel's levels.
    pub(super) totals: Vec<i32>,
}

#[derive(Debug)]
pub(super) enum Packing {
    /// With whether no two neighbours add up to more than 128.
    Dense(Packed, bool),
    /// `[taps, channels]`, with the channels filled up to whole lines.
    Depthwise(Vec<i16>),
}

type Word = [i8; WORD];

impl Conv2d {
    /// Lays out `weight` for any number of calls to [`run_bytes`](Self::run_bytes).
    pub fn pack_bytes(&self, ByteWeight { levels, scales, transposed }: ByteWeight) -> ByteFilter {
        assert_eq!((levels.len(), scales.len()), (self.weight_len(), self.out_channels));
        let (taps, [ins, outs], scales) = (self.taps(), self.group_channels(), scales.to_vec());
        if self.is_depthwise() {
            let channels = 0..self.out_channels.next_multiple_of(LINE);
            let row = |tap: usize| {
                channels.clone().map(move |out| levels.get(out * taps + tap).map_or(0, |&x| x.into()))
            };
            let totals = levels.chunks(taps).map(|own| own.iter().copied().map(i32::from).sum()).collect();
            return ByteFilter {
                packing: Packing::Depthwise((0..taps).flat_map(row).collect()),
                scales,
                totals,
            };
        }
        let rows = taps * ins.div_ceil(WORD);
        let packed = Packed::from_fn(isa_for(outs), self.groups, rows, outs, |panel, out| match transposed {
            true => fill_from_rows(panel, levels, outs, cast_slice_mut(out)),
            false => fill_from_columns(panel, levels, [ins, taps], cast_slice_mut(out)),
        });
        let sums =
            parallel::map(levels.len(), &packed.panels, |panel| sums(panel, cast_slice(packed.panel(panel))));
        let (totals, largest): (_, Vec<_>) = sums.into_iter().flatten().unzip();
        ByteFilter {
            packing: Packing::Dense(packed, largest.iter().all(|&pair| pair <= 128)),
            scales,
            totals,
        }
    }
}

fn fill_from_rows(panel: &Panel, levels: &[i8], outs: usize, out: &mut [Word]) {
    for (rows, out) in levels.chunks(WORD * outs).zip(out.chunks_mut(panel.width)) {
        for (at, row) in (0..WORD).zip(rows.chunks(outs)) {
            out.iter_mut().zip(&row[panel.cols.clone()]).for_each(|(out, &level)| out[at] = level);
        }
    }
}

fn fill_from_columns(panel: &Panel, levels: &[i8], [ins, taps]: [usize; 2], out: &mut [Word]) {
    let mut by_tap = vec![0; taps * ins.next_multiple_of(WORD)];
    for (column, own) in levels.chunks(ins * taps).skip(panel.cols.start).take(panel.cols.len()).enumerate() {
        for (tap, by_tap) in by_tap.chunks_mut(ins.next_multiple_of(WORD)).enumerate() {
            match taps {
                1 => by_tap[..ins].copy_from_slice(own),
                _ => by_tap.iter_mut().zip(own.chunks_exact(taps)).for_each(|(out, own)| *out = own[tap]),
            }
        }
        out.chunks_exact_mut(panel.width)
            .zip(by_tap.as_chunks().0)
            .for_each(|(row, word)| row[column] = *word);
    }
}

/// For each column, the sum of its levels, and the largest magnitude that two neighbours add up to.
fn sums(panel: &Panel, words: &[i32]) -> Vec<(i32, i32)> {
    let (mut totals, mut largest) = (vec![0i32; panel.width], vec![0; panel.width]);
    vectorize(
        #[inline(always)]
        || {
            for row in words.chunks(panel.width) {
                for ((total, largest), word) in totals.iter_mut().zip(&mut largest).zip(row) {
                    let (low, high) =
                        ((word << 24 >> 24) + (word << 16 >> 24), (word << 8 >> 24) + (word >> 24));
                    (*total, *largest) =
                        (total.wrapping_add(low + high), low.abs().max(high.abs()).max(*largest));
                }
            }
        },
    );
    totals.into_iter().zip(largest).take(panel.cols.len()).collect()
}

//! A row times a matrix of packed levels. Reading the matrix is all the work, so its levels become floats in registers.

use pulp::Simd;
use pulp::bytemuck::cast_slice_mut;

use crate::buffer::{Buffer, LINE, Scratch};
use crate::isa::{Isa, load, mul_add, prefetch, with_simd};
use crate::parallel::{self, CHUNK, PRODUCTS_PER_ELEMENT};
use crate::{Elements, Epilogue, Stored, WORD};

/// The columns in a tile. Its words of levels lie side by side, one for each column.
const TILE: usize = 2 * LINE;

/// How many floats are fetched ahead, since the CPU itself stops at the end of each page.
const AHEAD: usize = 1024;

/// A quantized matrix, laid out for products with few rows.
#[derive(Debug)]
pub struct PackedLevels {
    bits: usize,
    rows: usize,
    cols: usize,
    /// How many rows share a grid.
    group: usize,
    /// For each tile: the zero points, as words of four groups; then for each group of rows the words and the scales.
    data: Buffer,
}

impl PackedLevels {
    /// None unless `matrix` has levels of 4 or 8 bits, in groups that are whole words.
    pub fn new(matrix: Stored) -> Option<Self> {
        let Elements::Quantized(quantized) = matrix.elements else { return None };
        let turned = |[a, b]: [usize; 2]| if matrix.transposed { [b, a] } else { [a, b] };
        let ([rows, cols], bits) = (turned([matrix.lines, matrix.length]), quantized.levels.width);
        let (group, in_word) = (turned(quantized.share)[0].min(rows), 32 / bits);
        (bits >= 4 && group.is_multiple_of(in_word) && rows.is_multiple_of(group)).then_some(())?;

        let (group_len, head) = ((group / in_word + 1) * TILE, (rows / group).div_ceil(WORD) * TILE);
        let mut data = Buffer::zeroed(cols.div_ceil(TILE) * (head + rows / group * group_len));
        // Each level is stored without a sign, and is read with a leading 1.
        let lift = u32::from(quantized.levels.signed) << (bits - 1);
        parallel::for_each(
            rows * cols,
            data.chunks_mut(head + rows / group * group_len).enumerate(),
            |(tile, out)| {
                let (zero_points, out) = cast_slice_mut::<_, u32>(out).split_at_mut(head);
                for (index, out) in out.chunks_mut(group_len).enumerate() {
                    let (words, scales) = out.split_at_mut(group_len - TILE);
                    for (lane, col) in (tile * TILE..cols).take(TILE).enumerate() {
                        for row in 0..group {
                            let [line, at] = turned([index * group + row, col]);
                            let level = quantized.levels.get(line, at).wrapping_add_unsigned(lift) as u32;
                            words[row / in_word * TILE + lane] |= level << (row % in_word * bits);
                        }
                        let (scale, zero_point) = quantized.grid(turned([index * group, col]), matrix.length);
                        scales[lane] = scale.to_bits();
                        zero_points[index / WORD * TILE + lane] |=
                            ((zero_point + lift as f32) as u32) << (index % WORD * 8);
                    }
                }
            },
        );
        Some(Self { bits, rows, cols, group, data })
    }

    /// Writes `a · self` row by row.
    pub fn multiply(&self, a: &[f32], epilogue: Epilogue, out: &mut [f32]) {
        assert_eq!(a.len() * self.cols, out.len() * self.rows);
        epilogue.check(self.cols, out.len());
        let tile_len = self.data.len() / self.cols.div_ceil(TILE);
        let tiles = (2 * CHUNK).div_ceil(tile_len).min(self.cols.div_ceil(TILE * parallel::threads()));
        for (row, (a, out)) in a.chunks(self.rows).zip(out.chunks_mut(self.cols)).enumerate() {
            let mut totals = Scratch::new(self.rows / self.group);
            totals.iter_mut().zip(a.chunks(self.group)).for_each(|(total, a)| *total = a.iter().sum());
            let (totals, epilogue) = (&totals[..], epilogue.starting_at(row * self.cols));
            let tasks = self.data.chunks(tiles * tile_len).zip(out.chunks_mut(tiles * TILE)).enumerate();
            parallel::for_each(
                2 * self.rows * self.cols / PRODUCTS_PER_ELEMENT,
                tasks,
                |(task, (data, out))| {
                    for (tile, (data, out)) in
                        (task * tiles..).zip(data.chunks(tile_len).zip(out.chunks_mut(TILE)))
                    {
                        let row = Row { a, totals, epilogue, first: tile * TILE };
                        with_simd!(Isa::best(), |simd| match self.bits {
                            4 => row.times::<_, 4, 8>(simd, data, out),
                            _ => row.times::<_, 8, 4>(simd, data, out),
                        });
                    }
                },
            );
        }
    }
}

/// A row, with the sum of each of its groups, and what is to be done to its products from the `first` column on.
struct Row<'a> {
    a: &'a [f32],
    totals: &'a [f32],
    epilogue: Epilogue<'a>,
    first: usize,
}

impl Row<'_> {
    #[inline(always)]
    fn times<S: Simd, const BITS: usize, const IN_WORD: usize>(
        &self,
        simd: S,
        tile: &[f32],
        out: &mut [f32],
    ) {
        let (lanes, zero, groups) = (S::F32_LANES, simd.splat_f32s(0.0), self.totals.len());
        for start in (0..out.len()).step_by(2 * lanes) {
            let mut results = [zero; 2];
            let (zero_points, rest) = tile.as_chunks::<TILE>().0.split_at(groups.div_ceil(WORD));
            let parts = self.a.chunks(self.a.len() / groups).zip(self.totals);
            for (index, ((a, &total), group)) in parts.zip(rest.chunks(rest.len() / groups)).enumerate() {
                let [words @ .., scales] = group else { continue };
                // Four sums for each vector hide the latency.
                let mut sums = [[zero; 4]; 2];
                for (a, words) in a.as_chunks::<IN_WORD>().0.iter().zip(words) {
                    for (n, sums) in sums.iter_mut().enumerate() {
                        prefetch(words.as_ptr().wrapping_add(AHEAD + n * LINE));
                        let words = load::<S>(&words[start + n * lanes..]);
                        for at in 0..IN_WORD {
                            sums[at % 4] = mul_add(
                                simd,
                                level(simd, words, BITS, at),
                                simd.splat_f32s(a[at]),
                                sums[at % 4],
                            );
                        }
                    }
                }
                for (n, [a, b, c, d]) in sums.into_iter().enumerate() {
                    let (at, sum) =
                        (start + n * lanes, simd.add_f32s(simd.add_f32s(a, b), simd.add_f32s(c, d)));
                    let zero_point =
                        level(simd, load::<S>(&zero_points[index / WORD][at..]), 8, index % WORD);
                    let offset = simd.sub_f32s(simd.splat_f32s((256 - (1 << BITS)) as f32), zero_point);
                    let centred = mul_add(simd, offset, simd.splat_f32s(total), sum);
                    results[n] = mul_add(simd, centred, load::<S>(&scales[at..]), results[n]);
                }
            }
            for (result, at) in results.into_iter().zip((start..out.len()).step_by(lanes)) {
                let y = simd.add_f32s(result, self.epilogue.bias(simd, self.first + at));
                self.epilogue.store(simd, y, self.first + at, &mut out[at..]);
            }
        }
    }
}

/// 2^`bits` plus a level of each word, which takes the place of that float's first digits.
#[inline(always)]
fn level<S: Simd>(simd: S, words: S::f32s, bits: usize, at: usize) -> S::f32s {
    let (words, from, to) = (simd.transmute_u32s_f32s(words), at * bits, 23 - bits);
    let distance = simd.splat_u32s(from.abs_diff(to) as u32);
    let moved = if from < to {
        simd.wrapping_dyn_shl_u32s(words, distance)
    } else {
        simd.wrapping_dyn_shr_u32s(words, distance)
    };
    let digits = simd.and_u32s(moved, simd.splat_u32s(((1 << bits) - 1) << to));
    simd.transmute_f32s_u32s(simd.or_u32s(digits, simd.splat_u32s(((1 << bits) as f32).to_bits())))
}

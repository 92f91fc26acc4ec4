//! Integer kernels: unsigned bytes times signed ones, summed in i32. They give the same bits on every CPU.
//!
//! Four levels of neighbouring channels make a *word*, which lies in memory in the place of one float. A pixel is filled
//! up to whole words. So stencils, panels and buffers serve these kernels as they are, with a quarter of the channels.

mod conv;
mod dot;
mod filter;
mod finish;
mod windows;

use pulp::bytemuck::{cast_slice, cast_slice_mut};

pub use filter::ByteWeight;
pub use windows::max_pool_bytes;

use crate::math::{ROUNDER, clamp};
use crate::parallel::{CHUNK, for_each_chunk};

/// The levels in a word.
pub const WORD: usize = 4;

/// The values `(level − zero_point) · scale`, for the levels from 0 to 255.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteGrid {
    /// The distance between neighbouring values.
    pub scale: f32,
    /// The level that stands for zero.
    pub zero_point: u8,
}

/// What a layer writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ByteOutput {
    /// Floats, with any residual in floats.
    Floats,
    /// Words on this grid, without a residual.
    Words(ByteGrid),
    /// Words on the last grid: the sum of its result on the first, and a residual of words on the second.
    Sum([ByteGrid; 3]),
}

impl ByteOutput {
    /// How many results lie in the place of a float.
    pub fn in_float(self) -> usize {
        if self == Self::Floats { 1 } else { WORD }
    }
}

/// Makes levels of distances from zero, which are counted in steps of a grid.
#[derive(Clone, Copy)]
struct Rounder {
    bounds: (f32, f32),
    zero_point: u32,
}

impl Rounder {
    /// Onto `grid`, for values that are held to `bounds` first.
    fn new(ByteGrid { scale, zero_point }: ByteGrid, bounds: Option<(f32, f32)>) -> Self {
        let (least, most) = bounds.unwrap_or((f32::NEG_INFINITY, f32::INFINITY));
        let steps = |x: f32| clamp(x / scale, -f32::from(zero_point), f32::from(u8::MAX - zero_point));
        Self { bounds: (steps(least), steps(most)), zero_point: zero_point.into() }
    }

    #[inline(always)]
    fn level(self, steps: f32) -> u8 {
        (clamp(steps, self.bounds.0, self.bounds.1) + ROUNDER).to_bits().wrapping_add(self.zero_point) as u8
    }

    /// The distance from zero of that level.
    #[inline(always)]
    fn round(self, steps: f32) -> f32 {
        (clamp(steps, self.bounds.0, self.bounds.1) + ROUNDER) - ROUNDER
    }

    /// Writes as many levels as `out` holds.
    #[inline(always)]
    fn store<const N: usize>(self, steps: &[f32; N], out: &mut [u8]) {
        let mut levels = [0; N];
        for n in 0..N {
            levels[n] = self.level(steps[n]);
        }
        store(&levels, out);
    }
}

/// Writes as many of `levels` as `out` holds.
#[inline(always)]
fn store<const N: usize>(levels: &[u8; N], out: &mut [u8]) {
    match out.first_chunk_mut() {
        Some(whole) => *whole = *levels,
        None => out.copy_from_slice(&levels[..out.len()]),
    }
}

/// `N` elements from `start` on, filled up with zeros.
#[inline(always)]
fn some<T: Copy + Default, const N: usize>(all: &[T], start: usize) -> [T; N] {
    let rest = all.get(start..).unwrap_or_default();
    rest.first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default()))
}

impl ByteGrid {
    /// The one that ONNX's DynamicQuantizeLinear chooses for `x`.
    pub fn covering(x: &[f32]) -> Self {
        let (least, greatest) = crate::min_max(x);
        let (least, greatest) = (least.min(0.0), greatest.max(0.0));
        let scale = if least == greatest { 1.0 } else { (greatest - least) / 255.0 };
        Self { scale, zero_point: (-least / scale).round_ties_even() as u8 }
    }

    /// Writes the words of pixels that have so many `channels`.
    pub fn quantize(self, channels: usize, x: &[f32], out: &mut [f32]) {
        assert_eq!(x.len() / channels * channels.div_ceil(WORD), out.len());
        let ([floats, words], rounder) = (runs(channels), Rounder::new(self, None));
        for_each_chunk(
            out,
            (CHUNK / WORD).next_multiple_of(words),
            #[inline(always)]
            |range, out| {
                let (x, out) = (&x[range.start / words * floats..], cast_slice_mut::<_, u8>(out));
                let [floats, levels] = if floats == WORD { [out.len(); 2] } else { [floats, WORD * words] };
                for (out, x) in out.chunks_mut(levels).zip(x.chunks(floats)) {
                    out.iter_mut().zip(x).for_each(|(out, x)| *out = rounder.level(x / self.scale));
                }
            },
        );
    }

    /// Writes the floats of such words.
    pub fn dequantize(self, channels: usize, x: &[f32], out: &mut [f32]) {
        assert_eq!(out.len() / channels * channels.div_ceil(WORD), x.len());
        let [floats, words] = runs(channels);
        for_each_chunk(
            out,
            CHUNK.next_multiple_of(floats),
            #[inline(always)]
            |range, out| {
                let x = cast_slice::<_, u8>(&x[range.start / floats * words..]);
                let [floats, levels] = if floats == WORD { [out.len(); 2] } else { [floats, WORD * words] };
                for (out, x) in out.chunks_mut(floats).zip(x.chunks(levels)) {
                    out.iter_mut().zip(x).for_each(|(out, &x)| *out = self.steps(x) * self.scale);
                }
            },
        );
    }

    /// Writes the sum of two tensors of words, which is held to `bounds`.
    pub fn add(
        self,
        [(a, of_a), (b, of_b)]: [(&[f32], Self); 2],
        bounds: Option<(f32, f32)>,
        out: &mut [f32],
    ) {
        assert_eq!([a.len(), b.len()], [out.len(); 2]);
        let (rounder, ratios) =
            (Rounder::new(self, bounds), [of_a.scale / self.scale, of_b.scale / self.scale]);
        for_each_chunk(
            out,
            CHUNK,
            #[inline(always)]
            move |range, out| {
                let pairs = cast_slice::<_, u8>(&a[range.clone()]).iter().zip(cast_slice(&b[range]));
                for (out, (&a, &b)) in cast_slice_mut(out).iter_mut().zip(pairs) {
                    *out = rounder.level(of_a.steps(a) * ratios[0] + of_b.steps(b) * ratios[1]);
                }
            },
        );
    }

    #[inline(always)]
    fn steps(self, level: u8) -> f32 {
        (i32::from(level) - i32::from(self.zero_point)) as f32
    }

    /// The word that stands for zeros.
    fn zeros(self) -> f32 {
        f32::from_ne_bytes([self.zero_point; WORD])
    }
}

/// The fewest floats that have words of their own, and those words.
fn runs(channels: usize) -> [usize; 2] {
    if channels.is_multiple_of(WORD) { [WORD, 1] } else { [channels, channels.div_ceil(WORD)] }
}

//! Transposition, which converts between channels-first and channels-last images.

use crate::buffer::LINE;
use crate::isa::Isa;
use crate::parallel::{self, CHUNK, pieces};

/// The side of a square that is transposed in registers.
const TILE: usize = 8;

/// Turns `[batch, rows, cols]` into `[batch, cols, rows]`.
pub fn transpose(batch: usize, rows: usize, cols: usize, x: &[f32], out: &mut [f32]) {
    assert_eq!((x.len(), out.len()), (batch * rows * cols, x.len()));
    if rows <= 1 || cols <= 1 {
        return out.copy_from_slice(x);
    }
    let width = (CHUNK / rows).max(1).next_multiple_of(LINE);
    let matrices = x.chunks(rows * cols).zip(out.chunks_mut(rows * cols));
    let strips = matrices.flat_map(|(x, out)| {
        out.chunks_mut(width * rows).enumerate().map(move |(strip, out)| (&x[strip * width..], out))
    });
    parallel::for_each(4 * x.len(), strips, |(x, out)| transpose_strip(rows, cols, x, out));
}

/// Transposes as many of the first columns of `x` as fill `out`.
pub(crate) fn transpose_strip(rows: usize, cols: usize, x: &[f32], out: &mut [f32]) {
    if rows < TILE {
        // Such as the three planes of a picture: the inner loop has to be the long one.
        for row in 0..rows {
            for (out, &x) in out.chunks_exact_mut(rows).zip(&x[row * cols..]) {
                out[row] = x;
            }
        }
        return;
    }
    let whole = match Isa::at_most(TILE) {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(simd) => simd.vectorize(
            #[inline(always)]
            || x86::transpose_tiles(simd, rows, cols, x, out),
        ),
        _ => 0,
    };
    for band in pieces(0..rows, LINE) {
        for (col, out) in out.chunks_exact_mut(rows).enumerate().skip(whole) {
            for (out, row) in out[band.clone()].iter_mut().zip(band.clone()) {
                *out = x[row * cols + col];
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::__m256;

    use pulp::bytemuck::cast;
    use pulp::x86::V3;

    use super::TILE;
    use crate::isa::load;

    /// Transposes columns in whole tiles, and returns how many. The last tile of each may overlap the one before.
    #[inline(always)]
    pub fn transpose_tiles(simd: V3, rows: usize, cols: usize, x: &[f32], out: &mut [f32]) -> usize {
        for band in (0..rows).step_by(4 * TILE) {
            for (strip, out) in out.chunks_exact_mut(TILE * rows).enumerate() {
                for row in (band..rows.min(band + 4 * TILE)).step_by(TILE).map(|row| row.min(rows - TILE)) {
                    let mut tile = [simd.avx._mm256_setzero_ps(); TILE];
                    for (at, own) in tile.iter_mut().enumerate() {
                        *own = cast(load::<V3>(&x[(row + at) * cols + strip * TILE..]));
                    }
                    for (at, own) in turned(simd, tile).into_iter().enumerate() {
                        out[at * rows + row..][..TILE].copy_from_slice(&cast::<_, [f32; TILE]>(own));
                    }
                }
            }
        }
        out.len() / rows / TILE * TILE
    }

    /// Swaps the halves of rows that are four apart, and then interleaves twice within each half.
    #[inline(always)]
    fn turned(V3 { avx, .. }: V3, mut tile: [__m256; TILE]) -> [__m256; TILE] {
        for at in 0..4 {
            let (a, b) = (tile[at], tile[at + 4]);
            (tile[at], tile[at + 4]) =
                (avx._mm256_permute2f128_ps::<0x20>(a, b), avx._mm256_permute2f128_ps::<0x31>(a, b));
        }
        for four in tile.as_chunks_mut().0 {
            for _ in 0..2 {
                let [a, b, c, d] = *four;
                *four = [
                    avx._mm256_unpacklo_ps(a, c),
                    avx._mm256_unpackhi_ps(a, c),
                    avx._mm256_unpacklo_ps(b, d),
                    avx._mm256_unpackhi_ps(b, d),
                ];
            }
        }
        tile
    }
}

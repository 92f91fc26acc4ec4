//! From a layer's integer sums to what it writes.

use pulp::Simd;
use pulp::bytemuck::{cast_slice, cast_slice_mut};

use super::filter::ByteFilter;
use super::{ByteGrid, ByteOutput, Rounder, WORD, some};
use crate::Epilogue;
use crate::arithmetic::Arithmetic;
use crate::dense::Columns;
use crate::gemm::{self, Lookup};
use crate::isa::load;

/// What makes results of the sums of a whole layer.
#[derive(Clone, Copy)]
pub(super) struct Scales<'a> {
    filter: &'a ByteFilter,
    input: ByteGrid,
    bias: &'a [f32],
    /// The unit of the results.
    step: f32,
}

/// The same for `N` neighbouring channels: `(sum − offset) · factor + shift`.
#[derive(Clone, Copy)]
pub(super) struct Scaling<const N: usize> {
    offsets: [i32; N],
    factors: [f32; N],
    shifts: [f32; N],
}

impl<'a> Scales<'a> {
    pub fn new(filter: &'a ByteFilter, input: ByteGrid, bias: Option<&'a [f32]>, output: ByteOutput) -> Self {
        let step = match output {
            ByteOutput::Floats => 1.0,
            ByteOutput::Words(grid) | ByteOutput::Sum([grid, ..]) => grid.scale,
        };
        Self { filter, input, bias: bias.unwrap_or_default(), step }
    }

    #[inline(always)]
    pub fn starting_at<const N: usize>(&self, first: usize) -> Scaling<N> {
        let (offsets, factors) = (some(&self.filter.totals, first), some(&self.filter.scales, first));
        let mut own = Scaling { offsets, factors, shifts: some(self.bias, first) };
        for n in 0..N {
            own.offsets[n] = offsets[n].wrapping_mul(self.input.zero_point.into());
            own.factors[n] = self.input.scale * factors[n] / self.step;
            own.shifts[n] /= self.step;
        }
        own
    }
}

impl<const N: usize> Scaling<N> {
    #[inline(always)]
    pub fn apply(&self, sums: &[i32; N]) -> [f32; N] {
        let mut results = [0.0; N];
        for n in 0..N {
            results[n] = sums[n].wrapping_sub(self.offsets[n]) as f32 * self.factors[n] + self.shifts[n];
        }
        results
    }
}

/// Where the sums of a panel go.
pub(super) struct Finish<'a> {
    pub scales: Scales<'a>,
    pub output: ByteOutput,
    pub epilogue: Epilogue<'a>,
    pub out: Columns<'a>,
}

impl Finish<'_> {
    /// Multiplies `a` by the panel `b` into `sums`, and stores those.
    #[inline(always)]
    pub fn after<A: Arithmetic>(self, dot: A, a: Lookup, b: &[f32], sums: &mut [f32]) {
        gemm::multiply(dot, a, b, sums, false, |_, _| ());
        match <A::Simd as Simd>::F32_LANES {
            16 => self.store::<_, 16>(dot.simd(), cast_slice(sums)),
            8 => self.store::<_, 8>(dot.simd(), cast_slice(sums)),
            _ => self.store::<_, 4>(dot.simd(), cast_slice(sums)),
        }
    }

    #[inline(always)]
    fn store<S: Simd, const N: usize>(self, simd: S, sums: &[i32]) {
        let epilogue = self.epilogue;
        match self.output {
            ByteOutput::Floats => self.for_each::<N, 1>(
                sums,
                #[inline(always)]
                |results, at, out| epilogue.store(simd, load::<S>(&results), at, out),
            ),
            ByteOutput::Words(grid) => {
                let rounder = Rounder::new(grid, epilogue.clamp);
                self.for_each::<N, WORD>(
                    sums,
                    #[inline(always)]
                    |results, _, out| rounder.store(&results, cast_slice_mut(out)),
                )
            }
            ByteOutput::Sum([own, other, sum]) => {
                let (first, last) = (Rounder::new(own, None), Rounder::new(sum, epilogue.clamp));
                let ratios = [own.scale / sum.scale, other.scale / sum.scale];
                let residual = cast_slice::<_, u8>(epilogue.residual.unwrap_or_default());
                self.for_each::<N, WORD>(
                    sums,
                    #[inline(always)]
                    |mut results, at, out| {
                        let levels = some::<_, N>(residual, WORD * at);
                        for n in 0..N {
                            results[n] =
                                first.round(results[n]) * ratios[0] + other.steps(levels[n]) * ratios[1];
                        }
                        last.store(&results, cast_slice_mut(out))
                    },
                )
            }
        }
    }

    /// Calls `store` with each `N` results, their offset in the output, and the output from there on.
    ///
    /// It goes down the columns of a few rows, so that their scaling stays in registers and their sums in the cache.
    #[inline(always)]
    fn for_each<const N: usize, const IN_FLOAT: usize>(
        mut self,
        sums: &[i32],
        store: impl Fn([f32; N], usize, &mut [f32]),
    ) {
        const ROWS: usize = 32;
        let (first, vectors) = (self.out.panel.cols.start, self.out.panel.width / N);
        let mut scalings = [self.scales.starting_at::<N>(first); gemm::max_vectors(usize::MAX)];
        for (n, scaling) in scalings.iter_mut().enumerate().take(vectors).skip(1) {
            *scaling = self.scales.starting_at(first + n * N);
        }
        for (block, sums) in sums.as_chunks::<N>().0.chunks(ROWS * vectors).enumerate() {
            for (n, &scaling) in scalings.iter().enumerate().take(vectors) {
                for (pixel, sums) in (block * ROWS..).zip(sums.chunks_exact(vectors)) {
                    let ((offset, out), at) = (self.out.of(pixel), n * N / IN_FLOAT);
                    store(scaling.apply(&sums[n]), offset + at, &mut out[at..]);
                }
            }
        }
    }
}

//! The work that is fused into the end of a kernel.

use pulp::Simd;

use crate::isa::{load_some, store_some};

/// What is done to each result before it is stored, in the order of the fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// Added to every pixel or row: one value per output channel.
    pub bias: Option<&'a [f32]>,
    /// Added element by element: as long as the output.
    pub residual: Option<&'a [f32]>,
    /// The lowest and highest result. NaN stays NaN.
    pub clamp: Option<(f32, f32)>,
}

impl Epilogue<'_> {
    pub(crate) fn check(&self, channels: usize, len: usize) {
        assert!(self.bias.is_none_or(|bias| bias.len() == channels), "the bias has the wrong length");
        assert!(
            self.residual.is_none_or(|residual| residual.len() == len),
            "the residual has the wrong length"
        );
    }

    /// Finishes the vector that starts at `channel` and at `offset` of the whole output, and stores as
    /// much of it as `out` holds.
    #[inline(always)]
    pub(crate) fn store<S: Simd>(
        &self,
        simd: S,
        mut y: S::f32s,
        channel: usize,
        offset: usize,
        out: &mut [f32],
    ) {
        if let Some(bias) = self.bias {
            y = simd.add_f32s(y, load_some(simd, &bias[channel..]));
        }
        if let Some(residual) = self.residual {
            y = simd.add_f32s(y, load_some(simd, &residual[offset..]));
        }
        if let Some((lo, hi)) = self.clamp {
            // Instruction sets disagree on what their own min and max do with NaN.
            let (lo, hi) = (simd.splat_f32s(lo), simd.splat_f32s(hi));
            y = simd.select_f32s(simd.less_than_f32s(y, lo), lo, y);
            y = simd.select_f32s(simd.less_than_f32s(hi, y), hi, y);
        }
        store_some(simd, out, y);
    }
}

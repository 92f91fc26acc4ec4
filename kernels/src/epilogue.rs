//! The work that is fused into the end of a kernel.

use pulp::Simd;

use crate::isa::load_some;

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

    /// The bias of the vector that starts at `channel`.
    #[inline(always)]
    pub(crate) fn bias<S: Simd>(&self, simd: S, channel: usize) -> S::f32s {
        match self.bias {
            Some(bias) if channel < bias.len() => load_some(simd, &bias[channel..]),
            _ => simd.splat_f32s(-0.0),
        }
    }

    /// The lowest and highest result, infinite if there is no clamp.
    #[inline(always)]
    pub(crate) fn bounds(&self) -> (f32, f32) {
        self.clamp.unwrap_or((f32::NEG_INFINITY, f32::INFINITY))
    }
}

/// Clamps by comparing, since instruction sets disagree on what their own min and max do with NaN.
#[inline(always)]
pub(crate) fn clamp<S: Simd>(simd: S, y: S::f32s, (lo, hi): (f32, f32)) -> S::f32s {
    let (lo, hi) = (simd.splat_f32s(lo), simd.splat_f32s(hi));
    let y = simd.select_f32s(simd.less_than_f32s(y, lo), lo, y);
    simd.select_f32s(simd.less_than_f32s(hi, y), hi, y)
}

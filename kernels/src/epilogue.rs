//! The work that is fused into the end of a kernel.

use pulp::Simd;

use crate::isa::{clamp, load_some, store_some};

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

impl<'a> Epilogue<'a> {
    /// With a layer's own `bias`, if it has one. There is room for just one.
    pub fn with_bias(self, bias: Option<&'a [f32]>) -> Self {
        assert!(bias.and(self.bias).is_none(), "there are two biases");
        Self { bias: bias.or(self.bias), ..self }
    }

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

    /// The epilogue of the output from `origin` on.
    pub(crate) fn starting_at(self, origin: usize) -> Self {
        Self { residual: self.residual.map(|residual| &residual[origin..]), ..self }
    }

    /// Adds `bias` to a row of `sums`, and [stores](Self::store) them. Whole vectors take one bounds check.
    #[inline(always)]
    pub(crate) fn store_row<S: Simd>(
        &self,
        simd: S,
        sums: &[S::f32s],
        bias: &[S::f32s],
        at: usize,
        out: &mut [f32],
    ) {
        let (lanes, whole) = (S::F32_LANES, sums.len() * S::F32_LANES);
        if out.len() == whole {
            let row = Self { residual: self.residual.map(|residual| &residual[at..][..whole]), ..*self };
            for (n, &sum) in sums.iter().enumerate() {
                row.store(simd, simd.add_f32s(sum, bias[n]), n * lanes, &mut out[n * lanes..][..lanes]);
            }
        } else {
            for (n, &sum) in sums.iter().enumerate() {
                self.store(simd, simd.add_f32s(sum, bias[n]), at + n * lanes, &mut out[n * lanes..]);
            }
        }
    }

    /// Finishes `y`, which has its bias and lies `at` this offset, and writes as much of it as `out` holds.
    #[inline(always)]
    pub(crate) fn store<S: Simd>(&self, simd: S, mut y: S::f32s, at: usize, out: &mut [f32]) {
        if let Some(residual) = self.residual {
            y = simd.add_f32s(y, load_some(simd, &residual[at..]));
        }
        if let Some(bounds) = self.clamp {
            y = clamp(simd, y, bounds);
        }
        store_some(simd, out, y);
    }
}

//! How a kernel's work may be cut into pieces.

use regraft_kernels as kernels;

/// Says that all of a kernel's inputs and its output consist of `parts` equal runs, and that it can be given
/// any neighbouring few of them on their own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub parts: usize,
    /// Floats that each call goes through however few parts it gets, such as a weight.
    pub overhead: usize,
    /// With a merge, the output is not cut: each piece gives a whole output.
    pub merge: Option<Merge>,
    /// Whether computing a piece costs less than fetching it from memory.
    pub cheap: bool,
}

impl Default for Cut {
    fn default() -> Self {
        Self { parts: 1, overhead: 0, merge: None, cheap: false }
    }
}

/// How the outputs of the pieces become that of the whole.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Merge {
    Sum,
    Min,
    Max,
    /// Each piece's output is the channels' means, and then their variances.
    Moments,
}

impl Merge {
    /// `pieces` holds their outputs one after the other, and `shares` what share of the parts each had.
    pub fn apply(self, pieces: &[f32], shares: &[f64], out: &mut [f32]) {
        match self {
            Self::Sum => kernels::sum_middle(1, shares.len(), out.len(), pieces, out),
            Self::Min | Self::Max => kernels::extremes(matches!(self, Self::Min), pieces, out),
            Self::Moments => {
                let channels = out.len() / 2;
                for channel in 0..channels {
                    let average = |term: &dyn Fn(f64, f64) -> f64| -> f64 {
                        let terms = pieces.chunks(2 * channels).zip(shares);
                        terms
                            .map(|(x, share)| share * term(x[channel].into(), x[channels + channel].into()))
                            .sum()
                    };
                    let mean = average(&|own, _| own);
                    out[channel] = mean as f32;
                    out[channels + channel] =
                        average(&|own, variance| variance + (own - mean).powi(2)) as f32;
                }
            }
        }
    }
}

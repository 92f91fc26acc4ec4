//! Tuned batch normalisation.

use regraft_graph::ops::{BatchNorm, View};
use regraft_kernels as kernels;

use super::{CallSite, Layout, Tuned, kernel};

pub(super) fn batch_norm(site: &CallSite) -> Option<Tuned> {
    let epsilon = BatchNorm::of(site.call).ok().filter(|norm| !norm.training)?.epsilon;
    affine(site, move |[gamma, beta, mean, variance]| [mean, gamma / (variance + epsilon).sqrt(), beta])
}

pub(super) fn scale_shift(site: &CallSite) -> Option<Tuned> {
    affine(site, |parameters| parameters)
}

/// `(x − center) · scale + shift`, where `line` gives those three from a channel's `N` parameters.
fn affine<const N: usize>(
    site: &CallSite,
    line: impl Fn([f32; N]) -> [f32; 3] + Send + Sync + 'static,
) -> Option<Tuned> {
    site.input(0).filter(|shape| shape.len() > 1)?;
    (0..=N).try_for_each(|slot| site.input(slot).map(drop))?;
    let tuned = Tuned::prepared(Layout::ChannelsLast, (1..=N).collect(), move |settings| {
        let lines = (0..settings[0].len()).map(|channel| line(std::array::from_fn(|n| settings[n][channel])));
        let (scale, shift): (Vec<_>, Vec<_>) =
            lines.map(|[center, scale, shift]| (scale, shift - center * scale)).unzip();
        Ok(kernel(move |x, epilogue, out| kernels::scale_shift(x[0], &scale, &shift, epilogue, out)))
    });
    Some(tuned.fusing().cheap().in_parts(site.len() / site.input(1)?.iter().product::<usize>()))
}

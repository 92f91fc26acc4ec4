//! Layers as least-squares problems, which rounding and refitting both solve.

mod cholesky;
mod compensation;
mod hessian;
mod product;

pub(crate) use cholesky::{Cholesky, product};
pub(crate) use compensation::Compensation;
pub(crate) use hessian::{Hessian, STRIP, add_products, lifted};
pub(crate) use product::Product;
pub(crate) use regraft_kernels::pieces;

/// Fractions that are spread evenly and have no period, so that places chosen by them line up in no column of an image.
pub(crate) fn golden(index: usize) -> f64 {
    (index as f64 * 0.618_033_988_749_895).fract()
}

/// Up to `wanted` of all places, one from each equal share.
pub(crate) fn scattered(places: usize, wanted: usize, seen: usize) -> Vec<usize> {
    if places <= wanted {
        return (0..places).collect();
    }
    (0..wanted)
        .map(|i| (((i as f64 + golden(seen + i)) * places as f64 / wanted as f64) as usize).min(places - 1))
        .collect()
}

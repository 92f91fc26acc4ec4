//! Row-major elements as ndarray views.

use std::ops::RangeInclusive;

use ndarray::{Array2, ArrayD, ArrayViewMut3, ShapeError};
use regraft_graph::{OpError, Tensor};

use super::Result;
use super::moves::permute;

fn misfit(error: ShapeError) -> OpError {
    OpError::Invalid(error.to_string())
}

pub(super) fn array<T>(shape: &[usize], elements: Vec<T>) -> Result<ArrayD<T>> {
    ArrayD::from_shape_vec(shape, elements).map_err(misfit)
}

/// The elements as `[before, along, after]`, with `axes` of `shape` merged into the middle one.
pub(super) fn along<'a, T>(
    axes: RangeInclusive<usize>,
    shape: &[usize],
    elements: &'a mut [T],
) -> Result<ArrayViewMut3<'a, T>> {
    let parts = [&shape[..*axes.start()], &shape[axes.clone()], &shape[axes.end() + 1..]];
    ArrayViewMut3::from_shape(parts.map(|sizes| sizes.iter().product()), elements).map_err(misfit)
}

/// Reads a tensor's elements as f64 or i128.
type Widen<T> = fn(&Tensor) -> regraft_graph::Result<Vec<T>>;

/// One row for each group of elements that differ only along `axes`.
pub(super) fn rows<T>(axes: &[usize], x: &Tensor, widen: Widen<T>) -> Result<Array2<T>> {
    let others: Vec<_> = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
    let sizes = [&others, axes].map(|axes| axes.iter().map(|&axis| x.shape()[axis]).product());
    // ndarray's own copy is slow when the rank is known only at run time.
    Array2::from_shape_vec(sizes, widen(&permute(x, &[&others, axes].concat())?)?).map_err(misfit)
}

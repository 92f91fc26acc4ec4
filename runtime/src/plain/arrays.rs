//! Row-major elements as ndarray views.

use std::ops::RangeInclusive;

use ndarray::{Array3, ArrayD, ArrayViewMut3, ShapeError};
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

/// As [`along`], for any sorted `axes`. Those that are no neighbours are first brought together.
pub(super) fn grouped<T>(axes: &[usize], x: &Tensor, widen: Widen<T>) -> Result<Array3<T>> {
    let others = (0..x.rank()).filter(|axis| !axes.contains(axis));
    let (before, after): (Vec<_>, Vec<_>) = others.partition(|other| Some(other) < axes.last());
    let parts = [&before, axes, &after];
    let sizes = parts.map(|axes| axes.iter().map(|&axis| x.shape()[axis]).product());
    Array3::from_shape_vec(sizes, widen(&permute(x, &parts.concat())?)?).map_err(misfit)
}

//! Row-major elements as ndarray views.

use std::ops::RangeInclusive;

use ndarray::{Array2, ArrayD, ArrayView2, ArrayViewMut3, Axis, ShapeError, aview1};
use regraft_graph::OpError;

use super::Result;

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

/// A vector in the shape that broadcasts over the middle axis of what [`along`] returns.
pub(super) fn column(vector: &[f64]) -> ArrayView2<'_, f64> {
    aview1(vector).insert_axis(Axis(1))
}

/// One row for each group of elements that differ only along `axes`.
pub(super) fn rows<T: Clone>(axes: &[usize], shape: &[usize], elements: Vec<T>) -> Result<Array2<T>> {
    let others: Vec<_> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let sizes = [&others, axes].map(|axes| axes.iter().map(|&axis| shape[axis]).product());
    array(shape, elements)?.permuted_axes([&others, axes].concat()).into_shape_clone(sizes).map_err(misfit)
}

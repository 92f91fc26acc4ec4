//! Row-major positions of elements.

use super::moves::broadcast;

/// The distance between neighbours along each axis of a row-major tensor.
pub(crate) fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// Every sum of one offset from each axis, in row-major order.
pub(super) fn positions(axes: impl IntoIterator<Item = Vec<usize>>) -> Vec<usize> {
    let mut sums = vec![0];
    for offsets in axes {
        sums = sums
            .iter()
            .flat_map(|&sum| offsets.iter().map(move |offset| offset.saturating_add(sum)))
            .collect();
    }
    sums
}

/// The offsets of `count` indices that lie `stride` apart.
pub(super) fn steps(count: usize, stride: usize) -> Vec<usize> {
    (0..count).map(|index| index * stride).collect()
}

/// For each element of a tensor of shape `to`, the element of shape `from` that broadcasts to it.
pub(crate) fn broadcast_positions(from: &[usize], to: &[usize]) -> Vec<usize> {
    positions(broadcast(from, to))
}

/// For each element of `shape`, its index along `axis`.
pub(super) fn indices_along(shape: &[usize], axis: usize) -> impl Iterator<Item = usize> + use<> {
    let (size, stride) = (shape[axis], strides(shape)[axis]);
    (0..shape.iter().product()).map(move |position: usize| position / stride % size)
}

//! Interpolation, one axis after the other.

use ndarray::Axis;
use regraft_graph::ops::{Call, Resize, View};
use regraft_graph::{OpError, Tensor};

use super::arrays::along;
use super::{Out, Result, floats, moves, strides};

pub(super) fn resize(call: &Call, out: &Out) -> Result<Tensor> {
    let resize = Resize::of(call)?;
    if resize.is_nearest() {
        return moves::run(call, out);
    }
    if !out.dtype.is_float() {
        // Runtimes round such results in different ways.
        return Err(OpError::Unsupported(format!("interpolating {}", out.dtype)));
    }
    let mut y = sweep(&resize, floats(call, 0)?, call.sizes(0)?, &out.shape, false);
    for axis in 0..out.shape.len() {
        let mut y = along(axis..=axis, &out.shape, &mut y)?;
        for (outside, _) in resize.taps(axis).enumerate().filter(|(_, taps)| taps.is_empty()) {
            y.index_axis_mut(Axis(1), outside).fill(resize.extrapolation.into());
        }
    }
    out.floats(y)
}

/// Brings `x` from one shape to the other. `backward` sends it from the output to the input.
pub(super) fn sweep(
    resize: &Resize,
    mut x: Vec<f64>,
    mut shape: Vec<usize>,
    to: &[usize],
    backward: bool,
) -> Vec<f64> {
    // The axes that shrink go first, so that nothing in between is larger than both ends.
    let mut axes: Vec<_> = (0..to.len()).collect();
    axes.sort_by_key(|&axis| to[axis] > shape[axis]);
    for axis in axes {
        let taps: Vec<_> = resize.taps(axis).collect();
        if shape[axis] == to[axis] && taps.iter().zip(0..).all(|(taps, index)| *taps == [(index, 1.0)]) {
            continue;
        }
        let inner = strides(&shape)[axis];
        let slab = std::mem::replace(&mut shape[axis], to[axis]) * inner;
        let mut y = vec![0.0; shape.iter().product()];
        for (x, y) in x.chunks(slab).zip(y.chunks_mut(to[axis] * inner)) {
            for (output, taps) in taps.iter().enumerate() {
                for &(input, weight) in taps {
                    let (from, to) = if backward { (output, input) } else { (input, output) };
                    let pairs = y[to * inner..][..inner].iter_mut().zip(&x[from * inner..]);
                    pairs.for_each(|(y, x)| *y += weight * x);
                }
            }
        }
        x = y;
    }
    x
}

//! An Einsum of two operands, as a batch of matrix products between transposes.

use regraft_graph::ops::{Einsum, View};
use regraft_kernels::{self as kernels, Scratch};

use super::linear::products;
use super::{CallSite, Layout, Tuned};
use crate::plain::strides;

pub(super) fn einsum(site: &CallSite) -> Option<Tuned> {
    let Einsum { inputs, output, sizes } = Einsum::of(site.call).ok()?;
    let [left, right] = &inputs[..] else { return None };
    let shape = |labels: &[i64]| labels.iter().map(|label| sizes[label].size()).collect::<Option<Vec<_>>>();
    (shape(left)? == site.input(0)? && shape(right)? == site.input(1)?).then_some(())?;

    // The labels that are in the left operand, in the right one and in the output, or not.
    let labels = |places: [bool; 3]| {
        let fits = |label: &i64| [left, right, &output].map(|own| own.contains(label)) == places;
        Vec::from_iter(sizes.keys().copied().filter(fits))
    };
    let [batch, rows, summed, cols] =
        [[true; 3], [true, false, true], [true, true, false], [false, true, true]].map(labels);
    let orders = [[&batch, &rows, &summed], [&batch, &summed, &cols], [&batch, &rows, &cols]];
    let [first, second, result] = orders.map(|parts| parts.map(Vec::as_slice).concat());
    // Otherwise a label is there twice, or is summed over in one operand alone.
    (first.len() == left.len() && second.len() == right.len()).then_some(())?;

    let offsets = |from: &[i64], to: &[i64]| {
        let (shape, axis) = (shape(from)?, |label| from.iter().position(|own| own == label));
        let strides = strides(&shape);
        let along = |axis: usize| Vec::from_iter((0..shape[axis]).map(|index| index * strides[axis]));
        to.iter().map(|label| axis(label).map(along)).collect::<Option<Vec<_>>>()
    };
    let moves = [offsets(left, &first)?, offsets(right, &second)?, offsets(&result, &output)?];
    let [rows, summed, cols] =
        [rows, summed, cols].map(|own| shape(&own).unwrap_or_default().iter().product());
    let tuned = Tuned::new(Layout::Plain, move |x, _, out| {
        let [mut a, mut b, mut c] = [x[0].len(), x[1].len(), out.len()].map(Scratch::new);
        kernels::pick(x[0], &moves[0], 0.0, &mut a);
        kernels::pick(x[1], &moves[1], 0.0, &mut b);
        products([&a, &b], (0..).map(|at| [at; 2]), [rows, summed, cols], &mut c);
        kernels::pick(&c, &moves[2], 0.0, out);
    });
    Some(tuned.reading([0, 1].map(|slot| (slot, Layout::Plain))))
}

//! Nodes that name the old size of an axis among their settings.

use regraft_graph::ops::Slice;
use regraft_graph::{Expr, Node, OpKind, Outcome, Patch, Skip, Tensor};

use super::Before;

/// A 1 in place of the old size lets the open axis through.
pub(super) fn expand(node: Node, patch: &Patch, before: &Before) -> Outcome {
    let (input, target) = node.input(0).zip(node.input(1)).ok_or(Skip::NoMatch)?;
    let old = target.constant().ok_or(Skip::NoMatch)?.as_slice::<i64>()?;
    let mut sizes = old.to_vec();
    for (size, axis) in sizes.iter_mut().rev().zip((0..input.fact().rank().unwrap_or(0)).rev()) {
        if before.opened(input, axis) == Some(*size as usize) {
            *size = 1;
        }
    }
    if sizes == old { Err(Skip::NoMatch) } else { set_input(node, patch, 1, patch.constant(sizes)) }
}

/// A slice that went to the old end goes to the new one.
pub(super) fn slice(node: Node, patch: &Patch, before: &Before) -> Outcome {
    let input = node.input(0).ok_or(Skip::NoMatch)?;
    let Slice { cuts, .. } = node.view().map_err(|_| Skip::NoMatch)?;
    let (call, endless) = (node.call(), i64::from(i32::MAX));
    let old = call.list("ends", 2)?.unwrap_or_default();
    let axes = call.list("axes", 3)?.unwrap_or_else(|| (0..old.len() as i64).collect());
    let mut ends = old.clone();
    for (end, axis) in ends.iter_mut().zip(axes) {
        let axis = axis.rem_euclid(cuts.len() as i64) as usize;
        let is_forward = cuts[axis].is_some_and(|[.., step]| step > 0);
        if is_forward && before.opened(input, axis).is_some_and(|was| (was as i64..endless).contains(end)) {
            *end = endless;
        }
    }
    match node.input(2) {
        _ if ends == old => Err(Skip::NoMatch),
        Some(given) => set_input(node, patch, 2, patch.constant(ends).cast(given.fact().dtype())),
        None => {
            patch.redefine(node, node.op().clone().with("ends", ends), patch.inputs_of(node));
            Ok(())
        }
    }
}

/// The sizes of a Resize keep their ratios to its input's.
pub(super) fn resize(node: Node, patch: &Patch, before: &Before) -> Outcome {
    let (input, sizes) = node.input(0).zip(node.input(3)).ok_or(Skip::NoMatch)?;
    let wanted = sizes.constant().ok_or(Skip::NoMatch)?.as_slice::<i64>()?;
    let rank = before.sizes(input)?.len() as i64;
    let axes = node.op().ints("axes").map_or_else(|| (0..rank).collect(), <[i64]>::to_vec);
    // Each size becomes `read * numerator / denominator + number`.
    let (mut numerators, mut denominators, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
    for (axis, &size) in axes.iter().zip(wanted) {
        let was = before.opened(input, axis.rem_euclid(rank) as usize);
        numerators.push(if was.is_some() { size } else { 0 });
        denominators.push(was.unwrap_or(1) as i64);
        numbers.push(if was.is_some() { 0 } else { size });
    }
    if numbers == wanted {
        return Err(Skip::NoMatch);
    }
    let read = patch.value(input).shape().apply_with(OpKind::Gather, Tensor::vector(axes));
    set_input(
        node,
        patch,
        3,
        read * Tensor::vector(numerators) / Tensor::vector(denominators) + Tensor::vector(numbers),
    )
}

fn set_input(node: Node, patch: &Patch, slot: usize, value: Expr) -> Outcome {
    let mut inputs = patch.inputs_of(node);
    inputs[slot] = Some(value);
    patch.redefine(node, node.op().clone(), inputs);
    Ok(())
}

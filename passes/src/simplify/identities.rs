//! Nodes that return their input.

use regraft_graph::ops::{Pad, Slice, Transpose};
use regraft_graph::{DType, Dim, Fact, Node, OpKind, Outcome, Patch, Skip, Tensor, Value};

use super::shapes::{is_reshape, same_shape};

/// Exporters write "to the end of the axis" as some number from here up.
const FAR_END: i64 = 1_000_000_000;

pub(super) fn remove_identity(node: Node, patch: &Patch) -> Outcome {
    use OpKind::*;
    let (Some(input), Some(output)) = (node.input(0), node.output(0)) else { return Err(Skip::NoMatch) };
    let (before, after) = (input.fact(), output.fact());
    let slot = match node.kind() {
        Switch => input.constant().map(|_| 1 + usize::from(is_all(input, 0.0))),
        Where => {
            [(1, 1.0), (2, 0.0)].into_iter().find(|&(_, flag)| is_all(input, flag)).map(|(slot, _)| slot)
        }
        _ => returns_first_input(node, before, after).then_some(0),
    };
    let same = slot.and_then(|slot| node.input(slot));
    let same = same.filter(|same| *node.kind() != Where || same_shape(same.fact(), after));
    patch.replace(output, patch.value(same.ok_or(Skip::NoMatch)?));
    Ok(())
}

fn returns_first_input(node: Node, before: &Fact, after: &Fact) -> bool {
    use OpKind::*;
    match node.kind() {
        Identity => true,
        Cast => after.dtype() != DType::Unknown && before.dtype() == after.dtype(),
        Dropout => {
            node.output(1).is_none_or(|mask| mask.uses() == 0)
                && node.input(2).is_none_or(|training| is_all(training, 0.0))
        }
        Concat | Sum | Mean | Min | Max => node.inputs().len() == 1,
        Split => node.outputs().len() == 1,
        Transpose => node.view().is_ok_and(|self::Transpose { perm, .. }| perm.is_sorted()),
        Pad => node.view().is_ok_and(|self::Pad { pads, .. }| pads.iter().all(|&pads| pads == [0; 2])),
        Slice => node.view().is_ok_and(|slice| takes_all(&slice, before, after)),
        Expand | Tile => same_shape(before, after),
        _ => is_reshape(node) && same_shape(before, after),
    }
}

fn takes_all(slice: &Slice, before: &Fact, after: &Fact) -> bool {
    let (Some(before), Some(after)) = (before.shape(), after.shape()) else { return false };
    slice.cuts.iter().zip(before.iter().zip(after)).all(|(cut, (before, after))| match cut {
        None | Some([0, (FAR_END..), 1]) => true,
        Some([.., step]) => *step == 1 && before == after && *before != Dim::Unknown,
    })
}

/// Removes `x + 0`, `x · 1` and their like, unless the constant widens `x`.
pub(super) fn remove_neutral(node: Node, patch: &Patch) -> Outcome {
    let (neutral, sides): (_, &[usize]) = match node.kind() {
        OpKind::Add | OpKind::Or => (0.0, &[1, 0]),
        OpKind::Mul | OpKind::And => (1.0, &[1, 0]),
        OpKind::Sub => (0.0, &[1]),
        OpKind::Div | OpKind::Pow => (1.0, &[1]),
        _ => return Err(Skip::NoMatch),
    };
    let kept = sides.iter().find_map(|&side| {
        let (constant, other) = node.input(side).zip(node.input(1 - side))?;
        (is_all(constant, neutral) && fits_within(constant.constant()?, other.fact())).then_some(other)
    });
    let (kept, output) = kept.zip(node.output(0)).ok_or(Skip::NoMatch)?;
    patch.replace(output, patch.value(kept));
    Ok(())
}

/// Whether broadcasting with `constant` leaves a tensor of this fact in its shape.
pub(super) fn fits_within(constant: &Tensor, fact: &Fact) -> bool {
    let dims = fact.shape().unwrap_or_default();
    let mut pairs = constant.shape().iter().rev().zip(dims.iter().rev());
    constant.rank() <= dims.len() && pairs.all(|(&size, dim)| size == 1 || dim.size() == Some(size))
}

/// Whether `value` is a constant that holds `number` and nothing else.
fn is_all(value: Value, number: f64) -> bool {
    let Some(tensor) = value.constant().filter(|tensor| !tensor.is_empty()) else { return false };
    // Bytes are compared, so that a large weight is given up on at its first element.
    Tensor::full(tensor.dtype(), &[], number)
        .is_ok_and(|one| tensor.bytes().chunks(one.bytes().len()).all(|element| element == one.bytes()))
}

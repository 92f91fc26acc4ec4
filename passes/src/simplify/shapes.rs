//! Reshapes: their targets as constants while axes stay dynamic, and a chain of them as one.

use regraft_graph::ops::{Class, Transpose};
use regraft_graph::{Dim, Fact, Node, OpKind, Outcome, Patch, Rule, Skip, Tensor, Value};

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![Rule::new("fold-shape", fold_shape), Rule::new("merge-reshapes", merge_reshapes)]
}

/// Whether both have one shape in every run.
pub(super) fn same_shape(a: &Fact, b: &Fact) -> bool {
    a.shape().is_some_and(|dims| !dims.contains(&Dim::Unknown)) && a.shape() == b.shape()
}

/// Whether a node keeps its input's elements in their order.
pub(super) fn is_reshape(node: Node) -> bool {
    match (node.kind(), node.input(0).and_then(|input| input.fact().shape())) {
        (OpKind::Transpose, Some(dims)) => node.view().is_ok_and(|Transpose { perm, .. }| {
            perm.into_iter().filter(|&axis| dims[axis].size() != Some(1)).is_sorted()
        }),
        (kind, _) => kind.class() == Class::Reshape,
    }
}

/// Gives a Reshape or an Expand a constant in place of a shape that is computed.
fn fold_shape(node: Node, patch: &Patch) -> Outcome {
    let (Some(input), Some(shape), Some(output)) = (node.input(0), node.input(1), node.output(0)) else {
        return Err(Skip::NoMatch);
    };
    let target = match node.kind() {
        _ if shape.constant().is_some() => None,
        OpKind::Reshape => reshape_target(input.fact(), output.fact(), infers(node)),
        OpKind::Expand => expand_target(input.fact(), output.fact()),
        _ => None,
    };
    let target = patch.constant(Tensor::vector(target.ok_or(Skip::NoMatch)?));
    patch.redefine(node, node.op().clone().without("allowzero"), [patch.value(input), target]);
    Ok(())
}

/// The numbers that reshape `from` to `to` in every run, in which 0 copies a size and -1 takes what is left.
fn reshape_target(from: &Fact, to: &Fact, infers: bool) -> Option<Vec<i64>> {
    let (from, to) = (from.shape().unwrap_or_default(), to.shape()?);
    let entry = |(axis, dim): (usize, &Dim)| match dim.size() {
        Some(0) => None,
        Some(size) => Some(size as i64),
        None => Some(if *dim != Dim::Unknown && from.get(axis) == Some(dim) { 0 } else { -1 }),
    };
    let target = to.iter().enumerate().map(entry).collect::<Option<Vec<_>>>()?;
    // Beside an axis that may be empty, -1 has no answer. That is no loss if the graph had such a -1 already.
    let may_infer = infers || !target.contains(&0);
    (target.iter().filter(|&&entry| entry == -1).count() <= usize::from(may_infer)).then_some(target)
}

/// Whether `node` is a Reshape that has a -1 among its sizes.
fn infers(node: Node) -> bool {
    let sizes =
        node.input(1).filter(|_| *node.kind() == OpKind::Reshape).and_then(|sizes| sizes.fact().elements());
    sizes.is_some_and(|sizes| sizes.contains(&Dim::Fixed(-1)))
}

fn expand_target(from: &Fact, to: &Fact) -> Option<Vec<i64>> {
    let (from, to) = (from.shape()?, to.shape()?);
    let before = |axis: usize| from.get((axis + from.len()).checked_sub(to.len())?);
    let entry = |(axis, dim): (usize, &Dim)| match dim.size() {
        Some(size) => Some(size as i64),
        None => (*dim != Dim::Unknown && before(axis) == Some(dim)).then_some(1),
    };
    to.iter().enumerate().map(entry).collect()
}

fn merge_reshapes(node: Node, patch: &Patch) -> Outcome {
    let source = |value: Value<'_>| value.producer().is_some_and(is_reshape);
    let between = node.input(0).filter(|&input| source(input) && is_reshape(node)).ok_or(Skip::NoMatch)?;
    let (input, output) =
        between.producer().and_then(|inner| inner.input(0)).zip(node.output(0)).ok_or(Skip::NoMatch)?;
    let x = patch.value(input);
    let merged = if same_shape(input.fact(), output.fact()) {
        x
    } else if between.uses() > 1 {
        return Err(Skip::NoMatch);
    } else if let Some(axes) = added_axes(input.fact(), output.fact()) {
        x.unsqueeze(&axes)
    } else if let Some(target) = reshape_target(input.fact(), output.fact(), infers(node)) {
        x.reshape(&target)
    } else {
        return Err(Skip::NoMatch);
    };
    patch.replace(output, merged);
    Ok(())
}

/// The axes of size 1 that `to` has beyond those of `from`, if the two differ in no more.
fn added_axes(from: &Fact, to: &Fact) -> Option<Vec<i64>> {
    let (mut rest, mut added) = (from.shape()?, Vec::new());
    for (axis, dim) in (0..).zip(to.shape()?) {
        match rest {
            [first, others @ ..] if first == dim && *dim != Dim::Unknown => rest = others,
            _ if dim.size() == Some(1) => added.push(axis),
            _ => return None,
        }
    }
    rest.is_empty().then_some(added)
}

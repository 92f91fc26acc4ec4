//! Computing ahead of time what no input affects.

use regraft_graph::ops::{Class, If};
use regraft_graph::{DType, Node, OpKind, Outcome, Patch, Skip, Tensor, Value};
use regraft_runtime::evaluate;

/// How many bytes one rewrite may add to a file. It admits a bias of 8,192 channels.
pub(crate) const MOST_GROWTH: usize = 32 << 10;

/// With fewer elements, a tensor saves less by a narrow type than its Cast costs.
const SMALLEST_WEIGHT: usize = 32;

pub(crate) fn fold_constant(node: Node, patch: &Patch) -> Outcome {
    let outputs = || node.outputs().flatten();
    let inferred = outputs().all(|output| output.constant().is_some());
    if matches!(node.kind().class(), Class::Quantizer | Class::Random)
        || !(inferred || node.inputs().flatten().all(|input| input.constant().is_some()))
    {
        return Err(Skip::NoMatch);
    }
    if widens_weight(node) {
        return Err(Skip::because("it would store a weight in a wider type"));
    }
    // A result's size may depend on the data, as NonZero's does, and is then known only afterwards.
    check_growth(node, outputs().filter_map(bytes))?;
    let tensors = match node.output(0).and_then(Value::constant) {
        Some(tensor) if node.outputs().len() == 1 => vec![tensor.clone()],
        _ => evaluate(&node.call()).map_err(|_| Skip::NoMatch)?,
    };
    check_growth(node, tensors.iter().take(node.outputs().len()).map(|tensor| tensor.bytes().len()))?;
    patch.replace_outputs(node, tensors.into_iter().map(|tensor| patch.constant(tensor)));
    Ok(())
}

/// Whether `node` casts a matrix or a kernel that is stored in few bits, to keep the file small, to more.
fn widens_weight(node: Node) -> bool {
    let Some((stored, result)) = node.input(0).and_then(Value::constant).zip(node.output(0)) else {
        return false;
    };
    matches!(node.kind(), OpKind::Cast | OpKind::CastLike)
        && result.fact().dtype().bits() > stored.dtype().bits()
        && result.constant().is_none()
        && stored.len() >= SMALLEST_WEIGHT
        && stored.shape().iter().filter(|&&size| size > 1).count() > 1
}

fn check_growth(node: Node, results: impl Iterator<Item = usize>) -> Outcome {
    let private = node.inputs().flatten().filter(|input| input.uses() == 1);
    let freed: usize = private.filter_map(|input| Some(input.constant()?.bytes().len())).sum();
    match results.fold(0, usize::saturating_add).saturating_sub(freed) {
        added if added > MOST_GROWTH && *node.kind() != OpKind::Constant => {
            Err(Skip::because(format!("its result would add {added} bytes to the file")))
        }
        _ => Ok(()),
    }
}

fn bytes(value: Value) -> Option<usize> {
    let fact = value.fact();
    Some(Tensor::count(&fact.sizes()?).map_or(usize::MAX, |count| (count * fact.dtype().bits()).div_ceil(8)))
}

/// Replaces an If by the branch that it always takes.
pub(super) fn inline_branch(node: Node, patch: &Patch) -> Outcome {
    let If { then, otherwise, .. } = node.view()?;
    regraft_graph::ops::infer_node(node)?;
    patch.inline(node, if node.call().tensor(0)?.item()? == 0.0 { otherwise } else { then });
    Ok(())
}

/// A CastLike needs only the type of its second input, so as a Cast it can fold.
pub(super) fn resolve_cast_like(node: Node, patch: &Patch) -> Outcome {
    let like = node.input(1).filter(|_| *node.kind() == OpKind::CastLike).ok_or(Skip::NoMatch)?;
    let dtype = Some(like.fact().dtype()).filter(|&dtype| dtype != DType::Unknown).ok_or(Skip::NoMatch)?;
    let cast = node.op().clone().with_kind(OpKind::Cast);
    patch.redefine(node, cast.with("to", dtype.code()), [patch.input_of(node, 0)?]);
    Ok(())
}
